"""Base class and field types of validated configuration. Default values are defined in `conf/` only."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(ge=0, le=1)]
Factor = Annotated[float, Field(ge=1, le=4)]
"""The maximum factor by which a value is multiplied or divided."""


def _validate_count_range(bounds: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= bounds[0] <= bounds[1]:
        raise ValueError("must be [minimum, maximum] with 0 <= minimum <= maximum")
    return bounds


ORDERED = AfterValidator(_validate_count_range)


class BaseConfig(BaseModel):
    """A frozen, validated config. An invalid value raises a `ValidationError` that lists the valid ones."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def load_defaults(option: str) -> dict[str, Any]:
    """Load the values of one config file, such as `augmentation/sacup`, for callers without Hydra."""
    values = yaml.safe_load((files("sacup.conf") / f"{option}.yaml").read_text(encoding="utf-8"))
    return {name: value for name, value in values.items() if name not in ("_target_", "defaults")}


def merge_overrides(defaults: Any, overrides: Any) -> Any:
    """Merge `overrides` into `defaults` recursively. A value that is not a mapping replaces the default."""
    if isinstance(defaults, dict) and isinstance(overrides, Mapping):
        merged = {name: merge_overrides(defaults.get(name), value) for name, value in overrides.items()}
        return defaults | merged
    return overrides
