"""Generators that plan a batch on the host, then compute only the pixels of its windows on the device.

Planning draws every random number and makes every decision, in NumPy. Rendering is one upload and a short
sequence of tensor operations, and never copies to the host. A whole frame is a window of the canvas's size.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sacup.augmentations.base import AugmentedBatch, BatchGenerator, allocate_planes
from sacup.augmentations.crops import CropRequest, FocusPoints, choose_windows
from sacup.augmentations.frame_store import FrameStore, decode_labels
from sacup.sonar.geometry import Size
from sacup.sonar.tiles import Canvas

_CPU_PIXELS_PER_CHUNK = 1_300_000
"""Larger chunks exceed the CPU's cache, and make the allocator return their buffers to the system."""

type StageRecorder = Callable[[str, Tensor], None]


class BatchPlan(NamedTuple):
    render: Callable[[slice, StageRecorder], Canvas]
    """Renders a slice of the samples, with stored labels, on a canvas at least as large as the window."""
    sources: np.ndarray
    objects: np.ndarray | None = None


class WindowedGenerator(BatchGenerator):
    def __init__(self, store: FrameStore) -> None:
        super().__init__(len(store.sizes), store.canvas_size, store.device)
        self.store = store

    @abstractmethod
    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        """Draw all random parameters for `frame_indices`, without using the device."""

    def generate_batch(
        self, frame_indices: Tensor, generator: torch.Generator, request: CropRequest | None = None
    ) -> AugmentedBatch:
        plan = self.plan_batch(frame_indices.numpy(), create_rng(generator), request)
        height, width = self.get_window_size(request)
        sample_count = len(frame_indices)
        chunk_size = (
            max(1, _CPU_PIXELS_PER_CHUNK // (height * width)) if self.device.type == "cpu" else sample_count
        )
        if sample_count <= chunk_size:
            return _create_batch(
                plan, *_crop_canvas(plan.render(slice(0, sample_count), _ignore_stage), height, width)
            )
        images, masks = allocate_planes(sample_count, (height, width), self.device)
        for start in range(0, sample_count, chunk_size):
            batch_slice = slice(start, min(start + chunk_size, sample_count))
            images[batch_slice], masks[batch_slice] = _crop_canvas(
                plan.render(batch_slice, _ignore_stage), height, width
            )
        return _create_batch(plan, images, masks)

    def generate_with_stages(self, frame_indices: Tensor, generator: torch.Generator) -> AugmentedBatch:
        plan = self.plan_batch(frame_indices.numpy(), create_rng(generator), None)
        height, width = self.canvas_size
        stages = {}

        def record_stage(name: str, images: Tensor) -> None:
            stages[name] = images[:, :height, :width].clone()

        canvas = plan.render(slice(0, len(frame_indices)), record_stage)
        batch = _create_batch(plan, *_crop_canvas(canvas, height, width))
        batch.stages.update(stages)
        return batch

    def get_window_size(self, request: CropRequest | None) -> Size:
        return request.size if request else self.canvas_size

    def choose_corners(
        self,
        frame_indices: np.ndarray,
        request: CropRequest | None,
        transform_focus: Callable[[FocusPoints], FocusPoints] = lambda focus: focus,
    ) -> np.ndarray:
        """Return the windows' corners (B, 2). `transform_focus` maps the frames' points to the samples'."""
        if request is None:
            return np.zeros((len(frame_indices), 2), int)
        focus = transform_focus(self.store.focus_points.take(frame_indices))
        return choose_windows(request, focus, self.store.sizes[frame_indices])


def create_rng(generator: torch.Generator) -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))


def _ignore_stage(name: str, images: Tensor) -> None:
    """The `StageRecorder` of batches whose stages are not needed."""


def _crop_canvas(canvas: Canvas, height: int, width: int) -> tuple[Tensor, Tensor]:
    if canvas.images.shape[1:] == (height, width):
        return canvas.images, decode_labels(canvas.labels)
    return canvas.images[:, :height, :width].contiguous(), decode_labels(canvas.labels[:, :height, :width])


def _create_batch(plan: BatchPlan, images: Tensor, masks: Tensor) -> AugmentedBatch:
    objects = None if plan.objects is None else torch.from_numpy(plan.objects)
    return AugmentedBatch(images, masks, torch.from_numpy(plan.sources), objects)
