"""`data.exclude`."""

import json

import pytest

from sacup.errors import ConfigError
from sacup.io.cache import Cache
from tests.data.dataset_files import (
    load_directory,
    make_image,
    make_mask,
    save_image,
    write_dataset,
)


def test_exclude_damaged_or_unpaired_files_are_not_read(tmp_path):
    root = write_dataset(tmp_path / "data", [make_mask()] * 7)
    (root / "masks/0.png").unlink()
    (root / "images/1.png").write_bytes(b"")
    (root / "masks/2.png").write_bytes(b"")
    (root / "images/3.png").unlink()
    save_image(root / "masks/4.png", 100 * make_mask())
    exclusions = ["0", "1.png", str(root / "masks/2.png"), "masks/3.png", 4]
    dataset = load_directory(root, tmp_path / "cache", exclude=exclusions)
    assert (dataset.frames.names, len(dataset.frames.classes)) == (("5", "6"), 3)
    assert load_directory(root, tmp_path / "cache", exclude=[*exclusions, 5]).frames.names == ("6",)
    assert dataset.unlabeled is None
    assert load_directory(root, exclude=exclusions[1:]).unlabeled.names == ("0",)
    with pytest.raises(ConfigError, match=r"does not have: 5\.1"):
        load_directory(root, exclude=[*exclusions, "5.1"])
    with pytest.raises(ConfigError, match="every frame"):
        load_directory(root, exclude=[*exclusions[1:], 5, 6])


def test_exclude_damaged_label_renames_no_frame(tmp_path):
    shape = {"label": "boat", "points": [[5, 5], [30, 5], [30, 30]]}
    for day, json_text in (("day1", json.dumps({"shapes": [shape]})), ("day2", '{"shapes": [')):
        save_image(tmp_path / day / "001.png", make_image())
        (tmp_path / day / "001.json").write_text(json_text)
    assert load_directory(tmp_path, exclude=["day2-001"]).frames.names == ("day1-001",)


def test_exclude_timestamp_override_matches_frame(create_group, tmp_path):
    for stem in ("20240101_120000", "20240101_120001"):
        save_image(tmp_path / f"{stem}.png", make_image())
        save_image(tmp_path / f"{stem}_mask.png", make_mask())
    config = create_group("data", "data=folder", f"data.root={tmp_path}", "data.exclude=[20240101_120000]")
    assert config.load(Cache()).frames.names == ("20240101_120001",)
