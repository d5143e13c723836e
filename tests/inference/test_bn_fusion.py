import torch
from torch import nn

from sacup import seeds
from sacup.inference.bn_fusion import fuse_batch_norm
from sacup.models.segmenter import Segmenter

CPU = torch.device("cpu")


class PreNormNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 1, 3, padding=1)
        self.norm = nn.BatchNorm2d(1)
        self.norm.running_mean += 3

    def forward(self, images):
        return self.conv(self.norm(images).relu())


def count_batch_norms(network):
    return sum(isinstance(module, nn.BatchNorm2d) for module in network.modules())


def test_fusion_removes_batch_norms_and_preserves_logits(model_directory, frames):
    segmenter = Segmenter.load(model_directory)
    fused = fuse_batch_norm(segmenter, CPU)
    images = torch.from_numpy(frames[0][0])[None]
    assert count_batch_norms(fused) < count_batch_norms(segmenter) / 10
    assert torch.allclose(fused(images), segmenter(images), atol=1e-3)


def test_fusion_with_norm_called_before_conv_preserves_logits(model_directory, frames):
    segmenter = Segmenter.load(model_directory)
    with seeds.seed_global_rng(0):
        segmenter.network = PreNormNetwork().eval()
    images = torch.from_numpy(frames[0][0])[None]
    assert torch.equal(fuse_batch_norm(segmenter, CPU)(images), segmenter(images))
