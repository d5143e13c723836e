"""Fitting a frame's fan to its pixels, and verifying the fit."""

import math
from functools import lru_cache

import cv2
import numpy as np

from sacup.sonar.fan_proposals import propose_fans
from sacup.sonar.footprints import Footprint, find_footprints
from sacup.sonar.geometry import SAFE_INSET, Fan, Geometry, ParallelBeams, Size

_PROBE_COUNT = 48
_MIN_VISIBLE_PROBES = 6
_MIN_INNER_OCCUPANCY = 0.6
_MAX_OUTER_OCCUPANCY = 0.25
_MIN_EDGE_STEP = 0.35
_MIN_CONTAINED_FRACTION = 0.7
_MIN_FILLED_FRACTION = 0.4
_MIN_FILLED_FRACTION_WITHOUT_ARC = 0.7
_SUFFICIENT_IOU = 0.9
_EXACT_IOU = 0.98
_MIN_RELATIVE_AGREEMENT = 0.75
_MIN_REFERENCE_AGREEMENT = 0.6
_MAX_REFERENCE_COUNT = 8
_MIN_ARC_AGREEMENT = 0.85
_MIN_FLEXIBLE_IOU = 0.96
_MIN_WIDE_APERTURE = math.radians(140)
_MAX_CONVEX_APERTURE = math.radians(170)


def fit_geometry(image: np.ndarray) -> Geometry:
    """The verified fan of a uint8 (H, W) `image`, or `ParallelBeams()` if no fan agrees with its pixels."""
    return GeometryFitter().fit(image)


class GeometryFitter:
    """Fits a sequence of frames, reusing an earlier fan wherever its boundary matches the pixels closely.

    Reuse is over ten times faster than fitting, and gives the frames of one sonar setting equal fans.
    """

    def __init__(self) -> None:
        self._references: dict[Size, list[tuple[Fan, np.ndarray]]] = {}
        """For each frame size, the latest fans with their edge agreement on the frames they came from."""

    def fit(self, image: np.ndarray) -> Geometry:
        """As `fit_geometry`. The result may differ by a pixel or two with the frames that came before."""
        size = (image.shape[0], image.shape[1])
        image = np.ascontiguousarray(image)
        references = self._references.get(size, [])
        for fan, agreement in references:
            if (_measure_edge_agreement(fan, image) >= _MIN_RELATIVE_AGREEMENT * agreement).all():
                return fan
        best_fan = None
        best_iou = 0.0
        for footprint in find_footprints(image):
            result = _fit_footprint(footprint)
            if result and result[1] > best_iou:
                best_fan, best_iou = result
            if best_iou > _SUFFICIENT_IOU:
                break
        if best_fan is None:
            return ParallelBeams()
        agreement = _measure_edge_agreement(best_fan, image)
        if _may_be_echo(best_fan, best_iou, agreement):
            return ParallelBeams()
        # Indistinct edges would also match frames that have another fan, or none.
        if np.count_nonzero(agreement > _MIN_REFERENCE_AGREEMENT) >= min(2, len(agreement)):
            self._references[size] = [(best_fan, agreement), *references[: _MAX_REFERENCE_COUNT - 1]]
        return best_fan


def _fit_footprint(footprint: Footprint) -> tuple[Fan, float] | None:
    """The verified proposal with the highest IoU, and that IoU."""
    results = []
    for polygon in footprint.extract_polygons():
        for fan in propose_fans(polygon[:, 0, ::-1].astype(float), footprint.size):
            if iou := _verify_fan(fan, footprint):
                # A convex hull hides the notch of a wider sector, so the contour must be tried too.
                if iou > _EXACT_IOU and fan.aperture < _MAX_CONVEX_APERTURE:
                    return fan, iou
                results.append((fan, iou))
    return max(results, key=lambda result: result[1], default=None)


def _may_be_echo(fan: Fan, iou: float, agreement: np.ndarray) -> bool:
    """Whether `fan` may outline a bright region of a polar or side-scan frame that is otherwise black.

    A fan that is stretched, or near a half disc, approximates many convex regions, so it needs a close fit
    or distinct edges. One that is both approximates nearly all of them.
    """
    is_stretched = fan.pixel_aspect != 1
    is_wide = fan.aperture > _MIN_WIDE_APERTURE
    if is_stretched and is_wide and fan.aperture < math.tau - _MIN_WIDE_APERTURE:
        return iou < _MIN_FLEXIBLE_IOU
    has_distinct_edges = agreement[0] >= _MIN_ARC_AGREEMENT or agreement[:3].min() >= _MIN_REFERENCE_AGREEMENT
    return (is_stretched or is_wide) and iou < _SUFFICIENT_IOU and not has_distinct_edges


