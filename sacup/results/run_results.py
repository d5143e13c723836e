"""Discovery and parsing of the result files of training runs."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, FiniteFloat, ValidationError, field_validator

from sacup.errors import StorageError
from sacup.io.atomic import RESULT_FILE
from sacup.results.settings import VERSION_KEY, normalize_settings
from sacup.results.settings import flatten_config as flatten_config
from sacup.results.settings import select_result_settings as select_result_settings

FORMAT = 1

_CONFIG_FILE = "config.yaml"
_TOOL_DIRECTORIES = (".hydra", "wandb")
"""Hydra and W&B write their own `config.yaml` below these."""


class Scores(BaseModel):
    miou: FiniteFloat
    mean_accuracy: FiniteFloat
    iou: dict[str, FiniteFloat | None]


class ObjectScores(BaseModel):
    precision: FiniteFloat | None = None
    recall: FiniteFloat | None = None
    f1: FiniteFloat | None = None


class WorstPrediction(BaseModel):
    frame: str
    miou: FiniteFloat
    picture: str
    """The image's path, relative to the run directory."""


class TestScores(Scores):
    conditions: dict[str, Scores] = {}
    worst: list[WorstPrediction] = []
    objects: dict[str, ObjectScores | None] = {}
    false_alarms_per_frame: FiniteFloat | None = None


class ValidationScores(BaseModel):
    miou: FiniteFloat | None = None


class SplitRecord(BaseModel):
    train: list[str]
    val: list[str]
    test: list[str]
    twins: int | None = None
    """The number of test frames with a near-duplicate in training."""
    fold_count: int | None = None


class HistoryEntry(BaseModel):
    step: int
    loss: float | None = None
    val_miou: float | None = None


class RunResult(BaseModel):
    """The fields of a `result.json` that reports read, except the test scores."""

    classes: list[str]
    data_digest: str
    algorithm_version: int = 1
    split: SplitRecord
    val: ValidationScores | None = None
    history: list[HistoryEntry] = []
    seconds: dict[str, FiniteFloat] = {}
    hardware: dict[str, Any] = {}
    commit: str | None = None
    config: dict[str, Any]

    @field_validator("config")
    @classmethod
    def _validate_config(cls, config: dict[str, Any]) -> dict[str, Any]:
        if not _is_training_config(config):
            raise ValueError("it names no fold, seed or augmentation")
        return config


class ScoredResult(RunResult):
    test: TestScores
    nearest_mask: Scores | None = None


@dataclass(frozen=True)
class Job:
    """A run that was started."""

    directory: Path
    config: dict[str, Any]

    @property
    def fold(self) -> int:
        return self.config["fold"]

    @property
    def seed(self) -> int:
        return self.config["seed"]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that determine the result, except the fold, the seed and the data's content."""
        return normalize_settings(self.config)


@dataclass(frozen=True)
class FinishedRun[Result: RunResult](Job):
    result: Result

    @cached_property
    def settings(self) -> dict[str, Any]:
        return normalize_settings(self.config) | {VERSION_KEY: self.result.algorithm_version}


type ScoredRun = FinishedRun[ScoredResult]


@dataclass
class RunIndex:
    finished: list[ScoredRun] = field(default_factory=list)
    unscored: list[FinishedRun[RunResult]] = field(default_factory=list)
    """Finished runs without test frames, such as those of `split=all`."""
    unfinished: list[Job] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """A message for each result file that is skipped."""
    evaluation_count: int = 0


def find_runs(*roots: Path) -> RunIndex:
    """Index the runs below `roots`. Raises a `StorageError` if none has finished."""
    for root in roots:
        if not root.is_dir():
            raise StorageError(
                f"runs={root} is not a directory. Set runs to the output_dir of `sacup train`."
            )
    index = RunIndex()
    for directory in sorted(set(_find_run_directories(roots))):
        if os.path.lexists(directory / RESULT_FILE):
            _add_result(index, directory / RESULT_FILE)
        elif config := _read_training_config(directory / _CONFIG_FILE):
            index.unfinished.append(Job(directory, config))
    if not index.finished and not index.unscored:
        message_lines = [
            f"There is no finished training run under {', '.join(map(str, roots))}.",
            *index.warnings,
        ]
        if index.unfinished:
            message_lines.append(
                f"Unfinished runs: {len(index.unfinished)}. Repeat their command to resume them."
            )
        if index.evaluation_count:
            message_lines.append("Results of `sacup evaluate` are not compared.")
        raise StorageError("\n".join(message_lines))
    return index


def _find_run_directories(roots: Sequence[Path]) -> Iterator[Path]:
    for root in roots:
        # Symbolic links directly under a root are followed, since users collect runs by linking to them.
        for start_directory in (root, *(path for path in root.iterdir() if path.is_symlink())):
            for directory, subdirectories, file_names in start_directory.resolve().walk():
                subdirectories[:] = [
                    name for name in subdirectories if not _is_tool_directory(directory, name)
                ]
                if RESULT_FILE in file_names or _CONFIG_FILE in file_names:
                    yield directory


def _is_tool_directory(parent: Path, name: str) -> bool:
    return name in _TOOL_DIRECTORIES and not any((parent / name).glob(f"*/{RESULT_FILE}"))


def _add_result(index: RunIndex, path: Path) -> None:
    hint = "Delete it and repeat the run."
    try:
        content = json.loads(path.read_bytes())
        format_version = content.get("format") if isinstance(content, dict) else None
        if not isinstance(format_version, int):
            index.warnings.append(f"{path} is skipped: it has no format number, so sacup did not write it.")
        elif format_version > FORMAT:
            index.warnings.append(
                f"{path} is skipped: its format, {format_version}, is newer than {FORMAT}. Upgrade sacup."
            )
        elif "evaluated" in content:
            index.evaluation_count += 1
        elif content.get("test") is None and not (result := RunResult.model_validate(content)).split.test:
            index.unscored.append(FinishedRun(path.parent, result.config, result))
        else:
            scored_result = ScoredResult.model_validate(content)
            index.finished.append(FinishedRun(path.parent, scored_result.config, scored_result))
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        index.warnings.append(f"{path} is damaged and skipped ({key}: {first_error['msg']}). {hint}")
    except ValueError:
        index.warnings.append(f"{path} is damaged and skipped (it is not valid JSON). {hint}")
    except OSError as error:
        index.warnings.append(f"{path} cannot be read and is skipped: {error.strerror}.")


def _read_training_config(path: Path) -> dict[str, Any] | None:
    """Return None for a `config.yaml` that `sacup train` did not write."""
    try:
        config = yaml.safe_load(path.read_bytes())
    except OSError, yaml.YAMLError:
        return None
    return config if _is_training_config(config) and "recipe" in config else None


def _is_training_config(config: Any) -> bool:
    return (
        isinstance(config, dict)
        and all(isinstance(config.get(key), int) for key in ("fold", "seed"))
        and isinstance(config.get("augmentation"), dict)
        and isinstance(config["augmentation"].get("name"), str)
    )
