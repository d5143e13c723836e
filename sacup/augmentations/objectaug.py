"""ObjectAug: removes each object, inpaints its hole, and pastes it back with a random affine transform."""

from collections.abc import Sequence

import numpy as np

from sacup.analysis.class_rules import is_object
from sacup.analysis.instances import Instance, find_instances
from sacup.analysis.seabed import find_seabed_labels
from sacup.augmentations.base import Augmentation, BatchGenerator, FitContext
from sacup.augmentations.copy_paste.compositor import Compositor, Pastes
from sacup.augmentations.copy_paste.patches import OPAQUE, Patch, PatchAtlas, pack_object_pixels
from sacup.augmentations.crops import CropRequest
from sacup.augmentations.frame_store import FrameStore, unpack_pixels
from sacup.augmentations.inpainting.backgrounds import build_backgrounds
from sacup.augmentations.inpainting.exemplar import ExemplarInpainter
from sacup.augmentations.traditional import AffineConfig, AffineGenerator
from sacup.augmentations.upload import upload_records
from sacup.augmentations.windowed import BatchPlan, StageRecorder, WindowedGenerator
from sacup.data.frames import Frames
from sacup.errors import DatasetError
from sacup.sonar.affine import create_affine
from sacup.sonar.tiles import Canvas, enumerate_segments, round_up_to_tiles


class ObjectAug(Augmentation, AffineConfig):
    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        instances = find_instances(frames)
        object_labels = [
            label for label in range(1, len(frames.classes)) if is_object(frames, label, instances)
        ]
        seabed_labels = find_seabed_labels(frames, instances)
        backgrounds = build_backgrounds(frames, object_labels, seabed_labels, ExemplarInpainter(), context)
        # Regions are still in the backgrounds, and so are objects too large to remove.
        objects = [instance for instance in instances if not _is_in_background(instance, backgrounds)]
        if not objects:
            raise DatasetError(
                "The training frames have no object to move. If a class is an object and not a region, "
                "set data.rules.CLASS.paste=true."
            )
        region_labels = sorted({instance.label for instance in instances} - set(object_labels))
        return ObjectAugGenerator(self, frames, objects, backgrounds, region_labels)


class ObjectAugGenerator(WindowedGenerator):
    def __init__(
        self,
        settings: AffineConfig,
        frames: Frames,
        objects: Sequence[Instance],
        backgrounds: FrameStore,
        region_labels: Sequence[int],
    ) -> None:
        super().__init__(backgrounds)
        self.settings = settings
        self.labels = np.array([instance.label for instance in objects])
        self.object_counts = np.bincount([instance.frame for instance in objects], minlength=len(frames))
        self.first_objects = self.object_counts.cumsum() - self.object_counts
        patches = []
        for instance in objects:
            alpha = np.pad(instance.shape, 1) * np.uint8(OPAQUE)
            pixels = pack_object_pixels(instance.crop_array(frames[instance.frame][0], 1), alpha)
            patches.append(Patch(np.array([instance.top - 1, instance.left - 1]), pixels))
        self.atlas = PatchAtlas.from_patches(patches, np.int32)
        self.compositor = Compositor(self.atlas, region_labels, self.device)

    def with_frames(self, frames: Frames) -> BatchGenerator:
        """Inpainting `frames` would be slow, so they are transformed whole, with the same settings."""
        return AffineGenerator(self.settings, FrameStore.from_frames(frames, self.device))

    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        sample_indices, slots = enumerate_segments(self.object_counts[frame_indices])
        object_frame_indices = frame_indices[sample_indices]
        object_indices = self.first_objects[object_frame_indices] + slots
        centres = self.atlas.boxes[object_indices, :, 0]
        poses = self.settings.sample_transforms(self.store.sizes[object_frame_indices], centres, rng)
        pastes = Pastes.from_poses(sample_indices, slots, object_indices, self.labels[object_indices], poses)
        centred_pastes = pastes._replace(poses=poses @ create_affine(0, 1, 1, *centres.T))
        objects = centred_pastes.tabulate(object_frame_indices, len(frame_indices), slots.max(initial=0) + 1)
        corners = self.choose_corners(frame_indices, request, lambda focus: focus.add_objects(objects))
        size = round_up_to_tiles(self.get_window_size(request))

        def render_slice(batch_slice: slice, record_stage: StageRecorder) -> Canvas:
            pixels, frame_offsets = self.store.locate_frames(frame_indices[batch_slice])
            window_pastes = pastes.select_windows(
                np.arange(batch_slice.start, batch_slice.stop), corners[batch_slice]
            )
            windows, object_tiles = upload_records(
                self.device,
                self.store.plan_windows(frame_offsets, corners[batch_slice]),
                self.compositor.plan_objects(window_pastes, size),
            )
            canvas = unpack_pixels(self.store.read_windows(pixels, windows, size))
            self.compositor.paste_objects(canvas, object_tiles)
            return canvas

        return BatchPlan(render_slice, frame_indices[:, None])


def _is_in_background(instance: Instance, backgrounds: FrameStore) -> bool:
    point = np.argwhere(instance.shape)[0] + (instance.top, instance.left)
    labels = backgrounds.look_up_pixels(np.array([instance.frame]), point[None, :, None])[1]
    return bool(labels[0, 0] == instance.label)
