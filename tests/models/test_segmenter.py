import sys
from pathlib import Path

import pytest
import segmentation_models_pytorch as smp
import torch
from torch import nn

from sacup.data.signatures import compute_signatures
from sacup.errors import ConfigError, StorageError
from sacup.inference.predictor import Predictor
from sacup.models.profile import TrainingProfile
from sacup.models.segmenter import ModelConfig, Segmenter
from sacup.models.transfer import match_class_names
from sacup.seeds import create_generator

MODEL_DIRECTORY = Path(__file__).parents[2] / "conf/model"
MODEL_NAMES = sorted({path.stem for path in MODEL_DIRECTORY.glob("*.yaml")} - {"common", "custom"})
IMAGES = torch.randint(256, (1, 64, 96), dtype=torch.uint8, generator=create_generator(0))
UNET_SETTINGS = {"name": "unet", "encoder": "test_resnet", "options": {"decoder_channels": [16, 16, 8, 8, 8]}}


class PixelNetwork(nn.Module):
    # By default the hidden width equals a class count in the tests, which must not make it per-class.
    def __init__(self, class_count, width=3, stride=1):
        super().__init__()
        self.hidden = nn.Conv2d(1, width, 1, stride)
        self.classifier = nn.Linear(width, class_count)

    def forward(self, images):
        return self.classifier(self.hidden(images).movedim(1, -1)).movedim(-1, 1)


@pytest.fixture
def create_segmenter(monkeypatch):
    module = type(sys)("user_networks")
    module.PixelNetwork = PixelNetwork
    monkeypatch.setitem(sys.modules, "user_networks", module)

    def create_custom_segmenter(classes, **options):
        architecture = ModelConfig(
            name="custom",
            network="user_networks.PixelNetwork",
            encoder=None,
            pretrained=False,
            options=options,
        )
        return Segmenter(architecture, classes, 50, 20, 255)

    return create_custom_segmenter


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_segmenter_with_any_model_returns_logits_of_input_size(create_group, model):
    architecture = create_group("model", f"model={model}", "model.pretrained=false")
    # The meta device propagates shapes without computing values.
    with torch.device("meta"):
        segmenter = Segmenter(architecture, ["background", "tire", "wall"], 50, 20, 255).eval()
        assert segmenter(torch.zeros(1, 275, 800, dtype=torch.uint8)).shape == (1, 3, 275, 800)


@pytest.mark.parametrize("shrink", [1, 2])
def test_forward_coarse_equals_subsampled_forward(shrink, tmp_path):
    Segmenter(ModelConfig(**UNET_SETTINGS, pretrained=False), "abc", 50, 20, 255, shrink).save(tmp_path)
    segmenter = Segmenter.load(tmp_path)
    images = IMAGES[:, :57, :91]
    assert segmenter.shrink == shrink
    assert segmenter(images).shape == (1, 3, 57, 91)
    torch.testing.assert_close(segmenter(images)[..., ::shrink, ::shrink], segmenter.forward_coarse(images))


@pytest.mark.parametrize("version_fields", [{"format": 1}, {"format": 2, "shrink": 1}])
def test_load_with_earlier_format_reproduces_logits(tmp_path, version_fields):
    options = UNET_SETTINGS["options"]
    network = smp.Unet("tu-test_resnet", encoder_weights=None, in_channels=1, classes=2, **options).eval()
    state = {
        "architecture": {**UNET_SETTINGS, "pretrained": True},
        "classes": ["floor", "tire"],
        "mean": 50.0,
        "std": 20.0,
        "white_level": 255,
        "weights": network.state_dict(),
    }
    torch.save(state | version_fields, tmp_path / "model.pt")
    segmenter = Segmenter.load(tmp_path)
    assert segmenter.profile is None
    torch.testing.assert_close(segmenter(IMAGES), network((IMAGES[:, None] - 50.0) / 20))


@pytest.mark.parametrize("channels", ["[0,0,0,0,0]", "[64,0,32,16,8]"])
def test_build_with_gap_in_decoder_raises(create_group, channels):
    with pytest.raises(ConfigError, match="start and the end"):
        create_group("model", "model.pretrained=false", f"model.options.decoder_channels={channels}").build(2)


