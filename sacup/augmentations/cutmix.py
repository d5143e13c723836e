"""CutMix: replaces one rectangle, with its labels, by the same rectangle of another training frame."""

import math

import numpy as np
from pydantic import Field

from sacup.augmentations.base import Augmentation, BatchGenerator, FitContext
from sacup.augmentations.crops import CropRequest, FocusPoints
from sacup.augmentations.frame_store import FrameStore, unpack_pixels
from sacup.augmentations.upload import upload_records
from sacup.augmentations.windowed import BatchPlan, StageRecorder, WindowedGenerator
from sacup.data.frames import Frames
from sacup.errors import DatasetError
from sacup.sonar.tiles import Canvas


class CutMix(Augmentation):
    area: float = Field(gt=0, le=1)
    """The rectangle's fraction of the frame."""

    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        if len(frames) < 2:
            raise DatasetError(
                f"CutMix needs at least two training frames, not {len(frames)}. Choose another augmentation."
            )
        return CutMixGenerator(self.area, FrameStore.from_frames(frames, context.device))


class CutMixGenerator(WindowedGenerator):
    def __init__(self, area: float, store: FrameStore) -> None:
        super().__init__(store)
        self.area = area

    def with_frames(self, frames: Frames) -> BatchGenerator:
        return CutMixGenerator(self.area, FrameStore.from_frames(frames, self.device))

    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        size = self.get_window_size(request)
        index_offsets = rng.integers(1, max(self.frame_count, 2), len(frame_indices))
        donor_indices = (frame_indices + index_offsets) % self.frame_count
        frame_sizes = self.store.sizes[frame_indices]
        common_sizes = np.minimum(frame_sizes, self.store.sizes[donor_indices])
        patch_sizes = np.minimum(np.rint(frame_sizes * math.sqrt(self.area)), common_sizes)
        starts = np.floor(rng.random(frame_sizes.shape) * (common_sizes - patch_sizes + 1))[..., None]
        stops = starts + patch_sizes[..., None]

        def is_in_patch(focus: FocusPoints) -> np.ndarray:
            return ((focus.points[:, :2] >= starts) & (focus.points[:, :2] < stops)).all(axis=1)

        def mix_focus(focus: FocusPoints) -> FocusPoints:
            donor_focus = self.store.focus_points.take(donor_indices)
            donor_focus = donor_focus.filter_points(is_in_patch(donor_focus))
            return focus.filter_points(~is_in_patch(focus)).concatenate(donor_focus)

        corners = self.choose_corners(frame_indices, request, mix_focus)
        coordinates = corners[..., None] + np.arange(max(size))
        # -1 has every bit set.
        span_bitmasks = -((coordinates >= starts) & (coordinates < stops)).astype(np.int16)
        sources = np.stack([frame_indices, donor_indices], axis=1)

        def render_slice(batch_slice: slice, record_stage: StageRecorder) -> Canvas:
            pixels, frame_offsets = self.store.locate_frames(sources[batch_slice].T.ravel())
            windows, row_spans, column_spans = upload_records(
                self.device,
                self.store.plan_windows(frame_offsets, np.tile(corners[batch_slice], (2, 1))),
                span_bitmasks[batch_slice, 0, : size[0], None],
                span_bitmasks[batch_slice, 1:, : size[1]],
            )
            base, donor = self.store.read_windows(pixels, windows, size).chunk(2)
            donor.bitwise_xor_(base).bitwise_and_(row_spans).bitwise_and_(column_spans)
            return unpack_pixels(base.bitwise_xor_(donor))

        return BatchPlan(render_slice, sources)
