import pytest
import torch

from sacup.errors import ConfigError
from sacup.models.fcn import Fcn
from sacup.models.segmenter import Segmenter


def test_fcn_after_two_steps_has_lower_loss_and_reloads(create_group, tmp_path):
    architecture = create_group("model", "model=fcn", "model.pretrained=false")
    segmenter = Segmenter(architecture, ["background", "bottle", "tire"], 50, 30, 255)
    images = torch.randint(256, (1, 40, 33), generator=torch.Generator().manual_seed(0))
    optimizer = torch.optim.SGD(segmenter.parameters(), 0.01)
    losses = []
    for _ in range(2):
        optimizer.zero_grad()
        losses.append(torch.nn.functional.cross_entropy(segmenter(images), (images > 20).long()))
        losses[-1].backward()
        optimizer.step()
    assert losses[1] < losses[0]
    assert segmenter.network.stages[0][0].bias.grad.any()
    parameter_count = sum(parameter.numel() for parameter in segmenter.parameters())
    assert parameter_count / 1e6 == pytest.approx(14.7, abs=0.05)

    segmenter.save(tmp_path)
    logits = Segmenter.load(tmp_path)(images)
    assert logits.shape == (1, 3, 40, 33)
    assert torch.equal(logits, segmenter(images))


def test_fcn_with_non_vgg_encoder_raises():
    with pytest.raises(ConfigError, match="vgg16"):
        Fcn("resnet18", False, 2)
