"""Compact frame signatures that identify recompressed, resized, mirrored and rotated copies.

A signature holds the sign of the frame's band-pass response on two grids. The sign is invariant to gain and
gamma, and weights every cell equally, so that the outline that all frames of a sonar share has little weight.
The Cartesian grid covers the frame, and matches under resizing, mirroring and 90-degree rotations. The polar
grid covers a disc about the frame's centre, and matches under mirroring and rotation by any angle.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_COPY_CORRELATION = 0.8
"""Consecutive frames of a stationary sonar rarely correlate above this, and recompressed copies do."""
_TRANSFORMED_COPY_CORRELATION = 0.5
_MIN_TRANSFORM_GAIN = 0.25
"""A lower correlation identifies a copy if mirroring or rotation raises it by at least this much."""

_GRID_SIDE = 48
_RING_COUNT = 14
_ANGLE_COUNT = 96
_CELL_COUNT = _GRID_SIDE**2 + _RING_COUNT * _ANGLE_COUNT
SIGNATURE_BYTES = _CELL_COUNT // 4

_MIN_WORKING_SIDE = 80
_DISC_RADIUS = 24
_MIN_RESPONSE = 0.05
_HARMONIC_COUNT = 20
_CANDIDATE_COUNT = 3
_MIN_CANDIDATE_CORRELATION = 0.3
_BLOCK_SIZE = 512

_ANGLES = np.linspace(0, 2 * np.pi, _ANGLE_COUNT, endpoint=False)
_RADII = np.linspace(0.2, 0.88, _RING_COUNT)[:, None]
_POLAR_POINTS = np.stack([_RADII * np.cos(_ANGLES), _RADII * np.sin(_ANGLES)], axis=2).astype(np.float32)


def compute_signature(image: np.ndarray) -> np.ndarray:
    """The uint8 (`SIGNATURE_BYTES`,) signature of a uint8 (H, W) `image`."""
    working_image: np.ndarray = image.astype(np.float32)
    while min(working_image.shape) >= 2 * _MIN_WORKING_SIDE:
        working_image = cv2.resize(working_image, [side // 2 for side in working_image.shape[::-1]])
    grid = cv2.resize(working_image, (_GRID_SIDE, _GRID_SIDE), interpolation=cv2.INTER_AREA)
    cartesian = cv2.GaussianBlur(grid, (3, 3), 0.6) - cv2.blur(grid, (3, 3))
    polar = _sample_disc(working_image)
    responses = np.concatenate([cartesian.ravel(), polar.ravel()])
    return np.packbits([responses > _MIN_RESPONSE, responses < -_MIN_RESPONSE])


def compute_signatures(images: Iterable[np.ndarray]) -> Tensor:
    """The uint8 (N, `SIGNATURE_BYTES`) signatures of uint8 (H, W) `images` of any sizes."""
    signatures = np.array([compute_signature(image) for image in images], np.uint8)
    return torch.from_numpy(signatures.reshape(-1, SIGNATURE_BYTES))


def find_copies(queries: Tensor, references: Tensor) -> Tensor:
    """For each signature in `queries`, the index of its best copy in `references`, or -1 if it has none."""
    best_indices = torch.full((len(queries),), -1)
    pairs, correlations = match_signatures(queries, references)
    for query_index, reference_index in pairs[correlations.argsort(stable=True)].tolist():
        best_indices[query_index] = reference_index
    return best_indices


def match_signatures(
    queries: Tensor, references: Tensor, groups: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The (K, 2) pairs of query and reference indices that are copies, and their (K,) correlations.

    Invariant descriptors select a few candidates per query, which are then aligned and compared exactly.
    With `groups` (N,), both arguments must be the same signatures, and pairs within a group are skipped.
    """
    pairs = [torch.empty(0, 2, dtype=torch.long)]
    correlations = [torch.empty(0)]
    if not len(queries) or not len(references):
        return pairs[0], correlations[0]
    query_descriptors = _compute_descriptors(queries)
    reference_descriptors = query_descriptors if references is queries else _compute_descriptors(references)
    for grid_index, align in enumerate((_align_cartesian, _align_polar)):
        for candidates in _select_candidates(
            query_descriptors[grid_index], reference_descriptors[grid_index], groups
        ):
            query_grids = _unpack_grids(queries[candidates[:, 0]])[grid_index]
            reference_grids = _unpack_grids(references[candidates[:, 1]])[grid_index]
            norms = (query_grids.flatten(1).norm(dim=1) * reference_grids.flatten(1).norm(dim=1)).clamp(min=1)
            aligned_correlations = align(query_grids, reference_grids) / norms
            gains = aligned_correlations - (query_grids * reference_grids).sum(dim=(1, 2)) / norms
            # The polar grid is too coarse to distinguish an untransformed copy from the next video frame.
            is_copy = (aligned_correlations > _TRANSFORMED_COPY_CORRELATION) & (gains > _MIN_TRANSFORM_GAIN)
            if align is _align_cartesian:
                is_copy |= aligned_correlations > _COPY_CORRELATION
            pairs.append(candidates[is_copy])
            correlations.append(aligned_correlations[is_copy])
    return torch.cat(pairs), torch.cat(correlations)


