"""No augmentation."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sacup.augmentations.base import Augmentation, AugmentedBatch, BatchGenerator, FitContext
from sacup.augmentations.crops import CropRequest
from sacup.augmentations.frame_store import FrameStore, unpack_pixels
from sacup.augmentations.upload import upload_records
from sacup.augmentations.windowed import BatchPlan, StageRecorder, WindowedGenerator
from sacup.data.frames import Frames
from sacup.sonar.tiles import Canvas


class Baseline(Augmentation):
    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        return IdentityGenerator(FrameStore.from_frames(frames, context.device))


class IdentityGenerator(WindowedGenerator):
    """Returns the stored frames unchanged."""

    def with_frames(self, frames: Frames) -> BatchGenerator:
        return IdentityGenerator(FrameStore.from_frames(frames, self.device))

    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        corners = self.choose_corners(frame_indices, request)

        def render_slice(batch_slice: slice, record_stage: StageRecorder) -> Canvas:
            pixels, frame_offsets = self.store.locate_frames(frame_indices[batch_slice])
            (windows,) = upload_records(
                self.device, self.store.plan_windows(frame_offsets, corners[batch_slice])
            )
            return unpack_pixels(self.store.read_windows(pixels, windows, self.get_window_size(request)))

        return BatchPlan(render_slice, frame_indices[:, None])


class PregeneratedGenerator(BatchGenerator):
    """The base of methods whose samples already exist as whole frames in host memory or on disk."""

    def __init__(self, frames: Frames, device: torch.device) -> None:
        super().__init__(len(frames), (frames.images.shape[1], frames.images.shape[2]), device)
        self.sizes = frames.sizes

    @abstractmethod
    def load_batch(self, frame_indices: Tensor, generator: torch.Generator) -> AugmentedBatch:
        """Return whole samples on the CPU."""

    def with_frames(self, frames: Frames) -> BatchGenerator:
        """No samples exist for other frames, so those are returned without augmentation."""
        return IdentityGenerator(FrameStore.from_frames(frames, self.device))

    def generate_batch(
        self, frame_indices: Tensor, generator: torch.Generator, request: CropRequest | None = None
    ) -> AugmentedBatch:
        batch = self.load_batch(frame_indices, generator)
        sizes = [self.sizes[index] for index in frame_indices.tolist()]
        pairs = zip(batch.images.numpy(), batch.masks.numpy(), strict=True)
        store = FrameStore.from_arrays(pairs, sizes, self.device, canvas_size=self.canvas_size)
        windows = IdentityGenerator(store).generate_batch(torch.arange(len(sizes)), generator, request)
        return replace(batch, images=windows.images, masks=windows.masks)
