"""Traditional augmentation: a random rotation, scale, shift and flip of the whole frame."""

import math

import numpy as np
from pydantic import Field, PositiveFloat

from sacup.augmentations.base import Augmentation, BatchGenerator, FitContext
from sacup.augmentations.crops import CropRequest, FocusPoints
from sacup.augmentations.frame_store import FrameStore, unpack_pixels
from sacup.augmentations.upload import upload_records
from sacup.augmentations.windowed import BatchPlan, StageRecorder, WindowedGenerator
from sacup.config import BaseConfig
from sacup.data.frames import Frames
from sacup.sonar.affine import create_affine
from sacup.sonar.tiles import Canvas


class AffineConfig(BaseConfig):
    rotation: float = Field(ge=0, le=180)
    """The maximum absolute angle, in degrees."""
    scale: tuple[PositiveFloat, PositiveFloat]
    shift: float = Field(ge=0, le=1)
    """The maximum absolute translation, as a fraction of the frame's height and width."""
    flip: float = Field(ge=0, le=1)
    """The probability of a horizontal flip."""

    def sample_transforms(
        self, sizes: np.ndarray, centres: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return random maps (N, 3, 3) about `centres` (N, 2), in frames of `sizes` (N, 2)."""
        uniform_samples = rng.random((5, len(sizes)))
        scale = self.scale[0] + (self.scale[1] - self.scale[0]) * uniform_samples[1]
        matrices = create_affine(
            math.radians(self.rotation) * (2 * uniform_samples[0] - 1),
            scale,
            np.where(uniform_samples[2] < self.flip, -scale, scale),
        )
        shifts = self.shift * sizes * (2 * uniform_samples[3:].T - 1)
        matrices[:, :2, 2] = centres + shifts - np.matvec(matrices[:, :2, :2], centres)
        return matrices


class TraditionalAugmentation(Augmentation, AffineConfig):
    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        return AffineGenerator(self, FrameStore.from_frames(frames, context.device))


class AffineGenerator(WindowedGenerator):
    """Pixels sampled from outside the frame are black and labelled `IGNORE`."""

    def __init__(self, settings: AffineConfig, store: FrameStore) -> None:
        super().__init__(store)
        self.settings = settings
        self.has_padding = bool((store.sizes != store.canvas_size).any())

    def with_frames(self, frames: Frames) -> BatchGenerator:
        return AffineGenerator(self.settings, FrameStore.from_frames(frames, self.device))

    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        size = self.get_window_size(request)
        frame_sizes = self.store.sizes[frame_indices]
        transforms = self.settings.sample_transforms(frame_sizes, (frame_sizes - 1) / 2, rng)
        inverses = np.linalg.inv(transforms)

        def transform_focus(focus: FocusPoints) -> FocusPoints:
            points = transforms @ focus.points
            is_visible = ((points[:, :2] >= 0) & (points[:, :2] < frame_sizes[..., None])).all(axis=1)
            return focus._replace(points=points).filter_points(is_visible)

        corners = self.choose_corners(frame_indices, request, transform_focus)

        def render_slice(batch_slice: slice, record_stage: StageRecorder) -> Canvas:
            pixels, frame_offsets = self.store.locate_frames(frame_indices[batch_slice])
            warp = self.store.plan_warp(frame_offsets, inverses[batch_slice], corners[batch_slice], size)
            if self.has_padding:
                # The padding of a small frame reads from beyond the canvas, so it remains padding.
                heights, widths = (frame_sizes[batch_slice] - corners[batch_slice]).T[..., None]
                warp.row_terms[:, np.arange(size[0]) >= heights] = -(2**29)
                warp.column_terms[:, :, 0][:, np.arange(size[1]) >= widths] = -(2**29)
            return unpack_pixels(self.store.read_warped(pixels, *upload_records(self.device, warp)))

        return BatchPlan(render_slice, frame_indices[:, None])
