"""Converts a saved `Synthesiser` of format 1 (sacup 0.1 and 0.2) to the current format."""

import numpy as np

from sacup.analysis.class_statistics import ClassStatistics
from sacup.augmentations.copy_paste.databank import DataBank
from sacup.augmentations.copy_paste.patches import ExtractedObject, Patch, crop_patch, pack_object_pixels
from sacup.augmentations.frame_store import pack_frames
from sacup.io.serialization import State

_TILE_SIZE = 8
"""Format 1 stored objects as square tiles of this size, and backgrounds with a margin of one tile."""


def migrate_format_1(state: State) -> State:
    legacy_bank = state["bank"]
    tile_counts = legacy_bank["tile_counts"].tolist()
    tile_groups = zip(
        *(legacy_bank[name].split(tile_counts) for name in ("corners", "pixels", "alphas")), strict=True
    )
    extracted_objects = [
        ExtractedObject(_assemble_patch(*(tensor.numpy() for tensor in tiles)), ring_mean)
        for tiles, ring_mean in zip(tile_groups, legacy_bank["ring_means"].tolist(), strict=True)
    ]
    bank = DataBank.from_objects(
        extracted_objects,
        statistics=ClassStatistics.from_state_dict(legacy_bank["survey"]),
        seabed_labels=[],
        labels=legacy_bank["labels"].numpy(),
        frame_indices=legacy_bank["frames"].numpy(),
        range_directions=legacy_bank["facing"].numpy(),
        # Only SACuP+ uses these two fields.
        positions=np.full((len(tile_counts), 2), np.nan),
        pixel_aspects=np.ones(len(tile_counts)),
    )
    images, labels = (
        state["backgrounds"][name][:, _TILE_SIZE:, _TILE_SIZE:].numpy() for name in ("images", "labels")
    )
    backgrounds = pack_frames(zip(images, labels, strict=True), state["sizes"])
    return state | {"bank": bank.state_dict(), "backgrounds": backgrounds}


def _assemble_patch(corners: np.ndarray, grey_levels: np.ndarray, alphas: np.ndarray) -> Patch:
    origin = corners.min(axis=0)
    pixels = np.zeros(corners.max(axis=0) - origin + _TILE_SIZE, np.int32)
    tiles = pack_object_pixels(grey_levels, alphas).reshape(-1, _TILE_SIZE, _TILE_SIZE)
    for (top, left), tile in zip(corners - origin, tiles, strict=True):
        pixels[top : top + _TILE_SIZE, left : left + _TILE_SIZE] = tile
    return crop_patch(pixels, origin)
