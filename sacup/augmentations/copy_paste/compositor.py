"""Pastes objects and casts shadows on a batch of windows, for SACuP, SACuP+ and ObjectAug.

Each `plan_*` method runs on the host and returns arrays to upload, or None if no window is affected. The
number of tensor operations does not depend on the batch size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sacup.augmentations.copy_paste.patches import OPAQUE, PatchAtlas
from sacup.sonar.blending import apply_brightness_change, blend_pixels
from sacup.sonar.geometry import Size
from sacup.sonar.shadows import apply_shadow
from sacup.sonar.tiles import Array, Canvas, Tiles, cover_patches, read_tiles, write_tiles


class Pastes(NamedTuple):
    """S objects to paste. A pixel becomes `gain * grey + offset + echo_gain * echo`."""

    sample_indices: np.ndarray
    slots: np.ndarray
    """The index of each object among those of its sample."""
    object_indices: np.ndarray
    labels: np.ndarray
    poses: np.ndarray
    """(S, 3, 3): the maps from patch coordinates to the sample's pixels."""
    brightness: np.ndarray
    """float32 (S, 3): gain, offset and echo gain."""

    @classmethod
    def from_poses(
        cls,
        sample_indices: np.ndarray,
        slots: np.ndarray,
        object_indices: np.ndarray,
        labels: np.ndarray,
        poses: np.ndarray,
    ) -> Pastes:
        """Create pastes that keep their brightness."""
        brightness = np.zeros((len(poses), 3), np.float32)
        brightness[:, 0] = 1
        return cls(sample_indices, slots, object_indices, labels, poses, brightness)

    def take(self, indices: np.ndarray) -> Pastes:
        return Pastes(*(field[indices] for field in self))

    def select_windows(self, sample_indices: np.ndarray, corners: np.ndarray) -> Pastes:
        """Return the pastes of `sample_indices` (B,), renumbered and relative to their windows' `corners`."""
        window_indices, paste_indices = (sample_indices[:, None] == self.sample_indices).nonzero()
        pastes = self.take(paste_indices)._replace(sample_indices=window_indices)
        pastes.poses[:, :2, 2] -= corners[window_indices]
        return pastes

    def tabulate(self, source_frames: np.ndarray, sample_count: int, slot_count: int) -> np.ndarray:
        """Return `AugmentedBatch.objects`. Empty slots have class 0 and source frame -1."""
        objects = np.zeros((sample_count, slot_count, 4), int)
        objects[..., 3] = -1
        objects[self.sample_indices, self.slots] = np.column_stack(
            [self.labels, self.poses[:, :2, 2], source_frames]
        )
        return objects


class PatchTiles(NamedTuple):
    """R tiles, with the location in the atlas of the patch that each one reads."""

    tiles: Tiles
    max_coordinates: Array
    row_strides: Array
    starts: Array


class ObjectTiles(NamedTuple):
    patch_tiles: PatchTiles
    brightness: Array
    shifted_labels: Array
    has_echo_gain: bool


class PatchReader:
    """An atlas whose pixels are on the device."""

    def __init__(self, atlas: PatchAtlas, device: torch.device) -> None:
        self.atlas = atlas
        self.pixels = torch.from_numpy(atlas.pixels).to(device)

    def plan_tiles(self, pastes: Pastes, canvas_size: Size) -> tuple[PatchTiles, np.ndarray] | None:
        """Return the tiles that `pastes` overlap, and the index of each tile's paste."""
        if not len(pastes.poses):
            return None
        boxes = self.atlas.boxes[pastes.object_indices]
        tiles, paste_indices = cover_patches(pastes.poses, boxes, pastes.sample_indices, canvas_size)
        if not len(paste_indices):
            return None
        object_indices = pastes.object_indices[paste_indices]
        # Adding 0.5 makes truncation round to the nearest pixel.
        tiles.coefficients[..., 2] += 0.5 - self.atlas.origins.T.take(object_indices, axis=1)
        sizes = self.atlas.sizes.T.take(object_indices, axis=1)[..., None]
        starts = self.atlas.starts[object_indices, None]
        return PatchTiles(
            tiles, (sizes - 1).astype(np.float32), sizes[1].astype(np.int32), starts
        ), paste_indices

    def read_pixels(self, plan: PatchTiles) -> Tensor:
        """Return the pixels (R, TILE_SIZE²) under the tiles, by nearest-neighbour sampling."""
        rows, columns = plan.tiles.compute_coordinates().clamp_(min=0).clamp_(max=plan.max_coordinates).int()
        indices = rows.mul_(plan.row_strides).add_(columns) + plan.starts
        return self.pixels.index_select(0, indices.view(-1)).view_as(indices)


