"""SACuP+: a real frame from a new viewpoint, with additional objects and their shadows, under a new gain."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveInt

from sacup.analysis.label_errors import MIN_REPORTED_SCORE, rank_label_issues
from sacup.augmentations.base import Augmentation, BatchGenerator, FitContext, wrap_arrays
from sacup.augmentations.copy_paste.compositor import Pastes, PatchReader
from sacup.augmentations.copy_paste.databank import DataBank, get_cache_dependencies
from sacup.augmentations.copy_paste.gain import GainConfig, GainField
from sacup.augmentations.copy_paste.generator import CopyPasteGenerator
from sacup.augmentations.copy_paste.patches import ATTENUATION_SCALE
from sacup.augmentations.copy_paste.placement import ObjectPlacer, Selection
from sacup.augmentations.crops import CropRequest, choose_windows
from sacup.augmentations.frame_store import (
    OUTSIDE_BACKGROUND,
    FrameStore,
    compute_outside_mask,
    is_outside,
    unpack_pixels,
)
from sacup.augmentations.upload import upload_records
from sacup.augmentations.windowed import BatchPlan, StageRecorder
from sacup.config import ORDERED, BaseConfig, Factor, Fraction, load_defaults, merge_overrides
from sacup.data.frames import Frames
from sacup.data.scenes import SceneGroups
from sacup.errors import DatasetError
from sacup.io.cache import Cache, make_cache_key
from sacup.io.serialization import State
from sacup.sonar.affine import create_affine
from sacup.sonar.blending import compute_brightness_change
from sacup.sonar.geometry import Geometry
from sacup.sonar.tiles import Canvas, round_up_to_tiles
from sacup.sonar.viewpoint import Poses

_CANDIDATE_COUNT = 8
_POSITION_DEVIATION = 0.12
_MIN_VISIBLE_FRACTION = 0.6


class ViewpointConfig(BaseConfig):
    """The maximum differences from the recorded pose, in either direction. `Poses` defines each one."""

    pan: Fraction
    orbit: float = Field(ge=0, le=180)
    advance: Fraction
    zoom: Factor
    mirror: Fraction

    @property
    def is_identity(self) -> bool:
        return self.zoom == 1 and not (self.pan or self.orbit or self.advance or self.mirror)

    def sample_poses(self, count: int, rng: np.random.Generator) -> Poses:
        pan, orbit, advance, zoom, mirror = rng.uniform(-1, 1, (5, count))
        return Poses(
            pan=self.pan * pan,
            orbit=math.radians(self.orbit) * orbit,
            advance=self.advance * advance,
            zoom=self.zoom**zoom,
            mirror=mirror < 2 * self.mirror - 1,
        )


class ObjectJitterConfig(BaseConfig):
    """The maximum differences between a pasted object and the original, in either direction."""

    turn: float = Field(ge=0, le=180)
    """Degrees, in addition to the rotation that keeps the object facing the sonar."""
    scale: Factor
    stretch: Factor
    """A scale in range only, which models a change of grazing angle."""
    echo: Factor


class SACuPPlus(Augmentation):
    """Omitted settings take their values from `conf/augmentation/sacup_plus.yaml`."""

    view: ViewpointConfig
    objects: Annotated[tuple[int, Annotated[int, Field(le=100)]], ORDERED]
    adjust_brightness: bool
    shadow: bool
    variation: ObjectJitterConfig
    gain: GainConfig
    crops: PositiveInt

    def __init__(self, **settings: Any) -> None:
        super().__init__(**merge_overrides(load_defaults("augmentation/sacup_plus"), settings))

    def fit(
        self, images: Any, masks: Any, classes: Sequence[str] | None = None, **data: Any
    ) -> BatchGenerator:
        """Takes the arguments of `SACuP.fit`."""
        return self.build_generator(*wrap_arrays(images, masks, classes, **data))

    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        if not frames.pixel_counts[:, 1:].any():
            raise DatasetError(
                "The training frames have no object to paste: they have no labelled pixels. Check the labels "
                "with `sacup inspect`."
            )
        bank = DataBank.from_frames(frames, context.cache, with_shadows=True)
        adds_objects = bool(self.objects[1] and len(bank.labels))
        if self.objects[1] and not adds_objects and self.view.is_identity and self.gain.is_identity:
            raise DatasetError(
                "SACuP+ can add nothing: every class is a region, and augmentation.view and "
                "augmentation.gain are disabled. Enable either, or set data.rules.<class>.paste=true."
            )
        weights = compute_object_weights(frames, bank, context.cache) if adds_objects else np.ones(1)
        placer = ObjectPlacer(bank, weights, _MIN_VISIBLE_FRACTION, prefer_similar=True)
        store = FrameStore.from_frames(frames, context.device)
        generator = SACuPPlusGenerator(self, placer, store, bank.assign_directions(frames))
        if adds_objects:
            generator.check_placement("To change only the view and the gain, set augmentation.objects=[0,0].")
        return generator


def compute_object_weights(frames: Frames, bank: DataBank, cache: Cache) -> np.ndarray:
    """Weight classes equally, and each scene by the square root of its object count.

    Objects of frames with suspect labels get weight 0, unless their class has no others.
    """

    def build_state() -> State:
        scenes = SceneGroups.from_frames(frames, cache)
        issues = rank_label_issues(frames, scenes)
        is_trusted = ~np.isin(
            bank.frame_indices, [issue.frame for issue in issues if issue.score >= MIN_REPORTED_SCORE]
        )
        is_used = is_trusted | ~np.isin(bank.labels, bank.labels[is_trusted])
        groups = bank.labels * len(frames) + scenes.groups.numpy()[bank.frame_indices]
        weights = is_used / np.sqrt(np.bincount(groups, is_used)[groups].clip(min=1))
        return {"weights": torch.from_numpy(weights / np.bincount(bank.labels, weights)[bank.labels])}

    key = make_cache_key("object-weights", *get_cache_dependencies(frames))
    return cache.get_or_build(key, build_state)["weights"].numpy()


class SACuPPlusGenerator(CopyPasteGenerator):
    """Views and gains are sampled before objects, so an ablation of objects has the same views and gains."""

    def __init__(
        self, settings: SACuPPlus, placer: ObjectPlacer, store: FrameStore, geometry: Sequence[Geometry]
    ) -> None:
        self.settings = settings
        super().__init__(placer, store, geometry)
        self.shadows = PatchReader(self.bank.shadows, self.device)
        self.count_range = settings.objects if len(self.bank.labels) else (0, 0)
        self.has_shadow = settings.shadow & (self.bank.shadows.sizes > 2).all(axis=1)
        # These maps take each patch to isotropic (along, across) coordinates.
        rows, columns = self.bank.range_directions.T
        range_angles = np.arctan2(columns * self.bank.pixel_aspects, rows)
        self.patch_to_beam = create_affine(-range_angles, 1, self.bank.pixel_aspects)

    def set_base_frames(self, store: FrameStore, geometry: Sequence[Geometry]) -> None:
        super().set_base_frames(store, geometry)
        self.gain_field = GainField(self.settings.gain, self.geometry_table, self.canvas_size, self.device)

    def notes(self) -> list[str]:
        notes = self.bank.list_notes(brightness=False)
        if not len(self.bank.labels):
            notes.append("Every class is a region, so no object is added: only the view and the gain change.")
        return notes

    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        # Consecutive crops share a scene: a base frame with its view, objects and gain.
        crops_per_scene = self.settings.crops if request else 1
        scene_frames = frame_indices[::crops_per_scene]
        scene_indices = np.arange(len(frame_indices)) // crops_per_scene
        frame_indices = scene_frames[scene_indices]
        poses = self.settings.view.sample_poses(len(scene_frames), rng)
        views = self.geometry_table.compute_views(scene_frames, poses, self.get_window_size(request))
        gains = self.gain_field.sample_gains(scene_frames, rng)
        pastes = self._plan_pastes(scene_frames, views, rng)
        objects = self.tabulate_objects(pastes, len(scene_frames), self.count_range[1])[scene_indices]
        views = views[scene_indices]
        corners = self._choose_corners(frame_indices, views, objects, request)
        size = round_up_to_tiles(self.get_window_size(request))

        def render_slice(batch_slice: slice, record_stage: StageRecorder) -> Canvas:
            pixels, frame_offsets = self.store.locate_frames(frame_indices[batch_slice])
            window_pastes = pastes.select_windows(scene_indices[batch_slice], corners[batch_slice])
            has_direction = self.geometry_table.has_direction[
                frame_indices[batch_slice][window_pastes.sample_indices]
            ]
            shadow_pastes = window_pastes.take(self.has_shadow[window_pastes.object_indices] & has_direction)
            shadow_plan = self.shadows.plan_tiles(shadow_pastes, size)
            warp, windows, object_tiles, shadow_tiles, gain_plan = upload_records(
                self.device,
                self.store.plan_warp(frame_offsets, views[batch_slice], corners[batch_slice], size),
                self.store.plan_windows(frame_offsets, corners[batch_slice]),
                self.compositor.plan_objects(window_pastes, size),
                shadow_plan and shadow_plan[0],
                self.gain_field.plan_windows(gains, scene_indices[batch_slice], corners[batch_slice]),
            )
            canvas = unpack_pixels(self.store.read_warped(pixels, warp))
            surround = _mask_view(canvas, unpack_pixels(self.store.read_windows(pixels, windows, size)))
            record_stage("new view", canvas.images)
            self.compositor.paste_objects(canvas, object_tiles)
            if shadow_tiles:
                attenuation = self.shadows.read_pixels(shadow_tiles).float().div_(ATTENUATION_SCALE)
                self.compositor.cast_shadows(canvas, shadow_tiles.tiles, attenuation)
            record_stage("objects", canvas.images)
            images = self.gain_field.apply_gain(canvas.images, gain_plan).add_(surround)
            record_stage("gain", images)
            return Canvas(images, canvas.labels)

        return BatchPlan(render_slice, self.list_sources(frame_indices, objects), objects)

    def _plan_pastes(self, frame_indices: np.ndarray, views: np.ndarray, rng: np.random.Generator) -> Pastes:
        selection = self.placer.select_objects(frame_indices, self.count_range, rng)
        candidates = self._sample_candidates(selection, rng)
        pastes, ring_means = self.placer.place_objects(self.store, selection, candidates, views=views)
        # The background of a patch is scaled to that of its new position. The echo keeps its own amplitude.
        source_means = self.bank.ring_means[pastes.object_indices]
        target_means = np.where(
            self.settings.adjust_brightness & ~np.isnan(ring_means), ring_means, source_means
        )
        gains, _ = compute_brightness_change(source_means, target_means, by_ratio=True)
        echo_gains = self.settings.variation.echo ** rng.uniform(-1, 1, len(gains))
        max_echo_gains = (255 - target_means) / np.maximum(self.bank.peak_echoes[pastes.object_indices], 1)
        pastes.brightness[:, 0] = gains
        pastes.brightness[:, 2] = np.minimum(echo_gains, max_echo_gains) - gains
        return pastes

    def _sample_candidates(self, selection: Selection, rng: np.random.Generator) -> np.ndarray:
        """Return poses (S, T, 3, 3) near the positions of real objects, each rotated to face the sonar."""
        object_indices = selection.object_indices
        frame_indices = selection.frame_indices
        shape = (len(object_indices), _CANDIDATE_COUNT)
        positions = self.bank.positions[(rng.random(shape) * len(self.bank.labels)).astype(int)]
        positions = positions + rng.normal(0, _POSITION_DEVIATION, (*shape, 2))
        centres = np.floor(positions * self.store.sizes[frame_indices, None], dtype=np.float32)
        directions, _ = self.geometry_table.get_range_directions(frame_indices, centres)
        pixel_aspects = self.geometry_table.pixel_aspects[frame_indices, None]
        range_angles = np.arctan2(directions[..., 1] * pixel_aspects, directions[..., 0])

        limits = self.settings.variation
        rotation, scale, stretch, mirror = rng.uniform(-1, 1, (4, shape[0], 1))
        scale = limits.scale**scale
        beam_to_pixel = create_affine(
            range_angles, scale * limits.stretch**stretch, np.copysign(scale, mirror)
        )
        beam_to_pixel[..., 1, :] /= pixel_aspects[..., None]
        rotations = create_affine(math.radians(limits.turn) * rotation)
        # With parallel beams the range axis is not rotated, so that all shadows in a frame stay parallel.
        rotations[~self.geometry_table.is_fan[frame_indices], :, :2, 0] = 1, 0
        poses = beam_to_pixel @ (rotations @ self.patch_to_beam[object_indices, None])
        # Unless both range directions are known, an object is only scaled.
        is_oriented = self.geometry_table.has_direction[frame_indices] & self.bank.range_directions[
            object_indices
        ].any(axis=1)
        if not is_oriented.all():
            poses[~is_oriented] = create_affine(0, scale, scale)[~is_oriented]
        poses[..., :2, 2] = centres
        return poses

    def _choose_corners(
        self, frame_indices: np.ndarray, views: np.ndarray, objects: np.ndarray, request: CropRequest | None
    ) -> np.ndarray:
        if request is None:
            return self.choose_corners(frame_indices, None)
        frame_to_view = np.linalg.inv(views)
        focus = self.store.focus_points.take(frame_indices)
        focus = focus._replace(points=frame_to_view @ focus.points)
        labels = self.store.look_up_pixels(frame_indices, focus.points[:, :2])[1]
        starts, stops = self.geometry_table.compute_window_bounds(frame_indices, frame_to_view)
        return choose_windows(
            request, focus.filter_points(~is_outside(labels)).add_objects(objects), stops, starts
        )


def _mask_view(view: Canvas, base: Canvas) -> torch.Tensor:
    """Restrict `view` to the insonified area of `base`, in place, and return the image around that area.

    Where the view has no data, it is black background, like the surround of a fan.
    """
    surround_mask = compute_outside_mask(base.labels)
    empty_mask = compute_outside_mask(view.labels).bitwise_or_(surround_mask)
    data_mask = empty_mask ^ 1
    view.images.mul_(data_mask)
    outside_labels = base.labels.sub_(OUTSIDE_BACKGROUND).mul_(surround_mask)
    view.labels.mul_(data_mask).add_(empty_mask, alpha=OUTSIDE_BACKGROUND).add_(outside_labels)
    return base.images.mul_(surround_mask)
