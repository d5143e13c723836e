"""SACuP: pastes objects from a DataBank on inpainted backgrounds, and casts their shadows."""

from collections.abc import Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt, field_validator
from torch import Tensor

from sacup.analysis.class_statistics import HEATMAP_CELLS
from sacup.augmentations.base import Augmentation, FitContext, resolve_seed, wrap_arrays
from sacup.augmentations.copy_paste.compositor import Pastes
from sacup.augmentations.copy_paste.databank import DataBank
from sacup.augmentations.copy_paste.generator import CopyPasteGenerator
from sacup.augmentations.copy_paste.migration import migrate_format_1
from sacup.augmentations.copy_paste.placement import ObjectPlacer
from sacup.augmentations.crops import CropRequest
from sacup.augmentations.frame_store import FrameStore, unpack_pixels
from sacup.augmentations.inpainting.backgrounds import build_backgrounds
from sacup.augmentations.inpainting.exemplar import ExemplarInpainter, Inpainter, ZeroInpainter
from sacup.augmentations.inpainting.pix2pix import Pix2PixInpainter
from sacup.augmentations.upload import upload_records
from sacup.augmentations.windowed import BatchPlan, StageRecorder
from sacup.config import ORDERED, load_defaults, merge_overrides
from sacup.data.arrays import validate_arrays
from sacup.data.frames import Frames
from sacup.errors import DatasetError, StorageError
from sacup.io import serialization
from sacup.models.gan.pix2pix import Pix2PixConfig
from sacup.seeds import create_generator
from sacup.sonar.affine import create_affine
from sacup.sonar.blending import compute_brightness_change
from sacup.sonar.fan_fitting import fit_geometry
from sacup.sonar.geometry import Geometry, Size, deserialize_geometry, serialize_geometry
from sacup.sonar.shadows import ShadowSectors
from sacup.sonar.tiles import TILE_SIZE, Array, Canvas, Tiles, cover_patches, round_up_to_tiles

FORMAT = 2

_NOISE_TILE_COUNT = 1021
_SELECTION_EXPONENTS = {"proportional": 1, "uniform": 0, "balancing": -1}


class SACuP(Augmentation):
    """Omitted settings take their values from `conf/augmentation/sacup.yaml`."""

    adjust_brightness: bool
    shadow: bool
    inpaint: Literal["quick", "pix2pix", "none"]
    gan: Pix2PixConfig
    """The pix2pix inpainter's settings. Omitted ones come from `conf/gan/inpainter-fast.yaml`."""
    selection: Literal["proportional", "uniform", "balancing"]
    objects: Annotated[tuple[int, PositiveInt], ORDERED]
    tries: int = Field(ge=1, le=1000)
    keep_regions: bool

    def __init__(self, **settings: Any) -> None:
        gan = {"name": "inpainter-fast", **load_defaults("gan/inpainter-fast")}
        super().__init__(**merge_overrides(load_defaults("augmentation/sacup") | {"gan": gan}, settings))

    @field_validator("inpaint", mode="before")
    @classmethod
    def _convert_boolean(cls, value: Any) -> Any:
        """Accept true and false, like the other ablation flags."""
        return ("quick" if value else "none") if isinstance(value, bool) else value

    def fit(self, images: Any, masks: Any, classes: Sequence[str] | None = None, **data: Any) -> Synthesiser:
        """Fit on uint8 (N, H, W) arrays or tensors. The synthesiser generates on their device.

        `data` may set `rules` and `geometry`, as in a data config.
        """
        return self.build_generator(*wrap_arrays(images, masks, classes, **data))

    def build_generator(self, frames: Frames, context: FitContext) -> Synthesiser:
        bank = DataBank.from_frames(frames, context.cache, with_shadows=False)
        if not len(bank.labels):
            label_summary = (
                "only regions, such as walls" if frames.pixel_counts[:, 1:].any() else "no labelled pixels"
            )
            raise DatasetError(
                f"The training frames have no object to paste: they have {label_summary}. Label some "
                "objects, set data.rules.<class>.paste=true for a class of objects, or use augmentation=ta."
            )
        removed_labels = [
            label
            for label, rule in enumerate(bank.statistics.decisions)
            if label and label not in bank.seabed_labels and (rule.paste or not self.keep_regions)
        ]
        inpainter = self._create_inpainter(frames, context)
        backgrounds = build_backgrounds(frames, removed_labels, bank.seabed_labels, inpainter, context)
        synthesiser = Synthesiser(self, bank, backgrounds, bank.assign_directions(frames))
        synthesiser.check_placement("Use augmentation=ta.")
        return synthesiser

    def _create_inpainter(self, frames: Frames, context: FitContext) -> Inpainter:
        if self.inpaint == "pix2pix":
            return Pix2PixInpainter(frames, self.gan, context)
        return ExemplarInpainter() if self.inpaint == "quick" else ZeroInpainter()


