"""The base class of the batch generators of SACuP and SACuP+."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from sacup.augmentations.copy_paste.compositor import Compositor, Pastes
from sacup.augmentations.copy_paste.databank import get_shadow_parameters
from sacup.augmentations.copy_paste.placement import ObjectPlacer
from sacup.augmentations.frame_store import FrameStore
from sacup.augmentations.windowed import WindowedGenerator
from sacup.data.frames import Frames
from sacup.errors import DatasetError
from sacup.sonar.geometry import Geometry
from sacup.sonar.viewpoint import GeometryTable

_TRIAL_SAMPLE_COUNT = 64
_MAX_TRIAL_ROUNDS = 16


class CopyPasteGenerator(WindowedGenerator):
    def __init__(self, placer: ObjectPlacer, store: FrameStore, geometry: Sequence[Geometry]) -> None:
        self.placer = placer
        self.bank = placer.bank
        self.compositor = Compositor(self.bank.objects, self.bank.seabed_labels, store.device)
        self.shadow_parameters = get_shadow_parameters(self.bank.statistics)
        self.set_base_frames(store, geometry)

    def set_base_frames(self, store: FrameStore, geometry: Sequence[Geometry]) -> None:
        WindowedGenerator.__init__(self, store)
        self.geometry = list(geometry)
        self.geometry_table = GeometryTable(geometry, store.sizes.tolist())

    def with_frames(self, frames: Frames) -> Self:
        """Objects are added to those of `frames`. The sources of added objects index the fitted frames."""
        generator = copy(self)
        generator.set_base_frames(
            FrameStore.from_frames(frames, self.device), self.bank.assign_directions(frames)
        )
        return generator

    def list_sources(self, frame_indices: np.ndarray, objects: np.ndarray) -> np.ndarray:
        return np.concatenate([frame_indices[:, None], objects[..., 3]], axis=1)

    def tabulate_objects(self, pastes: Pastes, sample_count: int, slot_count: int) -> np.ndarray:
        return pastes.tabulate(self.bank.frame_indices[pastes.object_indices], sample_count, slot_count)

    def check_placement(self, hint: str) -> None:
        """Raise `DatasetError` if no object finds a free position in `_MAX_TRIAL_ROUNDS` trial batches."""
        rng = np.random.default_rng(0)
        for _ in range(_MAX_TRIAL_ROUNDS):
            objects = self.plan_batch(
                rng.integers(self.frame_count, size=_TRIAL_SAMPLE_COUNT), rng, None
            ).objects
            if objects is not None and objects[..., 0].any():
                return
        raise DatasetError(
            f"No object found a free position in {_MAX_TRIAL_ROUNDS * _TRIAL_SAMPLE_COUNT} trial frames, so "
            "nothing can be pasted. Objects need insonified background or seabed that is neither another "
            f"object nor ignored. {hint}"
        )
