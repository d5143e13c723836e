import pytest
import torch
from PIL import Image

from sacup import seeds
from sacup.models.profile import TrainingProfile
from sacup.models.segmenter import ModelConfig, Segmenter


@pytest.fixture(scope="session")
def model_directory(frames, tmp_path_factory):
    """The directory of a small model that detects objects, which a four-step training run does not."""
    options = {"decoder_channels": [16, 16, 16, 16, 16]}
    architecture = ModelConfig(name="unet", encoder="test_resnet", pretrained=False, options=options)
    with seeds.seed_global_rng(0, "learned"):
        segmenter = Segmenter(architecture, frames.classes, 90.0, 40.0, 255)
        optimizer = torch.optim.Adam(segmenter.parameters(), 1e-2)
        for indices in torch.randint(len(frames), (60, 4)):
            logits = segmenter(frames.images[indices])
            loss = torch.nn.functional.cross_entropy(logits, frames.masks[indices].long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    segmenter.profile = TrainingProfile.from_frames(frames.take(range(20)), frames.take(range(20, 25)))
    directory = tmp_path_factory.mktemp("model")
    segmenter.save(directory)
    return directory


@pytest.fixture(scope="session")
def permuted_model_directory(model_directory, tmp_path_factory):
    """The same model with its logits permuted and scaled down, so that the two disagree without ties."""
    segmenter = Segmenter.load(model_directory)
    for parameter in segmenter.network.segmentation_head.parameters():
        parameter.data = parameter.data.roll(1, dims=0) / 4
    directory = tmp_path_factory.mktemp("permuted")
    segmenter.save(directory)
    return directory


@pytest.fixture
def save_image():
    def write_image(path, pixels, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)
        return path

    return write_image
