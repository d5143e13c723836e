"""Labelled frames: the representation of data that every part of sacup uses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch
import xxhash
from torch import Tensor

from sacup.config import BaseConfig
from sacup.data.stacks import allocate_stack, pack_stack, store_frame, unpack_stack
from sacup.errors import DatasetError
from sacup.io import cache
from sacup.io.serialization import State, allocate_bytes
from sacup.parallel import map_ordered
from sacup.progress import track_progress
from sacup.sonar.fan_fitting import fit_geometry
from sacup.sonar.geometry import Geometry, Size, deserialize_geometry, serialize_geometry
from sacup.sonar.overlays import remove_overlays

IGNORE = 255
"""The label of padding, and of pixels that neither the loss nor the scores count. Background is 0."""

MAX_CLASSES = 250
MAX_PIXELS = 64_000_000

FRAMES_VERSION = 7
"""The version of `Frames.state_dict` and of geometry fitting, for the key of every cached `Frames`."""

_PER_FRAME_FIELDS = ("names", "sizes", "geometry", "metres_per_pixel", "conditions", "hashes")


class ClassRule(BaseConfig):
    """How synthesis treats one class. Unset fields are measured on the training frames."""

    paste: bool | None = None
    shadow: bool | None = None
    brightness: Literal["difference", "ratio"] | None = None


@dataclass(frozen=True, eq=False)
class Frames:
    """`images` and `masks` are uint8 (N, H, W) on the CPU, and may be memory-mapped.

    A frame smaller than (H, W) occupies the top left corner; its padding is 0 and labelled `IGNORE`.
    """

    names: tuple[str, ...]
    images: Tensor
    masks: Tensor
    sizes: tuple[Size, ...]
    geometry: tuple[Geometry, ...]
    metres_per_pixel: tuple[float | None, ...]
    """The scale of each frame, or None where it is unknown."""
    conditions: tuple[str, ...]
    """The recording condition of each frame, or "" where the data names none."""
    hashes: tuple[str, ...]
    """The hash of each frame's pixels and labels."""
    pixel_counts: Tensor
    """int64 (N, classes): the number of pixels of each class in each frame."""
    classes: tuple[str, ...]
    rules: Mapping[str, ClassRule] = field(default_factory=dict)

    @classmethod
    def from_reader(
        cls,
        names: Sequence[str],
        sizes: Sequence[Size],
        read: Callable[[int], tuple[np.ndarray, np.ndarray]],
        classes: Sequence[str],
        conditions: Sequence[str] | None = None,
        geometry: Sequence[Geometry | None] | None = None,
        metres_per_pixel: Sequence[float | None] | None = None,
    ) -> Frames:
        """Stack frames. `read(index)` returns a uint8 image and mask, and is called from several threads.

        For each frame whose entry in `geometry` is None, geometry is fitted and overlays are removed.
        """
        sizes = tuple((int(height), int(width)) for height, width in sizes)
        images = allocate_stack(sizes)
        masks = allocate_stack(sizes)

        def load_frame(index: int) -> tuple[Geometry, str, np.ndarray]:
            image, mask = map(np.ascontiguousarray, read(index))
            frame_geometry = geometry[index] if geometry else None
            if frame_geometry is None:
                # No fit is reused, so that a held-out frame cannot influence a training frame's geometry.
                frame_geometry = fit_geometry(image)
                image = remove_overlays(image, frame_geometry)
            store_frame(images, index, image)
            store_frame(masks, index, mask, IGNORE)
            return frame_geometry, _hash_frame(image, mask), _count_pixels(mask, len(classes))

        results = map_ordered(load_frame, range(len(names)), torch.get_num_threads())
        geometries, hashes, counts = zip(*track_progress(results, "Reading frames", len(names)), strict=True)
        return cls(
            names=tuple(names),
            images=images,
            masks=masks,
            sizes=sizes,
            geometry=tuple(geometries),
            metres_per_pixel=tuple(metres_per_pixel or [None] * len(names)),
            conditions=tuple(conditions or [""] * len(names)),
            hashes=tuple(hashes),
            pixel_counts=torch.from_numpy(np.stack(counts)),
            classes=tuple(classes),
        )

    @classmethod
    def concatenate(cls, collections: Sequence[Frames]) -> Frames:
        """The frames of all `collections` in order, with the classes and rules of the first."""
        first = collections[0]
        for frames in collections:
            if frames.classes != first.classes and frames.pixel_counts.any():
                raise DatasetError(
                    f"Cannot concatenate frames with classes {first.classes} and {frames.classes}."
                )
        fields: dict[str, Any] = {
            name: tuple(chain.from_iterable(getattr(frames, name) for frames in collections))
            for name in _PER_FRAME_FIELDS
        }
        images = allocate_stack(fields["sizes"])
        masks = allocate_stack(fields["sizes"])
        for index, (image, mask) in enumerate(chain.from_iterable(collections)):
            store_frame(images, index, image)
            store_frame(masks, index, mask, IGNORE)
        counts = [
            frames.pixel_counts
            if frames.classes == first.classes
            else torch.zeros(len(frames), len(first.classes), dtype=torch.long)
            for frames in collections
        ]
        return replace(first, images=images, masks=masks, pixel_counts=torch.cat(counts), **fields)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One frame's image and mask, without padding. They are views: copy before changing them."""
        height, width = self.sizes[index]
        return self.images.numpy()[index, :height, :width], self.masks.numpy()[index, :height, :width]

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self[index] for index in range(len(self)))

    def get_insonified_mask(self, index: int, inset: float = 0) -> np.ndarray:
        """A bool mask of the size of frame `index`."""
        return self.geometry[index].get_insonified_mask(self.sizes[index], inset)

    def take(self, indices: Sequence[int]) -> Frames:
        """A copy of the frames at `indices`. Even its padded size is independent of the other frames."""
        fields: dict[str, Any] = {
            name: tuple(getattr(self, name)[index] for index in indices) for name in _PER_FRAME_FIELDS
        }
        height, width = (max((size[axis] for size in fields["sizes"]), default=0) for axis in (0, 1))
        rows = torch.tensor(list(indices), dtype=torch.long)
        for name in ("images", "masks"):
            stack = getattr(self, name)[:, :height, :width]
            fields[name] = torch.index_select(stack, 0, rows, out=allocate_bytes(len(rows), height, width))
        return replace(self, pixel_counts=self.pixel_counts[rows], **fields)

    def with_masks(self, masks: Tensor | np.ndarray | Sequence[np.ndarray]) -> Frames:
        """The same images with other labels: a padded uint8 stack, or one (h, w) array for each frame."""
        stack = allocate_bytes(*self.images.shape)
        hashes = []
        counts = np.zeros(self.pixel_counts.shape, np.int64)
        for index, ((image, _), padded_mask) in enumerate(zip(self, masks, strict=True)):
            mask = np.ascontiguousarray(np.asarray(padded_mask)[: image.shape[0], : image.shape[1]], np.uint8)
            if mask.shape != image.shape:
                raise DatasetError(
                    f"The mask of {self.names[index]} is {mask.shape}, expected {image.shape}."
                )
            store_frame(stack, index, mask, IGNORE)
            hashes.append(_hash_frame(np.ascontiguousarray(image), mask))
            counts[index] = _count_pixels(mask, len(self.classes))
        return replace(self, masks=stack, hashes=tuple(hashes), pixel_counts=torch.from_numpy(counts))

    @cached_property
    def digest(self) -> str:
        """A hash of the pixels, labels, geometry, scales and conditions, in order. It excludes the names."""
        geometry = list(map(serialize_geometry, self.geometry))
        return cache.hash_values(
            self.hashes, geometry, self.metres_per_pixel, self.conditions, len(self.classes)
        )

    def state_dict(self) -> State:
        """The cached form, whose size is proportional to the pixel count. `rules` come from the config."""
        state = {name: getattr(self, name) for name in (*_PER_FRAME_FIELDS, "pixel_counts", "classes")}
        return state | {
            "images": pack_stack(self.images, self.sizes),
            "masks": pack_stack(self.masks, self.sizes),
            "geometry": list(map(serialize_geometry, self.geometry)),
        }

    @classmethod
    def from_state_dict(cls, state: State) -> Frames:
        decoded_fields: State = {
            "metres_per_pixel": state.get("metres_per_pixel", (None,) * len(state["names"])),
            "images": unpack_stack(state["images"], state["sizes"]),
            "masks": unpack_stack(state["masks"], state["sizes"], IGNORE),
            "geometry": tuple(map(deserialize_geometry, state["geometry"])),
        }
        return cls(**state | decoded_fields)


def _hash_frame(image: np.ndarray, mask: np.ndarray) -> str:
    digest = xxhash.xxh3_128(f"{image.shape[0]}x{image.shape[1]}".encode())
    digest.update(image.data)
    digest.update(mask.data)
    return digest.hexdigest()


def _count_pixels(mask: np.ndarray, class_count: int) -> np.ndarray:
    counts = np.bincount(mask[mask > 0], minlength=256)
    counts[0] = mask.size - counts.sum()
    return counts[:class_count]