def _measure_edge_agreement(fan: Fan, image: np.ndarray) -> np.ndarray:
    """For each edge of `fan`, the fraction of it where `image` steps from data to a uniform surround."""
    distance = max(SAFE_INSET + 0.5, max(image.shape) / 250)
    agreements = []
    for probes in _get_edge_probes(fan, image.shape, (-distance, distance, 1.6 * distance)):
        inner, outer, further_outer = image.take(probes).astype(int)
        is_step = np.abs(inner - outer) > 4 * np.abs(outer - further_outer)
        agreements.append(np.count_nonzero(is_step) / max(len(is_step), 1))
    return np.array(agreements)


def _verify_fan(fan: Fan, footprint: Footprint) -> float:
    """The IoU of `fan` and `footprint`, or 0 if the pixels contradict the fan.

    Each side must have data just inside it and surround just outside it. The far arc may be clipped by the
    frame or lack echoes, unless the fit depends on it.
    """
    size = footprint.size
    distance = max(2.5, max(size) / 150)
    is_supported = []
    edge_response = 0.0
    for probes in _get_edge_probes(fan, size, (-3 * distance, -distance, distance))[:3]:
        if probes.shape[1] < _MIN_VISIBLE_PROBES:
            is_supported.append(False)
            continue
        *inner_occupancies, outer_occupancy = footprint.mask.take(probes).mean(axis=1)
        if outer_occupancy > _MAX_OUTER_OCCUPANCY:
            return 0
        # The boundary of a dark fan is ragged, so data slightly further inside counts too.
        is_supported.append(max(inner_occupancies) > _MIN_INNER_OCCUPANCY)
        _, inner_responses, outer_responses = footprint.response.take(probes)
        edge_response = max(edge_response, float(np.median(inner_responses) - outer_responses.mean()))
    has_arc, *has_sides = is_supported
    is_wide = fan.aperture > _MAX_CONVEX_APERTURE
    requires_arc = is_wide or fan.pixel_aspect != 1 or not footprint.is_surround_flat
    # The sides of a half disc may coincide with the frame's border.
    is_half_disc = is_wide and fan.aperture < math.tau - _MAX_CONVEX_APERTURE
    if (requires_arc and not has_arc) or not (is_half_disc or all(has_sides)):
        return 0
    # An echo on a black background fades out, whereas a fan ends in a step.
    if edge_response < _MIN_EDGE_STEP * cv2.mean(footprint.response, footprint.mask.view(np.uint8))[0]:
        return 0
    fan_mask = fan.get_insonified_mask(size)
    fan_area = np.count_nonzero(fan_mask)
    footprint_area = np.count_nonzero(footprint.mask)
    intersection = np.count_nonzero(fan_mask & footprint.mask)
    min_filled_fraction = _MIN_FILLED_FRACTION if has_arc else _MIN_FILLED_FRACTION_WITHOUT_ARC
    if intersection < max(_MIN_CONTAINED_FRACTION * footprint_area, min_filled_fraction * fan_area):
        return 0
    return float(intersection / (fan_area + footprint_area - intersection))


@lru_cache(maxsize=256)
def _get_edge_probes(fan: Fan, size: tuple[int, ...], distances: tuple[float, ...]) -> list[np.ndarray]:
    """For the far arc, each side and the near end: the (len(distances), K) flat indices of probe pixels.

    `distances` are measured outwards from the edge, in pixels. A full circle has only the far arc.
    """
    offsets = np.array(distances)[:, None] * max(1, fan.pixel_aspect)
    fractions = np.linspace(0.05, 0.95, _PROBE_COUNT)
    edges = [fan.to_pixels(fan.far + offsets, (fractions - 0.5) * fan.aperture)]
    if not fan.is_full_circle:
        ranges = np.interp(fractions, (0, 1), (max(fan.near, 0.2 * fan.far), fan.far))
        bearings = np.minimum(fan.aperture / 2 + offsets / ranges, math.pi)
        edges += [fan.to_pixels(ranges, sign * bearings) for sign in (-1, 1)]
        if fan.near:
            edges.append(fan.to_pixels(fan.near - 2 * offsets, (fractions - 0.5) * fan.aperture / 2))
    probes = []
    for edge in edges:
        rows, columns = np.rint(edge).astype(int)
        is_visible = ((rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])).all(axis=0)
        probes.append((rows * size[1] + columns)[:, is_visible])
    return probes
