"""Depth images of 3-D models with the layout of the training frames: Sim2Real's source domain."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch

from sacup.analysis.instances import Instance, find_instances
from sacup.data.frames import Frames
from sacup.errors import DatasetError
from sacup.io import cache
from sacup.sonar.simulator.head import Sonar
from sacup.sonar.simulator.imaging import render_depth_frame
from sacup.sonar.simulator.models import hash_models, load_models
from sacup.sonar.simulator.trace import Body

_VERSION = 1
_SONAR_HEIGHT = 0.25
_MAX_PLACEMENT_ATTEMPTS = 10


@dataclass(frozen=True)
class _InstancePose:
    """The pose of a labelled object. The unit of length is its frame's extent in range."""

    label: int
    frame_index: int
    position: np.ndarray
    """The centroid, as fractions of the range extent and of the aperture."""
    angle: float
    size: float
    """The square root of the area."""


class DepthRenderer:
    """Renders scenes whose class frequencies, sizes and positions follow the labels of `frames`."""

    def __init__(self, frames: Frames, models: Mapping[str, str]) -> None:
        self.frames = frames
        labels = (frames.pixel_counts[:, 1:].sum(dim=0).nonzero()[:, 0] + 1).tolist()
        if not labels:
            raise DatasetError("The training frames have no labelled object, so there is nothing to render.")
        meshes = load_models([frames.classes[label] for label in labels], models, "augmentation.models")
        self.digest = cache.hash_values(_VERSION, frames.digest, hash_models(meshes))
        self.poses = [self._estimate_pose(instance) for instance in _drop_fragments(find_instances(frames))]
        self.object_counts = np.unique([pose.frame_index for pose in self.poses], return_counts=True)[1]
        self.bodies = {
            label: self._calibrate_scale(Body(mesh, label))
            for label, mesh in zip(labels, meshes, strict=True)
        }

    def render_scene(self, frame_index: int, generator: torch.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a random scene's uint8 (H, W) depth image and mask, in the geometry of `frame_index`."""
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
        sonar = self._create_sonar(frame_index, rng.uniform(0.9, 1.15))
        bodies = []
        footprints: list[tuple[np.ndarray, float]] = []
        for pose_index in rng.integers(len(self.poses), size=rng.choice(self.object_counts)):
            pose = self.poses[pose_index]
            for attempt in range(_MAX_PLACEMENT_ATTEMPTS):
                position = pose.position + rng.normal(0, (0.03, 0.08)) * (1 + attempt / 3)
                point = sonar.get_floor_position(*position.clip(0.03, 0.97))
                if all(math.dist(point, centre) > 0.8 * (pose.size + size) for centre, size in footprints):
                    footprints.append((point, pose.size))
                    angle = pose.angle + rng.normal(0, 0.25) + math.pi * rng.integers(2)
                    body = self.bodies[pose.label].moved(point, angle, rng.uniform(0.85, 1.15))
                    bodies.append(_limit_height(sonar, body))
                    break
        return render_depth_frame(sonar, bodies)

    def _create_sonar(self, frame_index: int, height_factor: float = 1) -> Sonar:
        geometry = self.frames.geometry[frame_index]
        sonar = Sonar(geometry, self.frames.sizes[frame_index], 1, 0, pitch=0, spread=math.pi)
        min_range, max_range = sonar.grid.ranges[[0, -1]] / len(sonar.grid.ranges)
        # A low altitude keeps the water column small, so that the seabed fills nearly the whole frame.
        height = height_factor * min(_SONAR_HEIGHT * max_range, min_range + 0.1)
        return replace(sonar, reach=max_range, height=height)

    def _estimate_pose(self, instance: Instance) -> _InstancePose:
        sonar = self._create_sonar(instance.frame)
        rows, columns = np.nonzero(instance.shape)
        positions = sonar.get_grid_fractions(rows + instance.top, columns + instance.left)
        x, y = np.linalg.eigh(np.cov(sonar.get_floor_position(*positions), bias=True))[1][:, 1]
        size = math.sqrt(instance.area) * sonar.resolution
        return _InstancePose(instance.label, instance.frame, positions.mean(axis=1), math.atan2(y, x), size)

    def _calibrate_scale(self, body: Body) -> Body:
        """Scale `body` so that, in the poses of typical instances of its class, it covers as many pixels."""
        poses = sorted((pose for pose in self.poses if pose.label == body.label), key=lambda pose: pose.size)
        typical_poses = [poses[int(quantile * len(poses))] for quantile in (0.4, 0.6, 0.8)]
        target_size = sum(pose.size for pose in typical_poses)
        body = body.moved((0, 0), scale=target_size / np.ptp(body.triangles, axis=(0, 1)).max())
        for _ in range(4):
            rendered_size = 0.0
            for pose in typical_poses:
                sonar = self._create_sonar(pose.frame_index)
                posed_body = body.moved(sonar.get_floor_position(*pose.position), pose.angle)
                _, mask = render_depth_frame(sonar, [_limit_height(sonar, posed_body)])
                rendered_size += math.sqrt(np.count_nonzero(mask)) * sonar.resolution
            body = body.moved((0, 0), scale=target_size / max(rendered_size, target_size / 3))
        return body


def _drop_fragments(instances: Iterable[Instance]) -> Iterator[Instance]:
    """Drop components under a tenth of the area of the largest of their class and frame."""
    for _, group in groupby(instances, lambda instance: (instance.frame, instance.label)):
        components = list(group)
        max_area = max(component.area for component in components)
        yield from (component for component in components if component.area >= 0.1 * max_area)


def _limit_height(sonar: Sonar, body: Body) -> Body:
    """Scale `body` vertically to at most 70% of the sonar's altitude, which keeps its shadow finite."""
    vertical_scale = min(1, 0.7 * sonar.height / body.triangles[..., 2].max())
    return replace(body, triangles=body.triangles * (1, 1, vertical_scale))