def _sample_disc(image: np.ndarray) -> np.ndarray:
    """The band-pass response on the polar grid.

    The disc is the largest one about the centre inside the convex hull of the content. Rotation preserves
    that disc whether it crops the corners or expands the canvas.
    """
    centre = ((image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2)
    corners = sorted(image[[0, 0, -1, -1], [0, -1, 0, -1]])
    contrast = np.abs(image - corners[1])
    content_mask = (contrast > 0.15 * cv2.mean(contrast, (contrast > 1).view(np.uint8))[0]).view(np.uint8)
    contours, _ = cv2.findContours(content_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    radius = (
        cv2.pointPolygonTest(cv2.convexHull(np.concatenate(contours)), centre, True) + 0.5 if contours else 0
    )
    if radius < 0.12 * min(image.shape):
        radius = min(image.shape) / 2
    sigma = 0.7 * radius / _DISC_RADIUS
    response = cv2.GaussianBlur(image, (0, 0), sigma) - cv2.GaussianBlur(image, (0, 0), 1.8 * sigma)
    points = _POLAR_POINTS * np.float32(radius) + np.float32(centre)
    samples = cv2.remap(response, points, None, cv2.INTER_LINEAR)
    # Rings about the centre, as in scanning sonars, are common to all frames.
    return samples - samples.mean(axis=1, keepdims=True)


def _unpack_grids(signatures: Tensor) -> tuple[Tensor, Tensor]:
    """The Cartesian (N, side, side) and polar (N, rings, angles) grids, with values -1, 0 and 1."""
    bits = np.unpackbits(signatures.numpy(), axis=1).view(np.int8)
    signs = torch.from_numpy(bits[:, :_CELL_COUNT] - bits[:, _CELL_COUNT:]).float()
    cartesian, polar = signs.split([_GRID_SIDE**2, _RING_COUNT * _ANGLE_COUNT], dim=1)
    return cartesian.view(-1, _GRID_SIDE, _GRID_SIDE), polar.view(-1, _RING_COUNT, _ANGLE_COUNT)


def _compute_descriptors(signatures: Tensor) -> tuple[Tensor, Tensor]:
    """For each grid, unit vectors that are invariant to the transforms under which that grid matches."""
    half_side = _GRID_SIDE // 2
    row_indices, column_indices = torch.triu_indices(half_side, half_side)
    cartesian_descriptors = []
    polar_descriptors = []
    for block in signatures.split(_BLOCK_SIZE):
        cartesian, polar = _unpack_grids(block)
        symmetric = cartesian[:, :half_side] + cartesian[:, half_side:].flip(1)
        symmetric = symmetric[:, :, :half_side] + symmetric[:, :, half_side:].flip(2)
        cartesian_descriptors.append((symmetric + symmetric.mT)[:, row_indices, column_indices])
        magnitudes = torch.fft.rfft(polar)[..., 1 : _HARMONIC_COUNT + 1].abs()
        # The smooth envelope of the spectrum is the same in all frames.
        envelope = functional.avg_pool1d(magnitudes, 5, 1, 2, count_include_pad=False)
        polar_descriptors.append((magnitudes - envelope).flatten(1))
    return functional.normalize(torch.cat(cartesian_descriptors)), functional.normalize(
        torch.cat(polar_descriptors)
    )


def _select_candidates(queries: Tensor, references: Tensor, groups: Tensor | None) -> Iterator[Tensor]:
    """Blocks of (K, 2) index pairs: the references whose descriptors are nearest to each query's."""
    for start in range(0, len(queries), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        similarities = queries[block] @ references.T
        if groups is not None:
            similarities.masked_fill_(groups[block, None] == groups, -1)
        top_similarities, reference_indices = similarities.topk(min(_CANDIDATE_COUNT, len(references)), dim=1)
        query_indices, ranks = (top_similarities > _MIN_CANDIDATE_CORRELATION).nonzero().T
        if len(query_indices):
            yield torch.stack([query_indices + start, reference_indices[query_indices, ranks]], dim=1)


def _align_cartesian(query_grids: Tensor, reference_grids: Tensor) -> Tensor:
    """The maximum dot product of each pair of grids over the eight symmetries of a square."""
    products = [
        torch.linalg.vecdot(query_grids.flatten(1), grid.flip(axes).flatten(1))
        for grid in (reference_grids, reference_grids.mT.contiguous())
        for axes in ((), (1,), (2,), (1, 2))
    ]
    return torch.stack(products).amax(dim=0)


def _align_polar(query_grids: Tensor, reference_grids: Tensor) -> Tensor:
    """The maximum dot product of each pair of grids over rotation and mirroring."""
    query_spectrum = torch.fft.rfft(query_grids)
    reference_spectrum = torch.fft.rfft(reference_grids)
    spectra = torch.stack(
        [
            (query_spectrum * spectrum).sum(dim=1)
            for spectrum in (reference_spectrum.conj(), reference_spectrum)
        ]
    )
    # Zero padding interpolates between the sampled angles.
    products = 4 * torch.fft.irfft(spectra, 4 * _ANGLE_COUNT)
    return products.amax(dim=(0, 2))
