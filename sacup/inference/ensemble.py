"""Loading one or more finished runs as an ensemble."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sacup.errors import ConfigError, StorageError
from sacup.io.atomic import RESULT_FILE
from sacup.models.profile import TrainingProfile
from sacup.models.segmenter import MODEL_FILE, Segmenter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ensemble:
    """Segmenters whose class probabilities can be averaged."""

    model_paths: tuple[Path, ...]
    segmenters: tuple[Segmenter, ...]

    @classmethod
    def load(cls, paths: Sequence[Path]) -> Ensemble:
        """Each path is a run directory, a model file or a directory of runs."""
        unique_paths = {file.resolve(): file for path in paths for file in _find_model_files(path)}
        model_paths = tuple(unique_paths.values())
        ensemble = cls(model_paths, tuple(map(Segmenter.load, model_paths)))
        for path, segmenter in zip(model_paths, ensemble.segmenters, strict=True):
            error_prefix = f"{model_paths[0]} and {path} cannot be averaged"
            if segmenter.classes != ensemble.classes:
                raise ConfigError(
                    f"{error_prefix}: their classes are [{', '.join(ensemble.classes)}] and "
                    f"[{', '.join(segmenter.classes)}]. Specify runs that were trained on the same classes."
                )
            if segmenter.white_level != ensemble.white_level:
                raise ConfigError(
                    f"{error_prefix}: their white levels are {ensemble.white_level} and "
                    f"{segmenter.white_level}. Specify runs that were trained on the same data."
                )
        if len(model_paths) == 1:
            log.info(f"Using {model_paths[0]}")
        else:
            log.info("\n  ".join([f"Averaging {len(model_paths)} runs:", *map(str, model_paths)]))
        return ensemble

    @property
    def classes(self) -> tuple[str, ...]:
        return self.segmenters[0].classes

    @property
    def white_level(self) -> int:
        return self.segmenters[0].white_level

    @property
    def names(self) -> list[str]:
        return [path.resolve().parent.name for path in self.model_paths]

    @cached_property
    def profile(self) -> TrainingProfile | None:
        """The members' profiles merged, or None if no member has one."""
        profiles = [segmenter.profile for segmenter in self.segmenters if segmenter.profile is not None]
        return TrainingProfile.merge(profiles) if profiles else None


def read_image_hashes(model_path: Path) -> dict[str, set[str]] | None:
    """Return the hashes of a run's `train` and `val` images, or None if no result file lists them."""
    path = model_path.with_name(RESULT_FILE)
    if not path.exists():
        return None
    try:
        hashes = json.loads(path.read_bytes()).get("image_hashes")
        return None if hashes is None else {subset: set(values) for subset, values in hashes.items()}
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise StorageError(f"{path} is damaged, or was not written by `sacup train`. Remove it.") from error


def _find_model_files(path: Path) -> list[Path]:
    if path.suffix == ".pt" and path.is_file():
        return [path]
    if (path / MODEL_FILE).is_file():
        return [path / MODEL_FILE]
    model_paths = sorted(path.glob(f"*/{MODEL_FILE}"))
    if not model_paths:
        cause = f"contains no finished run (no {MODEL_FILE})" if path.exists() else "does not exist"
        raise ConfigError(f"run={path} {cause}. Specify the run directory that `sacup train` printed.")
    for config_path in sorted(path.glob("*/config.yaml")):
        if config_path.with_name(MODEL_FILE) not in model_paths:
            log.warning(f"Skipping {config_path.parent}, which has not finished.")
    return model_paths
