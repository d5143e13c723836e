"""CutOut: sets many small squares to black, and keeps the labels under them."""

import numpy as np
from pydantic import Field

from sacup.augmentations.base import Augmentation, BatchGenerator, FitContext
from sacup.augmentations.crops import CropRequest
from sacup.augmentations.frame_store import FrameStore, unpack_pixels
from sacup.augmentations.upload import upload_records
from sacup.augmentations.windowed import BatchPlan, StageRecorder, WindowedGenerator
from sacup.data.frames import Frames
from sacup.sonar.tiles import Canvas


class CutOut(Augmentation):
    patches: int = Field(ge=1, le=100_000)
    area: float = Field(gt=0, le=1)
    """The fraction of the frame that the patches would cover if none overlapped."""

    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        return CutOutGenerator(self, FrameStore.from_frames(frames, context.device))


class CutOutGenerator(WindowedGenerator):
    def __init__(self, settings: CutOut, store: FrameStore) -> None:
        super().__init__(store)
        self.settings = settings
        sides = np.sqrt(store.sizes.prod(axis=1, keepdims=True) * settings.area / settings.patches)
        self.patch_sizes = sides.round().astype(int).clip(1, store.sizes)
        self.patch_steps = np.arange(self.patch_sizes.max())

    def with_frames(self, frames: Frames) -> BatchGenerator:
        return CutOutGenerator(self.settings, FrameStore.from_frames(frames, self.device))

    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        height, width = self.get_window_size(request)
        corners = self.choose_corners(frame_indices, request)
        # Patch arrays are (2, B, patches), in the coordinates of the window.
        patch_sizes = self.patch_sizes[frame_indices].T[..., None]
        position_counts = self.store.sizes[frame_indices].T[..., None] - patch_sizes + 1
        uniform_samples = rng.random((2, len(frame_indices), self.settings.patches))
        starts = (uniform_samples * position_counts).astype(int) - corners.T[..., None]
        ends = np.minimum(starts + patch_sizes, [[[height]], [[width]]]) - 1
        starts = np.maximum(starts, 0)
        is_visible = (starts <= ends).all(axis=0)

        def render_slice(batch_slice: slice, record_stage: StageRecorder) -> Canvas:
            sample_indices, patch_indices = is_visible[batch_slice].nonzero()
            # A patch that is smaller, or clipped by the window, repeats its last row and column.
            patch_rows, patch_columns = np.minimum(
                starts[:, batch_slice][:, None, sample_indices, patch_indices] + self.patch_steps[:, None],
                ends[:, batch_slice][:, None, sample_indices, patch_indices],
                order="C",
            )
            pixels, frame_offsets = self.store.locate_frames(frame_indices[batch_slice])
            windows, row_offsets, column_offsets = upload_records(
                self.device,
                self.store.plan_windows(frame_offsets, corners[batch_slice]),
                ((sample_indices * height + patch_rows) * width)[:, None],
                patch_columns,
            )
            canvas = unpack_pixels(self.store.read_windows(pixels, windows, (height, width)))
            indices = (row_offsets + column_offsets).view(-1)
            # Scattering a tensor is three times as fast on a CPU as scattering a scalar.
            canvas.images.view(-1).scatter_(0, indices, canvas.images.new_zeros(len(indices)))
            return canvas

        return BatchPlan(render_slice, frame_indices[:, None])
