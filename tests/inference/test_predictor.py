import numpy as np
import pytest
import torch

from sacup import seeds
from sacup.inference.decoding import argmax_classes
from sacup.inference.predictor import Predictor, compute_tile_spans
from sacup.models.segmenter import ModelConfig, Segmenter

CPU = torch.device("cpu")


@pytest.fixture
def disable_bfloat16(monkeypatch):
    monkeypatch.setattr("sacup.devices.has_bf16", lambda device: False)


def create_segmenter(decoder_channels, shrink, images):
    """Return an untrained segmenter that predicts background for about half of `images`."""
    options = {"decoder_channels": decoder_channels}
    architecture = ModelConfig(name="unet", encoder="test_resnet", pretrained=False, options=options)
    with seeds.seed_global_rng(shrink), torch.no_grad():
        segmenter = Segmenter(architecture, "abcd", 40, 10, 255, shrink).eval()
        logits = segmenter(images)
        segmenter.head.bias[0] += (logits[:, 1:].amax(dim=1) - logits[:, 0]).median() + 1e-3
    return segmenter


@pytest.mark.parametrize("class_count", [1, 2, 12, 250])
def test_argmax_classes_with_ties_equals_argmax(class_count):
    scores = torch.randint(-3, 3, (class_count, 9, 7), generator=seeds.create_generator(class_count)).float()
    assert torch.equal(argmax_classes(scores).long(), scores.argmax(dim=0))


def test_argmax_classes_with_nan_returns_background():
    assert not argmax_classes(torch.full((3, 4, 4), torch.nan)).any()


@pytest.mark.parametrize("size", [(96, 64), (90, 58), (75, 33), (2, 1)])
@pytest.mark.parametrize(
    "variants",
    [
        [([8, 8, 8, 8, 8], 1)],
        [([0, 48, 48, 8, 0], 2)],
        [([8, 8, 8, 0, 0], 1)],
        [([0, 8, 8, 8, 0], 2), ([8, 8, 8, 8, 8], 2)],
    ],
)
def test_predictor_at_any_size_equals_dense_forward_pass(frames, disable_bfloat16, variants, size):
    segmenters = [create_segmenter(*variant, frames.images[:2]) for variant in variants]
    images = frames.images[:2, -size[0] :, -size[1] :]
    with torch.no_grad():
        expected = sum(segmenter(images).softmax(dim=1) for segmenter in segmenters) / len(segmenters)
    predictor = Predictor(segmenters, CPU)
    labels, confidence = predictor.predict_with_confidence(images)
    label_probabilities = expected.gather(1, labels.long()[:, None])[:, 0]
    assert torch.allclose(label_probabilities, expected.amax(dim=1), atol=1e-5)
    assert torch.allclose(confidence.float(), expected.amax(dim=1), atol=1e-3)

    sparse_labels, sparse_confidence = predictor.predict_with_confidence(images, skip_background=True)
    assert torch.equal(sparse_labels, labels)
    assert torch.allclose(sparse_confidence[labels > 0], confidence[labels > 0], atol=1e-3)


@pytest.mark.parametrize(("tile", "margin", "stride"), [(1280, 128, 256), (96, 32, 32), (256, 64, 64)])
def test_tile_spans_cover_any_length_once_with_context(tile, margin, stride):
    for length in [*range(1, 3000, 7), tile, tile + 1, 100_003]:
        positions = np.arange(length)
        spans = compute_tile_spans(length, tile, margin, stride)
        assert (len(spans) == 1) == (length <= tile)
        assert np.array_equal(np.concatenate([positions[span.input][span.crop] for span in spans]), positions)
        for span in spans:
            inputs = positions[span.input]
            outputs = positions[span.output]
            assert np.array_equal(inputs[span.crop], outputs)
            assert len(inputs) <= tile
            assert inputs[0] % stride == 0
            assert inputs[0] == max(outputs[0] - margin, 0)
            assert inputs[-1] == min(outputs[-1] + margin, length - 1)


def test_predictor_with_tiles_agrees_with_untiled_prediction(model_directory, frames):
    mosaic = frames.images.view(5, 6, 96, 64).permute(0, 2, 1, 3).reshape(1, 480, 384)
    mosaic = mosaic.repeat(1, 2, 1)[:, 5:, 3:]
    segmenter = Segmenter.load(model_directory)
    untiled = Predictor([segmenter], CPU).predict_labels(mosaic)
    tiled = Predictor([segmenter], CPU, tile=640).predict_labels(mosaic)
    is_object = (untiled > 0) | (tiled > 0)
    assert is_object.sum() > 2500
    assert (untiled == tiled)[is_object].float().mean() > 0.99


def test_predictor_leaves_training_segmenter_unchanged(model_directory, frames):
    segmenter = Segmenter.load(model_directory).train()
    expected = {name: value.clone() for name, value in segmenter.state_dict().items()}
    Predictor([segmenter], CPU).predict_labels(frames.images[:2])
    assert all(module.training for module in segmenter.modules())
    assert all(torch.equal(value, expected[name]) for name, value in segmenter.state_dict().items())
    segmenter(frames.images[:2]).sum().backward()
    assert segmenter.head.weight.grad.any()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_predictor_on_gpu_agrees_with_cpu(model_directory, frames):
    segmenter = Segmenter.load(model_directory)
    labels = Predictor([segmenter], torch.device("cuda")).predict_labels(frames.images)
    assert labels.is_cuda
    assert (labels.cpu() == Predictor([segmenter], CPU).predict_labels(frames.images)).float().mean() > 0.995
