import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from sacup import seeds
from sacup.models.segmenter import Segmenter

ROOT = Path(__file__).parents[2]
SMALL_SAMPLE = "sample.size=[96,64]"


@pytest.fixture(scope="module")
def onnx_path(run_sacup, model_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    assert run_sacup("export", f"run={model_directory}", SMALL_SAMPLE, f"output_dir={directory}") == 0
    return directory / "model.onnx"


@pytest.fixture
def skip_tracing(onnx_path, monkeypatch):
    """Make `sacup export` reuse the graph at `onnx_path`, which saves several seconds."""
    monkeypatch.setattr("sacup.inference.verified_export.export_onnx", lambda ensemble: onnx.load(onnx_path))


def assert_parity(path, runs, frames):
    session = onnxruntime.InferenceSession(path)
    segmenters = [Segmenter.load(run) for run in runs]
    wide_images = frames.images[:1].repeat(1, 3, 13)[:, :275, :800].contiguous()
    for images in (frames.images[:3], wide_images, frames.images[:1, 40:60, 10:41].contiguous()):
        labels, probabilities = session.run(None, {"images": images.numpy()})
        with torch.no_grad():
            expected = sum(segmenter(images).softmax(dim=1) for segmenter in segmenters) / len(runs)
        assert labels.dtype == np.uint8
        assert (labels == expected.argmax(dim=1).numpy()).mean() >= 0.999
        np.testing.assert_allclose(probabilities, expected, atol=1e-3)


def test_export_at_any_size_agrees_with_pytorch(onnx_path, model_directory, frames):
    assert_parity(onnx_path, [model_directory], frames)


def test_export_writes_one_file_with_metadata_and_no_local_path(onnx_path, frames):
    onnx.checker.check_model(onnx_path)
    assert [path.name for path in onnx_path.parent.glob("[!.]*")] == ["model.onnx"]
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(onnx_path).metadata_props}
    assert (metadata["classes"], metadata["white_level"]) == (list(frames.classes), 255)
    assert metadata["training_scale"]["size"] == [96, 64]
    assert not any(str(path).encode() in onnx_path.read_bytes() for path in (ROOT, sys.prefix))


def test_documented_example_runs_without_torch(onnx_path, model_directory, frames, save_image, tmp_path):
    markdown_text = (ROOT / "docs/deploy.md").read_text("utf-8")
    example_code = re.search(r"```python\n(import json.*?)```", markdown_text, re.DOTALL)[1]
    (tmp_path / "model.onnx").write_bytes(onnx_path.read_bytes())
    save_image(tmp_path / "frame.png", frames[0][0])
    script = f"import sys\nsys.modules['torch'] = sys.modules['sacup'] = None\n{example_code}"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    expected = Segmenter.load(model_directory)(frames.images[:1]).argmax(dim=1)[0].numpy()
    assert expected.any()
    assert (np.array(Image.open(tmp_path / "mask.png")) == expected).mean() >= 0.999
    assert frames.classes[expected.max()] in output


@pytest.mark.usefixtures("skip_tracing")
def test_export_with_equal_labels_and_wrong_probabilities_fails(run_sacup, model_directory, tmp_path, capsys):
    # Halving the head preserves the ranking of the classes, and changes their probabilities.
    segmenter = Segmenter.load(model_directory)
    for parameter in segmenter.head.parameters():
        parameter.data /= 2
    segmenter.save(tmp_path / "other")
    assert (
        run_sacup("export", f"run={tmp_path / 'other'}", SMALL_SAMPLE, f"output_dir={tmp_path / 'out'}") == 1
    )
    assert "100.000% of labels agree" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("skip_tracing")
def test_export_int8_is_smaller_and_agrees_on_objects(
    run_sacup, onnx_path, model_directory, frames, save_image, tmp_path
):
    for index in range(16):
        save_image(tmp_path / "in" / f"{index}.png", frames[index][0])
    overrides = [f"run={model_directory}", "precision=int8", f"input={tmp_path / 'in'}"]
    assert run_sacup("export", *overrides, f"output_dir={tmp_path / 'out'}") == 0
    int8_path = tmp_path / "out/model.onnx"
    assert int8_path.stat().st_size < onnx_path.stat().st_size / 2
    assert "classes" in {entry.key for entry in onnx.load(int8_path).metadata_props}
    labels, expected = (
        onnxruntime.InferenceSession(path).run(["labels"], {"images": frames.images[16:, 3:].numpy()})[0]
        for path in (int8_path, onnx_path)
    )
    assert (labels == expected)[(labels > 0) | (expected > 0)].mean() > 0.9


@pytest.mark.usefixtures("skip_tracing")
def test_export_int8_without_objects_to_calibrate_on_fails(
    run_sacup, model_directory, save_image, tmp_path, capsys
):
    overrides = [f"run={model_directory}", "precision=int8", f"output_dir={tmp_path / 'out'}"]
    for input_overrides in (
        [],
        [f"input={save_image(tmp_path / 'blank.png', np.zeros((96, 64), np.uint8))}"],
    ):
        assert run_sacup("export", *overrides, *input_overrides) == 1
        assert "Set input" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_export_preserves_unmanaged_model_file(run_sacup, model_directory, tmp_path):
    (tmp_path / "model.onnx").write_text("a user's file")
    assert run_sacup("export", f"run={model_directory}", f"output_dir={tmp_path}") == 1
    assert (tmp_path / "model.onnx").read_text() == "a user's file"


@pytest.mark.slow
def test_export_of_several_runs_is_their_average(
    run_sacup, model_directory, permuted_model_directory, frames, tmp_path
):
    runs = [model_directory, permuted_model_directory]
    assert run_sacup("export", f"run=[{runs[0]},{runs[1]}]", SMALL_SAMPLE, f"output_dir={tmp_path}") == 0
    assert_parity(tmp_path / "model.onnx", runs, frames)


SLOW_MODELS = [
    "model=unet model.encoder=resnet18 recipe=paper",
    "model=unet model.encoder=efficientnet_b0",
    "model=deeplabv3plus model.encoder=resnet18",
    "model=deeplabv3plus model.encoder=efficientnet_b0",
    "model=fcn",
]


@pytest.mark.parametrize(
    "overrides", ["model=unet", *(pytest.param(model, marks=pytest.mark.slow) for model in SLOW_MODELS)]
)
def test_export_of_paper_architecture_agrees_with_pytorch(
    run_sacup, create_group, frames, tmp_path, overrides
):
    with seeds.seed_global_rng(0), torch.no_grad():
        architecture = create_group("model", *overrides.split(), "model.pretrained=false")
        segmenter = Segmenter(architecture, frames.classes, 40.0, 40.0, 255, shrink=2)
        # With the initial weights the activations vanish, so any export would agree.
        norms = [module for module in segmenter.modules() if isinstance(module, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1.0
        for parameter in segmenter.parameters():
            if not parameter.any():
                parameter.normal_(std=0.1)
        segmenter(frames.images)
        # Without this attenuation, an untrained EfficientNet's logits reach thousands at other sizes.
        for norm in norms:
            norm.running_var *= 1.3
        assert segmenter.eval()(frames.images[:2]).argmax(dim=1).unique().numel() > 1
    segmenter.save(tmp_path)
    assert run_sacup("export", f"run={tmp_path}", SMALL_SAMPLE, f"output_dir={tmp_path}") == 0
    assert_parity(tmp_path / "model.onnx", [tmp_path], frames)
