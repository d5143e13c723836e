"""3-D models: a built-in shape or a mesh file, with an optional size, as in `box:0.2x0.1x0.1`."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import trimesh
import xxhash

from sacup.errors import ConfigError
from sacup.sonar.simulator.shapes import SHAPES

MAX_TRIANGLES = 200_000

_SIZE_PATTERN = re.compile(r"(.+):(\d*\.?\d+)x(\d*\.?\d+)x(\d*\.?\d+)")


def load_model(model: str) -> np.ndarray:
    """(T, 3, 3) triangles in metres, centred above the origin and resting on the floor."""
    size_match = _SIZE_PATTERN.fullmatch(model)
    source = size_match[1] if size_match else model
    triangles = _build_shape(source) if source in SHAPES else _read_mesh(Path(source).expanduser())
    lower_bounds = triangles.min(axis=(0, 1))
    upper_bounds = triangles.max(axis=(0, 1))
    triangles = triangles - np.append((lower_bounds + upper_bounds)[:2] / 2, lower_bounds[2])
    if size_match:
        triangles = (
            triangles
            * np.array(size_match.groups()[1:], float)
            / (upper_bounds - lower_bounds).clip(min=1e-9)
        )
    if not (np.isfinite(triangles).all() and np.ptp(triangles, axis=(0, 1)).min() > 0):
        raise ConfigError(
            f"The model {model} is flat or has non-finite vertices. All three extents must be positive."
        )
    return triangles


def load_models(classes: Sequence[str], models: Mapping[str, str], setting: str) -> list[np.ndarray]:
    """The model of each class. `setting` is the config key of `models`, for error messages."""
    if missing_names := [name for name in classes if name not in models]:
        raise ConfigError(
            f"There is no 3-D model for: {', '.join(missing_names)}. Give each a mesh file or a shape, as in "
            f"+{setting}.{missing_names[0]}=model.stl or +{setting}.{missing_names[0]}=box:0.4x0.2x0.1. "
            f"The shapes are: {', '.join(SHAPES)}."
        )
    return [load_model(models[name]) for name in classes]


def hash_models(models: Sequence[np.ndarray]) -> list[str]:
    """Hash the triangles. Rounding removes platform-dependent low bits."""
    return [xxhash.xxh3_128_hexdigest(np.rint(model * 1e6).astype(np.int64).tobytes()) for model in models]


@cache
def _build_shape(name: str) -> np.ndarray:
    return np.array(SHAPES[name]().triangles)


def _read_mesh(path: Path) -> np.ndarray:
    if not path.is_file():
        raise ConfigError(
            f"{path} is neither a mesh file nor a shape. The shapes are: {', '.join(SHAPES)}. "
            "A size in metres may follow either, as in box:0.4x0.2x0.1."
        )
    read_error = ConfigError(f"Cannot read triangles from {path}. Save it as STL, OBJ, PLY or GLB.")
    try:
        triangles = np.array(trimesh.load_mesh(path, process=False, skip_materials=True).triangles)
    except Exception as error:  # trimesh's parsers raise unrelated exception types.
        raise read_error from error
    if not len(triangles):
        raise read_error
    if len(triangles) > MAX_TRIANGLES:
        raise ConfigError(
            f"{path} has {len(triangles):,} triangles. Simplify it to {MAX_TRIANGLES:,} or fewer."
        )
    # Only glTF defines an up axis, which is y.
    return triangles[..., [0, 2, 1]] * (1, -1, 1) if path.suffix.lower() in (".glb", ".gltf") else triangles