class Compositor:
    """Changes only pixels that are background or have one of the `free_labels`."""

    def __init__(self, objects: PatchAtlas, free_labels: Sequence[int], device: torch.device) -> None:
        self.objects = PatchReader(objects, device)
        self.free_labels = free_labels

    def plan_objects(self, pastes: Pastes, canvas_size: Size) -> ObjectTiles | None:
        plan = self.objects.plan_tiles(pastes, canvas_size)
        if plan is None:
            return None
        patch_tiles, paste_indices = plan
        brightness = pastes.brightness.T.take(paste_indices, axis=1)[..., None]
        # Adding 0.5 makes truncation round to the nearest grey level.
        brightness[1] += 0.5
        shifted_labels = pastes.labels[paste_indices, None].astype(np.int32) << 8
        return ObjectTiles(patch_tiles, brightness, shifted_labels, bool(pastes.brightness[:, 2].any()))

    def paste_objects(self, canvas: Canvas, plan: ObjectTiles | None) -> None:
        """Match brightness and blend (equations 6, 8 and 9). Where patches overlap, use the higher alpha."""
        if plan is None:
            return
        packed = self.objects.read_pixels(plan.patch_tiles)
        gain, offset, echo_gain = plan.brightness
        if plan.has_echo_gain:
            offset = (packed >> 8).byte().float().mul_(echo_gain).add_(offset)
        adjusted = apply_brightness_change(packed.byte().float(), gain, offset)
        # With alpha, label and grey level in one integer, one maximum selects all three.
        packed.bitwise_and_(OPAQUE << 16).add_(plan.shifted_labels).add_(adjusted.int())
        packed = plan.patch_tiles.tiles.merge_layers(packed)

        word_indices = canvas.get_word_indices(plan.patch_tiles.tiles)
        labels = read_tiles(canvas.labels, word_indices)
        alpha = (packed >> 16).byte().mul_(self._compute_free_mask(labels))
        background = read_tiles(canvas.images, word_indices).float()
        blended = blend_pixels(packed.byte().float(), background, alpha.float().div_(OPAQUE), offset=0.5)
        write_tiles(canvas.images, word_indices, truncate_to_bytes(blended))
        object_mask = alpha.clamp_(min=OPAQUE - 1).sub_(OPAQUE - 1)
        write_tiles(
            canvas.labels, word_indices, (packed >> 8).byte().sub_(labels).mul_(object_mask).add_(labels)
        )

    def cast_shadows(self, canvas: Canvas, tiles: Tiles, attenuation: Tensor) -> None:
        """Darken the `tiles` by `attenuation` (R, TILE_SIZE²). Where shadows overlap, use the darker one."""
        word_indices = canvas.get_word_indices(tiles)
        free_mask = self._compute_free_mask(read_tiles(canvas.labels, word_indices))
        attenuation = tiles.merge_layers(attenuation).mul_(free_mask.float())
        shadowed = apply_shadow(read_tiles(canvas.images, word_indices).float(), attenuation)
        write_tiles(canvas.images, word_indices, truncate_to_bytes(shadowed.add_(0.5).clamp_(max=255)))

    def _compute_free_mask(self, labels: Tensor) -> Tensor:
        occupied_mask = labels.clamp(max=1)
        for label in self.free_labels:
            occupied_mask &= (labels ^ label).clamp_(max=1)
        return occupied_mask.bitwise_xor_(1)


def truncate_to_bytes(pixels: Tensor) -> Tensor:
    """Convert floats in [0, 256) to uint8. On a CPU, two steps are four times as fast as one."""
    return pixels.short().byte()