@pytest.mark.parametrize("encoder", ["swin_tiny_patch4_window7_224", "vit_tiny_patch16_224", "mixer_s32_224"])
def test_segmenter_with_fixed_size_encoder_raises_single_line_error(create_group, encoder):
    architecture = create_group("model", f"model.encoder={encoder}", "model.pretrained=false")
    with pytest.raises(ConfigError, match=rf"\A.*model.encoder={encoder}.*\Z"), torch.device("meta"):
        Segmenter(architecture, "ab", 50, 20, 255)


def test_custom_network_after_reload_predicts_same_labels(create_segmenter, tmp_path):
    segmenter = create_segmenter("abc", width=5)
    segmenter.save(tmp_path)
    assert torch.load(tmp_path / "model.pt", weights_only=True)["architecture"]["options"] == {"width": 5}
    assert torch.equal(Segmenter.load(tmp_path)(IMAGES), segmenter(IMAGES))
    labels = Predictor([Segmenter.load(tmp_path)], torch.device("cpu")).predict_labels(IMAGES)
    assert (labels == segmenter(IMAGES).argmax(dim=1)).float().mean() > 0.97
    assert segmenter.head is segmenter.network.classifier


@pytest.mark.parametrize(("options", "message"), [({"stride": 2}, "must map"), ({"depth": 2}, "depth")])
def test_custom_network_with_wrong_interface_raises(create_segmenter, options, message):
    with pytest.raises(ConfigError, match=message):
        create_segmenter("ab", **options)


@pytest.mark.parametrize("attribute", ["record_call", "CallRecorder", "__main__.Network", "Missing"])
def test_load_with_network_that_is_not_module_subclass_calls_nothing(create_segmenter, tmp_path, attribute):
    calls = []
    module = sys.modules["user_networks"]
    module.record_call = calls.append
    module.CallRecorder = type("CallRecorder", (), {"__init__": lambda self, count: calls.append(count)})
    create_segmenter("ab").save(tmp_path)
    state = torch.load(tmp_path / "model.pt")
    state["architecture"]["network"] = f"user_networks.{attribute}"
    torch.save(state, tmp_path / "model.pt")
    with pytest.raises(ConfigError, match=attribute):
        Segmenter.load(tmp_path)
    assert not calls


def test_load_with_zeroed_bytes_names_file(tmp_path):
    Segmenter(ModelConfig(**UNET_SETTINGS, pretrained=False), "ab", 50, 20, 255).save(tmp_path)
    content = bytearray((tmp_path / "model.pt").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 65536] = bytes(65536)
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(StorageError, match=r"model\.pt"):
        Segmenter.load(tmp_path)


@pytest.mark.parametrize("new_classes", [[], ["anchor"], ["anchor", "chain"]])
def test_load_pretrained_matches_classes_by_name(create_segmenter, tmp_path, new_classes):
    source = create_segmenter(["background", "can", "car-tire"])
    source.save(tmp_path)
    target = create_segmenter(["seabed", "Car Tire", *new_classes])
    initial_weight = target.head.weight.clone()
    target.load_pretrained(tmp_path)
    torch.testing.assert_close(target(IMAGES)[:, :2], source(IMAGES)[:, [0, 2]])
    assert torch.equal(target.head.weight[2:], initial_weight[2:])


def test_match_class_names_pairs_unnamed_foreground_only_if_unambiguous():
    assert match_class_names(["background", "object"], ["background", "class-255"])["object"] == "class-255"
    assert (
        match_class_names(["background", "object"], ["background", "class-1", "class-255"])["object"] is None
    )


def test_load_pretrained_with_other_architecture_raises(create_segmenter, tmp_path):
    create_segmenter("ab", width=7).save(tmp_path)
    with pytest.raises(ConfigError, match=r"init_from.*'width': 7"):
        create_segmenter("ab").load_pretrained(tmp_path)


def test_find_overlap_after_fine_tuning_includes_source_frames(create_segmenter, frames, tmp_path):
    source = create_segmenter("ab")
    source.profile = TrainingProfile.from_frames(frames.take([0]), frames.take([1]))
    source.save(tmp_path / "source")
    target = create_segmenter("ab")
    target.load_pretrained(tmp_path / "source")
    target.profile = TrainingProfile.from_frames(frames.take([2]), None)
    target.save(tmp_path / "target")
    signatures = compute_signatures(image for image, _ in frames.take(range(4)))
    assert Segmenter.load(tmp_path / "target").profile.find_overlap(signatures) == {
        "train": [True, False, True, False],
        "val": [False, True, False, False],
    }