class _ShadowTiles(NamedTuple):
    tiles: Tiles
    sectors: ShadowSectors
    mean_attenuation: Array
    deviation: Array
    noise_indices: Array


class Synthesiser(CopyPasteGenerator):
    """A fitted `SACuP`. No ablation flag changes which objects are placed where."""

    def __init__(
        self, settings: SACuP, bank: DataBank, backgrounds: FrameStore, geometry: Sequence[Geometry]
    ) -> None:
        statistics = bank.statistics
        class_weights = (
            np.array(statistics.counts, float)[bank.labels] ** _SELECTION_EXPONENTS[settings.selection]
        )
        weights = class_weights / np.bincount(bank.labels)[bank.labels]
        placer = ObjectPlacer(bank, weights, min_visible_fraction=1, prefer_similar=False)
        super().__init__(placer, backgrounds, geometry)
        self.settings = settings
        # Class c's cumulative heatmap runs from c to c + 1, so one search serves all classes.
        heatmaps = statistics.heatmaps.flatten(1).double().cumsum(dim=1).clamp(max=1).numpy()
        self.cumulative_heatmaps = (heatmaps + np.arange(len(heatmaps))[:, None]).ravel()
        self.matches_by_ratio = np.array([rule.brightness == "ratio" for rule in statistics.decisions])
        noise = torch.randn(_NOISE_TILE_COUNT, TILE_SIZE**2, generator=create_generator(0, "shadow noise"))
        self.shadow_noise = noise.to(self.device)

    def notes(self) -> list[str]:
        return self.bank.list_notes(brightness=True)

    def plan_batch(
        self, frame_indices: np.ndarray, rng: np.random.Generator, request: CropRequest | None
    ) -> BatchPlan:
        pastes = self._plan_pastes(frame_indices, rng)
        objects = self.tabulate_objects(pastes, len(frame_indices), self.settings.objects[1])
        corners = self.choose_corners(frame_indices, request, lambda focus: focus.add_objects(objects))
        size = round_up_to_tiles(self.get_window_size(request))

        def render_slice(batch_slice: slice, record_stage: StageRecorder) -> Canvas:
            pixels, frame_offsets = self.store.locate_frames(frame_indices[batch_slice])
            window_pastes = pastes.select_windows(
                np.arange(batch_slice.start, batch_slice.stop), corners[batch_slice]
            )
            windows, object_tiles, shadow_tiles = upload_records(
                self.device,
                self.store.plan_windows(frame_offsets, corners[batch_slice]),
                self.compositor.plan_objects(window_pastes, size),
                self._plan_shadows(window_pastes, frame_indices[batch_slice], corners[batch_slice], size),
            )
            canvas = unpack_pixels(self.store.read_windows(pixels, windows, size))
            record_stage("background", canvas.images)
            self.compositor.paste_objects(canvas, object_tiles)
            record_stage("objects", canvas.images)
            if shadow_tiles:
                self.compositor.cast_shadows(
                    canvas, shadow_tiles.tiles, self._compute_attenuation(shadow_tiles)
                )
                record_stage("shadows", canvas.images)
            return canvas

        return BatchPlan(render_slice, self.list_sources(frame_indices, objects), objects)

    def paste(self, images: Any, masks: Any, seed: int | None = None) -> tuple[Tensor, Tensor]:
        """Add objects to copies of uint8 (B, H, W) frames, without overwriting labelled pixels."""
        images, masks = validate_arrays(images, masks)
        size = (images.shape[1], images.shape[2])
        host_images = images.cpu().numpy()
        if size == self.canvas_size and len(set(self.geometry)) == 1:
            geometry = self.geometry[:1] * len(images)
        else:
            geometry = self.bank.statistics.apply_direction(list(map(fit_geometry, host_images)))
        pairs = zip(host_images, masks.cpu().numpy(), strict=True)
        synthesiser = copy(self)
        synthesiser.set_base_frames(
            FrameStore.from_arrays(pairs, [size] * len(images), self.device, geometry), geometry
        )
        batch = synthesiser.generate_batch(
            torch.arange(len(images)), create_generator(resolve_seed(seed), "paste")
        )
        return batch.images.to(images.device), batch.masks.to(images.device)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one self-contained file for `load`. It contains pixels of the fitted frames."""
        state = {
            "format": FORMAT,
            "settings": self.settings.model_dump(),
            "bank": self.bank.state_dict(),
            "backgrounds": self.store.pixels,
            "geometry": list(map(serialize_geometry, self.geometry)),
            "sizes": self.store.sizes.tolist(),
        }
        serialization.save_state(Path(path), state)

    @classmethod
    def load(cls, path: str | PathLike[str], device: str | torch.device = "cpu") -> Synthesiser:
        state = serialization.load_state(Path(path))
        if not isinstance(state, dict) or state.get("format") not in (1, FORMAT) or "bank" not in state:
            raise StorageError(f"{path} is not a synthesiser of format 1 to {FORMAT}, as `save` writes.")
        if state["format"] == 1:
            state = migrate_format_1(state)
        return cls(
            SACuP(**state["settings"]),
            DataBank.from_state_dict(state["bank"]),
            FrameStore(state["backgrounds"], state["sizes"], torch.device(device)),
            list(map(deserialize_geometry, state["geometry"])),
        )

    def _plan_pastes(self, frame_indices: np.ndarray, rng: np.random.Generator) -> Pastes:
        """Select objects, place them by their heatmaps, and match their brightness (section 3.3)."""
        selection = self.placer.select_objects(frame_indices, self.settings.objects, rng)
        uniform_samples = rng.random((3, len(selection.slots), self.settings.tries))
        labels = self.bank.labels[selection.object_indices, None]
        cells = self.cumulative_heatmaps.searchsorted(labels + uniform_samples[0]) % HEATMAP_CELLS**2
        cell_sizes = self.store.sizes[selection.frame_indices].T[..., None] / HEATMAP_CELLS
        centres = np.floor((divmod(cells, HEATMAP_CELLS) + uniform_samples[1:]) * cell_sizes)
        candidates = create_affine(0, 1, 1, *centres)
        directions, _ = self.geometry_table.get_range_directions(
            selection.frame_indices, candidates[..., :2, 2]
        )
        # An object is never placed where its insonified side would face away from the sonar.
        source_directions = self.bank.range_directions[selection.object_indices]
        is_comparable = self.geometry_table.has_direction[selection.frame_indices] & source_directions.any(
            axis=1
        )
        is_allowed = (np.matvec(directions, source_directions) > 0) | ~is_comparable[:, None]
        pastes, ring_means = self.placer.place_objects(self.store, selection, candidates, is_allowed)
        if self.settings.adjust_brightness:
            pastes.brightness[:, 0], pastes.brightness[:, 1] = compute_brightness_change(
                self.bank.ring_means[pastes.object_indices], ring_means, self.matches_by_ratio[pastes.labels]
            )
        return pastes

    def _plan_shadows(
        self, pastes: Pastes, frame_indices: np.ndarray, corners: np.ndarray, size: Size
    ) -> _ShadowTiles | None:
        has_direction = self.geometry_table.has_direction[frame_indices[pastes.sample_indices]]
        has_shadow = has_direction & (self.shadow_parameters[pastes.labels, 0] > 0)
        if not (self.settings.shadow and has_shadow.any()):
            return None
        pastes = pastes.take(has_shadow)
        lengths, intensities, deviations = self.shadow_parameters[pastes.labels].T[..., None]
        window_centres = pastes.poses[:, :2, 2]
        centres = (window_centres + corners[pastes.sample_indices]).astype(np.float32)
        directions, divergences = self.geometry_table.get_range_directions(
            frame_indices[pastes.sample_indices], centres[:, None]
        )
        poses = create_affine(np.arctan2(directions[:, 0, 1], directions[:, 0, 0]), 1, 1, *window_centres.T)
        outlines = poses[:, :2, :2].mT @ self.bank.outlines[pastes.object_indices, :2]
        sectors = ShadowSectors.from_outlines(outlines, divergences, lengths)
        tiles, indices = cover_patches(poses, sectors.compute_boxes(), pastes.sample_indices, size)
        if not len(indices):
            return None
        # A hash of the object, its position and the tile selects the noise, independently of the batch.
        tile_keys = tiles.coefficients[0, :, 2] * 37 + tiles.coefficients[1, :, 2] * 101
        keys = tile_keys.astype(int) + (pastes.object_indices + centres.sum(axis=1).astype(int))[indices]
        sectors = ShadowSectors(*(field[indices] for field in sectors))
        return _ShadowTiles(
            tiles, sectors, 1 - intensities[indices], deviations[indices], keys % _NOISE_TILE_COUNT
        )

    def _compute_attenuation(self, plan: _ShadowTiles) -> Tensor:
        """Section 3.4: the background is multiplied by N(intensity, deviation), clipped to [0, 1]."""
        noise = self.shadow_noise.index_select(0, plan.noise_indices)
        attenuation = noise.mul_(plan.deviation).add_(plan.mean_attenuation).clamp_(0, 1)
        return attenuation.mul_(plan.sectors.compute_mask(plan.tiles.compute_coordinates()))
