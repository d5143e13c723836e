"""Built-in shapes, in any units: `load_model` scales them to metres. Length is along x, and z is up."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from trimesh import Trimesh, creation
from trimesh.transformations import rotation_matrix
from trimesh.util import concatenate

_SECTION_COUNT = 12
_X, _Y, _Z = np.eye(3)


def _join_meshes(meshes: Sequence[Trimesh]) -> Trimesh:
    return cast(Trimesh, concatenate(meshes))


def _rotate_mesh(mesh: Trimesh, degrees: float, axis: np.ndarray) -> Trimesh:
    return mesh.copy().apply_transform(rotation_matrix(math.radians(degrees), axis))


def _revolve_profile(profile: Sequence[tuple[float, float]], sections: int = _SECTION_COUNT) -> Trimesh:
    """A solid of revolution from (radius, height) points."""
    return creation.revolve([(0, profile[0][1]), *profile, (0, profile[-1][1])], sections=sections)


def _build_pipe(path: Sequence[Sequence[float]] | np.ndarray, radius: float) -> Trimesh:
    points = np.asarray(path, float)
    segments = np.stack([points[:-1], points[1:]], axis=1)
    return _join_meshes([creation.cylinder(radius, segment=segment, sections=6) for segment in segments])


def _build_upright_flask() -> Trimesh:
    return _revolve_profile([(1, 0), (1, 4), (0.8, 4.7), (0.38, 5.6), (0.35, 7)])


def _build_flask() -> Trimesh:
    return _rotate_mesh(_build_upright_flask(), 90, _Y)


def _build_upright_tube() -> Trimesh:
    return _revolve_profile([(0.85, 0), (1, 1.5), (0.95, 4), (0.6, 5), (0.5, 5.05), (0.5, 6)])


def _build_cylinder() -> Trimesh:
    return _rotate_mesh(_revolve_profile([(1, 0), (1, 1)]), 90, _Y)


def _build_wheel() -> Trimesh:
    return _revolve_profile(
        [(0.85, 0), (1, 0.25), (1, 0.75), (0.88, 1), (0.65, 1), (0.52, 0.75), (0.5, 0.3)], 20
    )


def _build_links() -> Trimesh:
    ring = creation.torus(1, 0.3, major_sections=8, minor_sections=4).apply_scale((1.6, 1, 1))
    return _join_meshes(
        [
            _rotate_mesh(ring, 45 + 90 * index, _X).apply_translation(
                (2.5 * index, 1.5 * math.sin(index / 1.6), 0)
            )
            for index in range(10)
        ]
    )


def _build_crook() -> Trimesh:
    bend = [(math.cos(angle), math.sin(angle), 0) for angle in np.radians(np.linspace(60, 290, 8))]
    eye = creation.torus(0.45, 0.22, major_sections=8, minor_sections=4).apply_translation((3.2, 0, 0))
    return _join_meshes([_build_pipe([*bend, (1.4, -0.1, 0), (2.8, 0, 0)], 0.3), eye])


def _build_rotor() -> Trimesh:
    blade = creation.icosphere(1).apply_scale((1, 0.6, 0.06)).apply_translation((1.15, 0, 0))
    hub = _revolve_profile([(0.35, -0.4), (0.35, 0.3), (0.15, 0.55)])
    return _join_meshes(
        [hub, *(_rotate_mesh(_rotate_mesh(blade, 30, _X), 120 * index, _Z) for index in range(3))]
    )


def _build_cross() -> Trimesh:
    arm = _build_pipe([(0, 0, 0.5), (0.9, 0, 0.5), (1, 0, 0)], 0.06)
    return _join_meshes(
        [
            _revolve_profile([(0.22, 0.2), (0.22, 0.8)]),
            *(_rotate_mesh(arm, 45 + 90 * index, _Z) for index in range(4)),
        ]
    )


SHAPES: dict[str, Callable[[], Trimesh]] = {
    "box": creation.box,
    "cylinder": _build_cylinder,
    "flask": _build_flask,
    "upright_flask": _build_upright_flask,
    "upright_tube": _build_upright_tube,
    "wheel": _build_wheel,
    "links": _build_links,
    "crook": _build_crook,
    "rotor": _build_rotor,
    "cross": _build_cross,
}
