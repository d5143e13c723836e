import json
import shutil

import cv2
import numpy as np
import pytest
import torch

from sacup.augmentations.base import FitContext
from sacup.io.cache import Cache


@pytest.fixture
def run_generate(run_sacup, small_overrides, tmp_path):
    return lambda *overrides: run_sacup(
        "generate", *small_overrides[:2], f"output_dir={tmp_path}", *overrides
    )


@pytest.fixture
def data_root(frames, tmp_path):
    for subdirectory, plane_index in (("images", 0), ("masks", 1)):
        (tmp_path / "data" / subdirectory).mkdir(parents=True)
        for name, planes in zip(frames.names, frames, strict=True):
            cv2.imwrite(str(tmp_path / "data" / subdirectory / f"{name}.png"), planes[plane_index])
    return tmp_path / "data"


@pytest.mark.parametrize("method", ["sacup", "sacup_plus"])
def test_generated_files_read_back_as_training_samples(
    run_generate, create_group, frames, trained_run, tmp_path, method
):
    assert run_generate(f"augmentation={method}", "count=20", "explain=3") == 0
    train_names = json.loads((trained_run / "result.json").read_text())["split"]["train"]
    train_frames = frames.take([frames.names.index(name) for name in train_names])
    batch_generator = create_group("augmentation", f"augmentation={method}").build_generator(
        train_frames, FitContext()
    )
    generated = create_group("data", "data=folder", f"data.root={tmp_path}").load(Cache()).frames
    assert generated.classes == frames.classes
    expected = batch_generator.sample(20, seed=0)
    assert all(map(torch.equal, (generated.images, generated.masks), expected, strict=True))

    records = [json.loads(line) for line in (tmp_path / "provenance.jsonl").read_text().splitlines()]
    assert [record["name"] for record in records] == list(generated.names)
    for record, pixel_counts in zip(records, generated.pixel_counts, strict=True):
        assert {entry["source"] for entry in record["objects"]} <= set(record["sources"]) <= set(train_names)
        labelled_classes = {
            name for name, count in zip(frames.classes[1:], pixel_counts[1:], strict=True) if count
        }
        added_classes = {entry["class"] for entry in record["objects"]}
        assert added_classes == labelled_classes if method == "sacup" else added_classes <= labelled_classes
    assert cv2.imread(str(tmp_path / "stages.png")).shape[1] >= 4 * 64


def test_smaller_set_replaces_larger_set(run_generate, tmp_path):
    assert run_generate("count=5") == run_generate("count=2") == 0
    assert len(list(tmp_path.glob("*/*.png"))) == 4


def test_user_files_are_never_replaced(run_generate, tmp_path, capsys):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/user.png").write_text("user content")
    assert run_generate("count=2") == 1
    assert "user.png" in capsys.readouterr().err
    assert (tmp_path / "images/user.png").read_text() == "user content"


@pytest.mark.parametrize("command", ["generate", "train"])
def test_output_inside_data_root_is_refused(run_sacup, command, tmp_path, capsys):
    assert (
        run_sacup(command, "data=folder", f"data.root={tmp_path}", f"output_dir={tmp_path / 'output'}") == 1
    )
    assert "inside data.root" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["sacup", "sacup_plus", "cutmix", "pix2pix"])
def test_scrambling_held_out_files_changes_no_generated_frame(run_sacup, data_root, frames, tmp_path, method):
    def generate_files(root):
        overrides = ["data=folder", "split=random", f"augmentation={method}", "count=12"]
        overrides += [f"data.root={root}", f"output_dir={root}-output", f"cache_dir={root}-cache"]
        overrides += ["augmentation.gan.steps=2", "augmentation.gan.width=4"] * (method == "pix2pix")
        assert run_sacup("generate", *overrides) == 0
        return [path.read_bytes() for path in sorted(tmp_path.glob(f"{root.name}-output/*/*.png"))]

    expected = generate_files(data_root)
    scrambled_root = shutil.copytree(data_root, tmp_path / "scrambled")
    held_out_names = set(frames.names) - set((tmp_path / "data-output/fitted.frames").read_text().split())
    rng = np.random.default_rng(0)
    for name in held_out_names:
        for subdirectory, limit in (("images", 256), ("masks", len(frames.classes))):
            noise = rng.integers(limit, size=(120, 90), dtype=np.uint8)
            cv2.imwrite(str(scrambled_root / subdirectory / f"{name}.png"), noise)
    assert (len(held_out_names), len(expected)) == (12, 24)
    assert generate_files(scrambled_root) == expected


def test_supplied_set_of_another_fold_is_refused(run_sacup, data_root, tmp_path, capsys):
    overrides = ["data=folder", f"data.root={data_root}"]
    assert run_sacup("generate", *overrides, "count=30", f"output_dir={tmp_path / 'synthetic'}") == 0
    overrides += [f"data.synthetic={tmp_path / 'synthetic'}", "augmentation=supplied", "count=2"]
    assert run_sacup("generate", *overrides, f"output_dir={tmp_path / 'same'}") == 0
    assert run_sacup("generate", *overrides, f"output_dir={tmp_path / 'other'}", "fold=1") == 1
    assert "same data, split and fold" in capsys.readouterr().err
