"""A data set from the simulator: short clips of objects on a floor, in four recording conditions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from sacup.data.datasets.base import Dataset, DatasetConfig, Subset, resolve_geometry
from sacup.data.frames import MAX_CLASSES, ClassRule, Frames
from sacup.errors import ConfigError
from sacup.io.cache import Cache, make_cache_key
from sacup.seeds import derive_seed
from sacup.sonar.geometry import Fan, Geometry, Size
from sacup.sonar.simulator.head import Sonar
from sacup.sonar.simulator.imaging import Look, sonar_frame
from sacup.sonar.simulator.models import hash_models, load_models
from sacup.sonar.simulator.trace import Body

# A reservoir and a pool, each at high and low sensitivity.
CONDITIONS = {
    "RHS": Look(gain=1.0, noise=0.045, patchiness=3.2),
    "RLS": Look(gain=-3.0, noise=0.065, patchiness=3.2),
    "PHS": Look(gain=-0.5, noise=0.05, patchiness=2.4),
    "PLS": Look(gain=-4.0, noise=0.07, patchiness=2.4),
}

_VERSION = 2
_MAX_RANGE_METRES = 2.2
# Four consecutive scenes share a subset, so even a small data set has every condition in every subset.
_SUBSETS: tuple[Subset, ...] = ("train", "test", "val", "train", "train")

SideLength = Annotated[int, Field(ge=32, le=4096)]


class SimulatedDataset(DatasetConfig):
    frames: int = Field(ge=1, le=100_000)
    size: tuple[SideLength, SideLength]
    seed: int
    classes: list[str] = Field(min_length=1, max_length=MAX_CLASSES - 1)
    models: dict[str, str]

    @field_validator("classes")
    @classmethod
    def _validate_classes(cls, classes: list[str]) -> list[str]:
        if len({"background", *classes}) <= len(classes):
            raise ValueError("must list each class once, without background")
        return classes

    def read(self, cache: Cache) -> Dataset:
        models = load_models(self.classes, self.models, "data.models")
        geometry = (
            _build_default_fan(self.size) if self.geometry == "auto" else resolve_geometry(self.geometry)
        )
        settings = (self.frames, self.size, self.seed, self.classes, repr(geometry), hash_models(models))
        state = cache.get_or_build(
            make_cache_key("simulated", _VERSION, *settings),
            lambda: self._render_frames(models, geometry).state_dict(),
        )
        subsets = tuple(
            _SUBSETS[self._get_scene_index(index) // len(CONDITIONS) % len(_SUBSETS)]
            for index in range(self.frames)
        )
        note = f"Simulated {self.frames} frames. Scores on them say nothing about real sonar."
        return Dataset(Frames.from_state_dict(state), subsets, notes=(note,))

    def load(self, cache: Cache) -> Dataset:
        """Boundary classes are regions unless `rules` sets `paste`."""
        dataset = super().load(cache)
        models = load_models(self.classes, self.models, "data.models")
        rules = dict(self.rules)
        for name, model in zip(self.classes, models, strict=True):
            if _get_body_width(Body(model, 0)) >= _MAX_RANGE_METRES:
                rule = rules.get(name, ClassRule())
                rules[name] = rule.model_copy(update={"paste": bool(rule.paste)})
        return replace(dataset, frames=replace(dataset.frames, rules=rules))

    def _get_scene_index(self, index: int) -> int:
        return index // min(3, max(1, self.frames // 15))

    def _get_condition(self, index: int) -> str:
        return list(CONDITIONS)[self._get_scene_index(index) % len(CONDITIONS)]

    def _render_frames(self, models: Sequence[np.ndarray], geometry: Geometry) -> Frames:
        bodies = [Body(model, label) for label, model in enumerate(models, start=1)]
        for name, body in zip(self.classes, bodies, strict=True):
            if _get_body_width(body) > 5 * _MAX_RANGE_METRES:
                raise ConfigError(
                    f"The model of {name} is {_get_body_width(body):.0f} m long, and the maximum range is "
                    f"{_MAX_RANGE_METRES} m. Add a size in metres, "
                    f"as in data.models.{name}=model.stl:0.3x0.1x0.1."
                )

        def render_frame(index: int) -> tuple[np.ndarray, np.ndarray]:
            scene_index = self._get_scene_index(index)
            layout_rng = np.random.default_rng(derive_seed(self.seed, "scene", scene_index))
            height, pitch, spread = layout_rng.uniform((0.5, 0.3, 0.34), (0.62, 0.52, 0.5)).tolist()
            sonar = Sonar(geometry, self.size, _MAX_RANGE_METRES, height, pitch, spread)
            scene_bodies = _arrange_bodies(sonar, bodies, scene_index, layout_rng)
            look = replace(
                CONDITIONS[self._get_condition(index)],
                floor_seed=derive_seed(self.seed, "floor", scene_index),
            )
            ping_rng = np.random.default_rng(derive_seed(self.seed, "ping", index))
            offset = ping_rng.normal(0, 0.004, 2)
            angle = ping_rng.normal(0, 0.002)
            return sonar_frame(sonar, [body.moved(offset, angle) for body in scene_bodies], look, ping_rng)

        indices = range(self.frames)
        return Frames.from_reader(
            names=[f"sim-{index:05d}" for index in indices],
            sizes=[self.size] * self.frames,
            read=render_frame,
            classes=["background", *self.classes],
            conditions=[self._get_condition(index) for index in indices],
        )


def _build_default_fan(size: Size) -> Fan:
    """An upright fan that fills the frame: narrow in a tall frame, wide in a wide one."""
    height, width = size[0] - 3, size[1] - 3
    far_radius = height * float(np.interp(width / height, (0.7, 1.5), (1.36, 1.0)))
    half_aperture = min(math.asin(min(width / 2 / far_radius, 1)), math.radians(75))
    return Fan(
        (far_radius + 1, (size[1] - 1) / 2),
        0,
        2 * half_aperture,
        (far_radius - height) / math.cos(half_aperture),
        far_radius,
    )


def _get_body_width(body: Body) -> float:
    return float(np.ptp(body.triangles[..., :2], axis=(0, 1)).max())


def _arrange_bodies(
    sonar: Sonar, bodies: Sequence[Body], scene_index: int, rng: np.random.Generator
) -> list[Body]:
    """Position two or three non-overlapping objects. Models longer than the maximum range are boundaries."""
    objects = [body for body in bodies if _get_body_width(body) < _MAX_RANGE_METRES]
    boundaries = [body for body in bodies if _get_body_width(body) >= _MAX_RANGE_METRES]
    scene_bodies = []
    footprints: list[tuple[np.ndarray, float]] = []
    if boundaries and (scene_index % 3 < 2 or not objects):
        position = sonar.get_floor_position(rng.uniform(0.9, 0.97), 0.5)
        scene_bodies.append(
            boundaries[scene_index // 3 % len(boundaries)].moved(position, rng.uniform(-0.3, 0.3))
        )
    # Classes are chosen round-robin, so that a few scenes contain all of them.
    for object_index in range(rng.integers(2, 4) if objects else 0):
        body = objects[(2 * scene_index + object_index) % len(objects)]
        for _ in range(20):
            position = sonar.get_floor_position(rng.uniform(0.25, 0.72), rng.uniform(0.15, 0.85))
            if all(
                math.dist(position, centre) > 0.55 * (_get_body_width(body) + width)
                for centre, width in footprints
            ):
                footprints.append((position, _get_body_width(body)))
                posed_body = body.moved(position, rng.uniform(0, math.tau), rng.uniform(0.9, 1.1))
                scene_bodies.append(replace(posed_body, reflectivity=rng.uniform(3, 6)))
                break
    return scene_bodies
