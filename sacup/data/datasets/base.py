"""The `Dataset` record, and the base class of every `data` config."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from sacup.config import BaseConfig
from sacup.data.datasets.unlabeled import UnlabeledImage, hash_image, load_unlabeled_frames
from sacup.data.frames import ClassRule, Frames
from sacup.data.readers.discovery import Subset
from sacup.data.readers.exclusions import match_exclusions
from sacup.data.recordings.tile_overlap import TileExtent
from sacup.errors import ConfigError, DatasetError
from sacup.io.cache import Cache
from sacup.sonar.geometry import Direction, Fan, Geometry, ParallelBeams

# Hydra parses a directory or class called 2024 as a number, and does not expand ~.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
UserPath = Annotated[Path, BeforeValidator(lambda value: Path(str(value)).expanduser())]


@dataclass(frozen=True)
class SuppliedFrames:
    """Pre-generated synthetic frames supplied with the data."""

    frames: Frames
    sources: tuple[tuple[str, ...], ...]
    """The names of each frame's real source frames, where a provenance file lists them."""
    fitted: tuple[str, ...] = ()
    """The names of the real frames on which the generating method was fitted."""


@dataclass(frozen=True)
class Dataset:
    frames: Frames
    """Sorted by name."""
    subsets: tuple[Subset, ...]
    """Each frame's subset in the predefined split, or "" where it has none."""
    supplied: SuppliedFrames | None = None
    white_level: int = 255
    """The stored value that became 255: above 255 for 16-bit frames."""
    notes: tuple[str, ...] = ()
    """How the files were interpreted, and the data's attribution. Commands print these."""
    unlabeled: Frames | None = None
    """Frames without ground truth. Their masks are all `IGNORE`, and their names differ from `frames`'."""
    unlabeled_subsets: tuple[Subset, ...] = ()
    """Each unlabelled frame's subset in the predefined split, or "" where it has none."""
    generated: bool = False
    """Whether the labels in `frames` were written by sacup. They must never be validated or tested on."""
    prelabeled: bool = False
    """Whether those labels are unsaved pre-labels, which must not be trained on either."""
    tile_extents: Mapping[str, TileExtent] = field(default_factory=dict)
    """By name, for the frames in `frames` and `unlabeled` that are side-scan tiles of a recording."""

    def compute_image_hashes(self) -> list[str]:
        """Hash each frame's pixels, independently of its name and labels."""
        return [hash_image(image) for image, _ in self.frames]

    def require_ground_truth(self, purpose: str) -> None:
        """Raise a `DatasetError` if sacup wrote the labels. `purpose` completes "cannot be used to"."""
        if self.prelabeled:
            raise DatasetError(
                f"All {len(self.frames)} labels are a model's pre-labels, which cannot be used to {purpose}. "
                "Review them in the labelling tool, and save or export them."
            )
        if self.generated:
            raise DatasetError(
                f"All {len(self.frames)} frames were written by `sacup generate`, and cannot be used to "
                f"{purpose}. Set data.root to real frames, and data.synthetic to these."
            )


class FanConfig(BaseConfig):
    """A configured fan: lengths in pixels, and angles in degrees clockwise from straight up."""

    apex: tuple[float, float]
    aperture: float = Field(gt=0, le=360)
    far: float = Field(gt=0)
    heading: float = 0
    near: float = Field(default=0, ge=0)
    pixel_aspect: float = Field(default=1, gt=0)

    def create_fan(self) -> Fan:
        heading = math.radians(self.heading)
        return Fan(self.apex, heading, math.radians(self.aperture), self.near, self.far, self.pixel_aspect)


GeometrySetting = Literal["auto", "parallel"] | Direction | FanConfig


class DatasetConfig(BaseConfig):
    name: str
    geometry: GeometrySetting
    rules: dict[str, ClassRule]
    exclude: Path | list[str | int] | None
    """Frame names to exclude, or a text file with one on each line."""
    metres_per_pixel: float | None = Field(gt=0)
    """The scale of the frames for which no recording states one."""
    unlabeled: list[UserPath] | UserPath | None
    max_unlabeled: int = Field(ge=0)

    @abstractmethod
    def read(self, cache: Cache) -> Dataset:
        """Read the data as it is stored."""

    def load(self, cache: Cache) -> Dataset:
        """Read the data, and apply the configured exclusions, geometry and class rules."""
        dataset = self._read_included(cache)
        frames = dataset.frames
        if unknown_classes := sorted(set(self.rules) - set(frames.classes)):
            raise ConfigError(
                f"data.rules names {', '.join(unknown_classes)}, but the classes are: "
                f"{', '.join(frames.classes)}."
            )
        unlabeled = self._apply_frame_settings(dataset.unlabeled) if dataset.unlabeled else None
        return replace(dataset, frames=self._apply_frame_settings(frames), unlabeled=unlabeled)

    def _apply_frame_settings(self, frames: Frames) -> Frames:
        if self.geometry != "auto":
            frames = replace(frames, geometry=(resolve_geometry(self.geometry),) * len(frames))
        scales = tuple(scale or self.metres_per_pixel for scale in frames.metres_per_pixel)
        return replace(frames, metres_per_pixel=scales, rules=self.rules)

    def _read_included(self, cache: Cache) -> Dataset:
        """Read the data without the frames in `data.exclude`, and with those in `data.unlabeled`."""
        dataset = self.read(cache)
        if exclusions := self._read_exclusions():
            names = dataset.frames.names
            aliases = {index: [name] for index, name in enumerate(names)}
            excluded_indices = match_exclusions(exclusions, aliases, names)
            indices = [index for index in range(len(names)) if index not in excluded_indices]
            dataset = replace(
                dataset,
                frames=dataset.frames.take(indices),
                subsets=tuple(dataset.subsets[index] for index in indices),
                notes=(*dataset.notes, f"Excluded {len(excluded_indices)} frames."),
            )
        return self._attach_unlabeled(dataset, cache)

    def _attach_unlabeled(
        self, dataset: Dataset, cache: Cache, images: Sequence[UnlabeledImage] = (), color_map: str = "auto"
    ) -> Dataset:
        """Add `images` and the frames in `data.unlabeled` to `dataset`."""
        paths = [self.unlabeled] if isinstance(self.unlabeled, Path) else self.unlabeled or []
        if not self.max_unlabeled or not (images or paths):
            return dataset
        frames, subsets, tile_extents, notes = load_unlabeled_frames(
            images, paths, dataset.frames, dataset.white_level, color_map, self.max_unlabeled, cache
        )
        return replace(
            dataset,
            unlabeled=frames,
            unlabeled_subsets=subsets,
            tile_extents={**dataset.tile_extents, **tile_extents},
            notes=(*dataset.notes, *notes),
        )

    def _read_exclusions(self) -> list[str]:
        if not isinstance(self.exclude, Path):
            return sorted({str(entry) for entry in self.exclude or []})
        try:
            lines = self.exclude.expanduser().read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(
                f"Cannot read data.exclude={self.exclude}. Use a UTF-8 text file with a frame on each line, "
                "or names in brackets: 'data.exclude=[a,b]'."
            ) from error
        return sorted({line.strip() for line in lines if line.strip() and not line.startswith("#")})


def resolve_geometry(setting: GeometrySetting) -> Geometry:
    """Convert a `data.geometry` value other than `auto` to a geometry."""
    if isinstance(setting, FanConfig):
        return setting.create_fan()
    return ParallelBeams() if setting == "auto" or setting == "parallel" else ParallelBeams(setting)
