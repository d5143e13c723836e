"""Scoring how well each mask component is aligned with the image.

The appearance of an aligned label depends on the sonar and the class: some cover a bright echo, others a
shadow. A classifier therefore learns it from the data, by separating real labels from displaced negatives.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from sacup.analysis.instances import crop_with_padding
from sacup.data.frames import IGNORE, Frames
from sacup.progress import track_progress
from sacup.seeds import derive_seed

_TARGET_SIDE = 16
"""Frames are downsampled until the median label is this many pixels wide, which also reduces speckle."""
_RING_WIDTH = 3
_SEARCH_RADIUS = 14
_MIN_AREA = 6
_MIN_COMPONENT_COUNT = 8
_NEGATIVE_COUNT = 2000
_RIDGE_PENALTY = 1.0
_ITERATION_COUNT = 2
_RING_KERNEL = np.ones((2 * _RING_WIDTH + 1,) * 2, np.uint8)
_SOBEL_ORDERS = ((0, 1), (1, 0))


@dataclass(frozen=True)
class MaskComponent:
    frame: int
    label: int
    top: int
    left: int
    pixels: np.ndarray
    """float32 (h, w): 1 on the component, with a border of `_RING_WIDTH` zeros."""

    def crop_array(self, array: np.ndarray, margin: int = 0) -> np.ndarray:
        return crop_with_padding(array, self.top, self.left, self.pixels.shape, margin)


@dataclass(frozen=True)
class AlignmentScore:
    label: int
    log_odds: float
    """The log odds that the component is misaligned, from its appearance alone."""


def score_alignment(frames: Frames) -> list[list[AlignmentScore]]:
    """For each frame, one score per mask component. With too few components, all lists are empty."""
    scores: list[list[AlignmentScore]] = [[] for _ in range(len(frames))]
    areas = frames.pixel_counts.numpy()[:, 1:]
    if not areas.any():
        return scores
    downsample_factor = max(1, math.sqrt(np.median(areas[areas > 0])) / _TARGET_SIDE)
    components_by_frame = [
        list(_find_components(frames, index, downsample_factor)) for index in range(len(frames))
    ]
    components = [component for frame_components in components_by_frame for component in frame_components]
    if len(components) < _MIN_COMPONENT_COUNT:
        return scores
    negatives_per_component = min(math.ceil(_NEGATIVE_COUNT / len(components)), 8)
    samples = []
    features = []
    targets = []
    for index, frame_components in enumerate(track_progress(components_by_frame, "Checking labels")):
        extractor = _FeatureExtractor(frames, index, downsample_factor)
        rng = np.random.default_rng(derive_seed(0, "decoys", frames.hashes[index]))
        negatives = [
            _sample_negative(component, components, rng)
            for component in frame_components * negatives_per_component
        ]
        for is_negative, candidates in (
            (False, frame_components),
            (True, filter(extractor.is_misaligned, negatives)),
        ):
            for component in candidates:
                if (component_features := extractor.extract_features(component)) is not None:
                    samples.append(component)
                    features.append(component_features)
                    targets.append(is_negative)
    if min(sum(targets), len(targets) - sum(targets)) < _MIN_COMPONENT_COUNT:
        return scores
    labels = np.array([component.label for component in samples])
    log_odds = _predict_log_odds(np.array(features), labels, np.array(targets))
    for component, is_negative, sample_log_odds in zip(samples, targets, log_odds.tolist(), strict=True):
        if not is_negative:
            scores[component.frame].append(AlignmentScore(component.label, sample_log_odds))
    return scores


def _downsample_array(array: np.ndarray, factor: float, interpolation: int) -> np.ndarray:
    size = [max(1, round(side / factor)) for side in array.shape[::-1]]
    return cv2.resize(array, size, interpolation=interpolation)


def _find_components(frames: Frames, index: int, factor: float) -> Iterator[MaskComponent]:
    mask = _downsample_array(frames[index][1], factor, cv2.INTER_NEAREST_EXACT)
    for label in (np.flatnonzero(frames.pixel_counts[index, 1:].numpy()) + 1).tolist():
        _, component_ids, boxes, _ = cv2.connectedComponentsWithStats((mask == label).view(np.uint8))
        for component_id, (left, top, width, height, area) in enumerate(boxes[1:].tolist(), start=1):
            if area >= _MIN_AREA:
                pixels = component_ids[top : top + height, left : left + width] == component_id
                padded_pixels = np.pad(pixels, _RING_WIDTH).astype(np.float32)
                yield MaskComponent(index, label, top - _RING_WIDTH, left - _RING_WIDTH, padded_pixels)


def _sample_negative(
    component: MaskComponent, components: list[MaskComponent], rng: np.random.Generator
) -> MaskComponent:
    """A random member of `components`, or `component` translated by about one label width."""
    if rng.random() < 0.5:
        return components[rng.integers(len(components))]
    distance = _TARGET_SIDE * rng.uniform(0.5, 2)
    angle = rng.uniform(0, math.tau)
    top = component.top + round(distance * math.cos(angle))
    left = component.left + round(distance * math.sin(angle))
    return replace(component, top=top, left=left)


class _FeatureExtractor:
    """The contrast and gradient maps of one downsampled frame."""

    def __init__(self, frames: Frames, index: int, factor: float) -> None:
        image, mask = frames[index]
        self.mask = _downsample_array(mask, factor, cv2.INTER_NEAREST_EXACT)
        insonified_mask = _downsample_array(
            frames.get_insonified_mask(index, inset=factor).view(np.uint8), factor, cv2.INTER_NEAREST_EXACT
        )
        self.valid_mask = (insonified_mask * (self.mask != IGNORE)).astype(np.float32)
        valid_count = max(self.valid_mask.sum(), 1)
        # The square root stabilises the variance of speckle. Normalised convolution over the valid pixels
        # keeps the fan's boundary from appearing as an echo.
        amplitude = np.sqrt(_downsample_array(image, factor, cv2.INTER_AREA), dtype=np.float32)
        amplitude *= self.valid_mask
        fine_mean, coarse_mean = (
            cv2.blur(amplitude, (side, side)) / cv2.blur(self.valid_mask, (side, side)).clip(min=1e-3)
            for side in (2 * _RING_WIDTH - 3, 2 * _SEARCH_RADIUS + 1)
        )
        self.contrast = (fine_mean - coarse_mean) * self.valid_mask
        self.contrast /= math.sqrt(np.square(self.contrast).sum() / valid_count) + 1e-3
        gradients = [cv2.Sobel(fine_mean, -1, *order) * self.valid_mask for order in _SOBEL_ORDERS]
        magnitudes = cv2.magnitude(*gradients)
        self.planes = cv2.merge([self.valid_mask, magnitudes, *gradients])
        self.mean_magnitude = float(magnitudes.sum()) / valid_count + 1e-3

    def is_misaligned(self, negative: MaskComponent) -> bool:
        """False if `negative` coincides with a real label of its class."""
        overlap = ((negative.crop_array(self.mask) == negative.label) * negative.pixels).sum()
        return bool(overlap < 0.7 * negative.pixels.sum())

    def extract_features(self, component: MaskComponent) -> list[float] | None:
        """The appearance features of `component`, or None if too little of it is insonified."""
        pixels = component.pixels
        valid_mask, magnitudes, *gradients = component.crop_array(self.planes).transpose(2, 0, 1).copy()
        dilated_pixels = cv2.dilate(pixels, _RING_KERNEL)
        object_mask = (pixels * valid_mask).astype(np.uint8)
        ring_mask = ((dilated_pixels - pixels) * valid_mask).astype(np.uint8)
        area = cv2.countNonZero(pixels)
        if (
            cv2.countNonZero(object_mask) < max(_MIN_AREA, 0.3 * area)
            or cv2.countNonZero(ring_mask) < _MIN_AREA
        ):
            return None
        search_area = component.crop_array(self.contrast, _SEARCH_RADIUS)
        contrast = search_area[_SEARCH_RADIUS:-_SEARCH_RADIUS, _SEARCH_RADIUS:-_SEARCH_RADIUS]
        object_mean, object_std = (value.item() for value in cv2.meanStdDev(contrast, mask=object_mask))
        ring_mean, ring_std = (value.item() for value in cv2.meanStdDev(contrast, mask=ring_mask))
        # The image gradient normal to the outline, of either sign.
        normals = [cv2.Sobel(pixels, -1, *order) * valid_mask for order in _SOBEL_ORDERS]
        edge_strength = cv2.norm(normals[0] * gradients[0] + normals[1] * gradients[1], cv2.NORM_L1) + 1e-3
        outline = cv2.magnitude(*normals)
        # The template response at the labelled position, relative to the responses at nearby offsets.
        template = pixels - dilated_pixels * (area / cv2.countNonZero(dilated_pixels))
        responses = cv2.matchTemplate(search_area, template, cv2.TM_CCORR)
        centre_slice = slice(_SEARCH_RADIUS - 1, _SEARCH_RADIUS + 2)
        min_response, max_response, _, _ = cv2.minMaxLoc(responses)
        min_central_response, max_central_response, _, _ = cv2.minMaxLoc(
            responses[centre_slice, centre_slice]
        )
        return [
            math.asinh(object_mean - ring_mean),
            (object_mean - ring_mean) / (object_std + ring_std + 0.1),
            math.asinh(cv2.minMaxLoc(contrast, object_mask)[1]),
            math.log((object_std + 0.1) / (ring_std + 0.1)),
            math.log(cv2.mean(magnitudes, object_mask)[0] / self.mean_magnitude + 0.1),
            math.log(edge_strength / (cv2.norm(outline, cv2.NORM_L1) * self.mean_magnitude + 1e-3) + 0.1),
            edge_strength / (float(np.vdot(outline, magnitudes)) + 1e-3),
            (max_central_response - min_response) / (max_response - min_response + 1e-3),
            (max_response - min_central_response) / (max_response - min_response + 1e-3),
        ]


def _predict_log_odds(features: np.ndarray, labels: np.ndarray, is_negative: np.ndarray) -> np.ndarray:
    """Logistic regression over all classes, followed by a residual regression for each class."""
    standardized = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)
    inputs = np.column_stack([standardized, np.ones(len(standardized))])
    log_odds = np.full(len(inputs), -np.inf)
    for _ in range(_ITERATION_COUNT):
        # Real labels that the previous iteration classified as misaligned get zero weight.
        is_inlier = is_negative | (log_odds < 0)
        weights = is_inlier * np.where(is_negative, (is_inlier & ~is_negative).sum() / is_negative.sum(), 1)
        log_odds = _fit_logistic_regression(inputs, is_negative, weights, np.zeros(len(inputs)))
        for label in np.unique(labels):
            is_in_class = labels == label
            log_odds[is_in_class] = _fit_logistic_regression(
                inputs[is_in_class], is_negative[is_in_class], weights[is_in_class], log_odds[is_in_class]
            )
    return log_odds


def _fit_logistic_regression(
    inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """The fitted log odds `offsets + inputs @ coefficients`, with a ridge penalty on the coefficients."""

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = offsets + inputs @ coefficients
        loss = weights @ (np.logaddexp(0, log_odds) - targets * log_odds)
        gradient = inputs.T @ (weights * (expit(log_odds) - targets))
        return (
            loss + _RIDGE_PENALTY * coefficients @ coefficients / 2,
            gradient + _RIDGE_PENALTY * coefficients,
        )

    return offsets + inputs @ minimize(compute_loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
