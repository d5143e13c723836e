"""Grouping near-duplicate frames by content, since file order is uninformative for shuffled video."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from sacup.data.frames import Frames
from sacup.data.signatures import compute_signatures, match_signatures
from sacup.io.cache import Cache, make_cache_key
from sacup.io.serialization import State
from sacup.sonar.geometry import Fan, Geometry, Size

SAME_SCENE_CORRELATION = 0.85
"""Frames that correlate above this are linked, and a scene is a connected component of the links."""
NEAR_DUPLICATE_CORRELATION = 0.9

_VERSION = 4
_THUMBNAIL_SIDES = (60, 40)
_BLOCK_SIZE = 1024
_MAX_SCENE_FRACTION = 1 / 3
_ROBOFLOW_SUFFIX = re.compile(r"\.rf\.\w{20,}$")


@dataclass(frozen=True)
class SceneGroups:
    thumbnails: Tensor
    """float32 (N, D), normalised so that the dot product of two is their correlation."""
    groups: Tensor
    """int64 (N,): the scene of each frame, numbered in order of first appearance."""
    copy_pairs: Tensor
    """int64 (K, 2): copies that the thumbnails do not link, such as mirrored and rotated ones."""

    @classmethod
    def from_frames(cls, frames: Frames, cache: Cache) -> SceneGroups:
        """Only the images and their geometry matter, so `frames` may include unlabelled frames."""
        state = cache.get_or_build(
            make_cache_key("scenes", _VERSION, frames.digest), lambda: _build_state(frames)
        )
        # Roboflow's cropped and sheared copies do not match by content, but they keep the name.
        stems = [_ROBOFLOW_SUFFIX.sub("", name) for name in frames.names]
        _, first_indices, stem_indices = np.unique(stems, return_index=True, return_inverse=True)
        name_pairs = np.stack([first_indices[stem_indices], np.arange(len(frames))], axis=1)
        groups = _merge_groups(state["groups"], torch.from_numpy(name_pairs))
        return cls(state["thumbnails"], groups, state["copy_pairs"])

    def find_nearest(self, queries: Sequence[int], candidates: Sequence[int]) -> tuple[Tensor, Tensor]:
        """For each query, its highest correlation with another frame in `candidates`, and that frame.

        A mirrored or rotated copy has correlation 1.
        """
        query_indices = torch.tensor(list(queries))
        candidate_indices = torch.tensor(list(candidates))
        candidate_thumbnails = self.thumbnails[candidate_indices]
        maxima = [
            (self.thumbnails[block] @ candidate_thumbnails.T)
            .masked_fill_(block[:, None] == candidate_indices, -1)
            .max(dim=1)
            for block in query_indices.split(_BLOCK_SIZE)
        ]
        pairs = torch.cat([self.copy_pairs, self.copy_pairs.flip(1)])
        copy_indices = torch.full((len(self.groups),), -1)
        for frame_index, copy_index in pairs[torch.isin(pairs[:, 1], candidate_indices)].tolist():
            copy_indices[frame_index] = copy_index
        has_copy = copy_indices[query_indices] >= 0
        correlations = torch.cat([block.values for block in maxima]).masked_fill(has_copy, 1)
        nearest_indices = candidate_indices[torch.cat([block.indices for block in maxima])]
        return correlations, torch.where(has_copy, copy_indices[query_indices], nearest_indices)


def _build_state(frames: Frames) -> State:
    with ThreadPoolExecutor(1) as pool:
        signatures = pool.submit(compute_signatures, (image for image, _ in frames))
        # A scene above `_MAX_SCENE_FRACTION` usually results from the sonar's fixed-pattern noise.
        for is_detrended in (False, True):
            compute_thumbnail = partial(_compute_thumbnail, frames, is_detrended=is_detrended)
            thumbnails = torch.from_numpy(np.stack(list(map(compute_thumbnail, range(len(frames))))))
            groups = _link_thumbnails(thumbnails)
            if groups.bincount().max() <= _MAX_SCENE_FRACTION * len(frames):
                break
    copy_pairs, _ = match_signatures(signatures.result(), signatures.result(), groups)
    return {"thumbnails": thumbnails, "groups": _merge_groups(groups, copy_pairs), "copy_pairs": copy_pairs}


def _compute_thumbnail(frames: Frames, index: int, is_detrended: bool) -> np.ndarray:
    """The insonified pixels without speckle. `is_detrended` subtracts each range's and beam's mean."""
    insonified_mask, partitions = _get_thumbnail_layout(frames.geometry[index], frames.sizes[index])
    image = cv2.resize(frames[index][0], insonified_mask.shape[::-1], interpolation=cv2.INTER_AREA)
    values = image[insonified_mask].astype(np.float32)
    values -= values.mean()
    for band_indices in partitions if is_detrended else ():
        values -= (np.bincount(band_indices, values) / np.bincount(band_indices))[band_indices]
    thumbnail = np.zeros(image.size, np.float32)
    thumbnail[insonified_mask.ravel()] = values
    # Blank frames have no pattern to correlate, but they are copies of each other.
    if not values.any():
        thumbnail[:] = 1
    return thumbnail / np.linalg.norm(thumbnail)


@lru_cache(maxsize=64)
def _get_thumbnail_layout(geometry: Geometry, size: Size) -> tuple[np.ndarray, list[np.ndarray]]:
    """The mask of the insonified cells, and two partitions of those cells: by range and by beam."""
    shape = _THUMBNAIL_SIDES if size[0] > size[1] else _THUMBNAIL_SIDES[::-1]
    coverage = cv2.resize(
        geometry.get_insonified_mask(size, inset=-1).view(np.uint8) * 255,
        shape[::-1],
        interpolation=cv2.INTER_AREA,
    )
    insonified_mask = coverage >= 0.98 * coverage.max()
    row_indices, column_indices = insonified_mask.nonzero()
    bands = [row_indices, column_indices]
    if isinstance(geometry, Fan):
        cell_height, cell_width = np.divide(size, shape)
        ranges, bearings = geometry.to_polar(
            (row_indices + 0.5) * cell_height, (column_indices + 0.5) * cell_width
        )
        bands = [ranges // cell_height, np.floor(bearings / geometry.aperture * min(shape))]
    return insonified_mask, [np.unique(band, return_inverse=True)[1] for band in bands]


def _link_thumbnails(thumbnails: Tensor) -> Tensor:
    """The connected components of the similarity graph, computed in blocks to bound memory."""
    groups = torch.arange(len(thumbnails))
    for start in range(0, len(thumbnails), _BLOCK_SIZE):
        is_linked = thumbnails[start : start + _BLOCK_SIZE] @ thumbnails[start:].T > SAME_SCENE_CORRELATION
        groups = _merge_groups(groups, is_linked.nonzero() + start)
    return groups


def _merge_groups(groups: Tensor, pairs: Tensor) -> Tensor:
    """`groups`, with the groups of both frames in each of the (K, 2) `pairs` merged."""
    links = coo_array((np.ones(len(pairs), bool), groups[pairs].numpy().T), shape=(len(groups),) * 2)
    components = connected_components(links, directed=False)[1][groups.numpy()]
    return torch.from_numpy(np.unique(components, return_inverse=True)[1])
