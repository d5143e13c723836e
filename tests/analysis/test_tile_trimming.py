"""Held-out rows of overlapping side-scan tiles are excluded from training."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from sacup.analysis.partition import partition_dataset
from sacup.analysis.tile_trimming import TileTrimmer
from sacup.data.arrays import create_frames
from sacup.data.frame_streams import read_frame_metadata
from sacup.data.recordings.metadata import TileLocation
from sacup.data.recordings.tile_overlap import TileExtent, create_tile_extent
from sacup.io.cache import Cache
from tests.data.recordings import scenes


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return scenes.write_xtf_scene(tmp_path_factory.mktemp("survey") / "day/line.xtf", [], 2100)


@pytest.fixture(scope="module")
def strip_rows(run_sacup, recording, tmp_path_factory):
    """The strip row index of each distinct image row in the recording's tiles."""
    directory = tmp_path_factory.mktemp("extracted")
    assert run_sacup("extract", f"input={recording}", f"output_dir={directory}") == 0
    return {
        row.tobytes(): metadata.tile.first_row + offset
        for name, metadata in read_frame_metadata(directory).items()
        for offset, row in enumerate(cv2.imread(str(directory / f"images/{name}.png"), 0)[::-1])
    }


def write_masks(root, stride):
    for path in sorted((root / "images").rglob("*.png"))[::stride]:
        mask_path = root / "masks" / path.relative_to(root / "images")
        mask_path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(mask_path), (cv2.imread(str(path), 0) > 100).astype(np.uint8))
    (root / "classes.txt").write_text("background\nrock")


def get_row_indices(frames, strip_rows):
    return {strip_rows[row.tobytes()] for image, _ in frames or () for row in image}


@pytest.mark.parametrize("command", [["extract"], ["select", "count=99"]])
@pytest.mark.parametrize("unlabeled_source", ["none", "root", "recording"])
def test_partition_subsets_share_no_strip_row(
    run_sacup, create_group, recording, strip_rows, tmp_path, command, unlabeled_source
):
    root = tmp_path / "data"
    assert run_sacup(*command, f"input={recording.parents[1]}", f"output_dir={root}") == 0
    write_masks(root, 1 if unlabeled_source == "none" else 2)
    overrides = ["data=folder", f"data.root={root}"]
    if unlabeled_source == "recording":
        for path in sorted((root / "images").rglob("*.png"))[1::2]:
            path.unlink()
        overrides.append(f"data.unlabeled={shutil.copy(recording, tmp_path / 'renamed.xtf')}")
    dataset = create_group("data", *overrides).load(Cache(tmp_path / "cache"))
    for fold_index in range(5):
        partition = partition_dataset(dataset, create_group("split", "split=random"), fold_index, Cache())
        train, val, test = map(partition.frames.take, vars(partition.fold).values())
        train_rows, val_rows, test_rows, unlabeled_rows = (
            get_row_indices(frames, strip_rows) for frames in (train, val, test, partition.unlabeled)
        )
        assert not (train_rows | unlabeled_rows) & (val_rows | test_rows)
        assert not val_rows & test_rows
        assert len(train_rows | unlabeled_rows) > 0.45 * len(set(strip_rows.values()))
        assert test.hashes == dataset.frames.take(partition.fold.test).hashes
        assert all(np.array_equal(mask, image > 100) for image, mask in train)


def test_trim_frames_other_scale_is_trimmed_by_time_and_other_recording_is_unchanged():
    images = np.arange(1, 201, dtype=np.uint8)[None, :, None].repeat(4, axis=0).repeat(32, axis=2)
    frames = create_frames(images, np.ones_like(images))
    extents = [
        TileExtent("a", (0, 0.1), 0, (0, 100.5)),
        TileExtent("a", (0, 0.2), 0, (50, 249)),
        TileExtent("a", (0, 0.1), 63, (30, 130)),
        TileExtent("b", (0, 0.1), 0, (0, 100.5)),
    ]
    trimmer = TileTrimmer(dict(zip(frames.names, extents, strict=True)), frames, [0])
    trimmed_frames, indices = trimmer.trim_frames(frames, [1, 2, 3])
    assert indices == [1, 3]
    assert np.array_equal(trimmed_frames[1][0], images[1, :149])
    assert trimmer.trim_frames(frames, [3])[0] is frames


def test_create_tile_extent_without_start_time_uses_file_stem(run_sacup, recording, tmp_path):
    assert run_sacup("extract", f"input={recording}", f"output_dir={tmp_path}") == 0
    metadata = replace(read_frame_metadata(tmp_path)["line/000000"], start_time=None, tile=TileLocation(0, 0))
    for sequence in ("line", "day/line", "line.xtf/channel2"):
        assert create_tile_extent(replace(metadata, sequence=sequence)).recording_id == "line"
