"""Determining the factors that resample a frame to the scale of a model's training frames."""

import math
from collections.abc import Sequence

import numpy as np

from sacup.errors import DatasetError
from sacup.models.profile import FrameLayout, TrainingProfile, measure_roughness
from sacup.sonar.geometry import Fan

type Factors = tuple[float, float]
"""For the height and the width."""

IDENTITY: Factors = (1.0, 1.0)

_SCALE_TOLERANCE = 1.1
"""A smaller difference in scale costs less accuracy than resampling does."""
_SAME_SIZE_TOLERANCE = 1.25
"""Frames of a training size are rarely resized, so a small difference in their fans is a fitting error."""
_APERTURE_TOLERANCE = 1.08
_NEAR_RATIO_TOLERANCE = 0.05
_MIN_PADDING_FRACTION = 0.02


def find_scale_factors(layout: FrameLayout, profile: TrainingProfile) -> Factors | None:
    """Return the factors to the nearest training scale, or None if the scale of `layout` is unknown."""
    if layout.metres_per_pixel is not None:
        candidates = [
            _compute_axis_factors(layout.metres_per_pixel / reference.metres_per_pixel, layout, reference)
            for reference in profile.layouts
            if reference.metres_per_pixel is not None
        ]
        if candidates:
            return _select_nearest_factors(candidates, _SCALE_TOLERANCE)
    is_training_size = any(reference.size == layout.size for reference in profile.layouts)
    if isinstance(fan := layout.geometry, Fan):
        # A fan of the same shape is assumed to show the same range setting.
        matches = [
            (reference, _compute_axis_factors(reference.geometry.far / fan.far, layout, reference))
            for reference in profile.layouts
            if isinstance(reference.geometry, Fan) and _has_same_shape(fan, reference.geometry)
        ]
        # With several native scales, the frame's aspect ratio identifies the one it was resized from.
        same_aspect_factors = [
            factors for reference, factors in matches if _is_resized_from(layout, reference, factors)
        ]
        candidates = [factors for _, factors in matches]
        tolerance = _SAME_SIZE_TOLERANCE if is_training_size else _SCALE_TOLERANCE
        if candidates:
            nearest_factors = _select_nearest_factors(candidates, tolerance)
            return (
                _select_nearest_factors(same_aspect_factors, tolerance)
                if same_aspect_factors and nearest_factors != IDENTITY
                else nearest_factors
            )
    return IDENTITY if is_training_size else None


def reject_resized_frame(image: np.ndarray, profile: TrainingProfile) -> None:
    """Raise a `DatasetError` if the size or the texture of a frame of unknown scale indicates resizing."""
    height, width = image.shape
    heights, widths = zip(*(reference.size for reference in profile.layouts), strict=True)
    if min(heights) / _SCALE_TOLERANCE <= height <= max(heights) * _SCALE_TOLERANCE:
        return
    if min(widths) / _SCALE_TOLERANCE <= width <= max(widths) * _SCALE_TOLERANCE:
        return
    has_zero_padding = np.count_nonzero(image) < (1 - _MIN_PADDING_FRACTION) * image.size
    for reference in profile.layouts:
        factor = max(reference.size) / max(height, width)
        has_same_aspect_ratio = all(
            abs(reference_side / factor - actual_side) <= 1
            for reference_side, actual_side in zip(reference.size, image.shape, strict=True)
        )
        if not has_same_aspect_ratio or (isinstance(reference.geometry, Fan) and not has_zero_padding):
            continue
        # Upsampling smooths the speckle, but a downsampled frame has the same texture as a cropped one.
        if factor > 1 or _is_upsampled(image, 1 / factor, profile) is not False:
            raise DatasetError(
                f"its size, {height} x {width}, is {1 / factor:.3g} times the training frames' "
                f"{reference.size[0]} x {reference.size[1]}, and no geometry gives its scale. Set "
                f"scale={factor:.3g} if it was resized, or scale=1 if it has the training frames' scale."
            )
        return
    if height > max(heights) and width > max(widths) and _is_upsampled(image, 2, profile):
        raise DatasetError(
            "its speckle is much coarser than the training frames', as after upsampling, and no geometry "
            "gives its scale. Set scale to the factor that restores their scale, such as scale=0.5, or "
            "scale=1 to predict it as it is."
        )


def _is_upsampled(image: np.ndarray, factor: float, profile: TrainingProfile) -> bool | None:
    """Return whether the texture matches training frames upsampled by `factor`; None if unmeasurable."""
    roughness = measure_roughness(image)
    if roughness is None or not {"roughness", "doubled_roughness"} <= profile.statistics.keys():
        return None
    native_roughness = profile.statistics["roughness"].median
    upsampled_roughness = np.interp(
        math.log2(factor), [0, 1], [native_roughness, profile.statistics["doubled_roughness"].median]
    )
    return bool(roughness < (native_roughness + upsampled_roughness) / 2)


def _has_same_shape(fan: Fan, reference: Fan) -> bool:
    return (
        abs(math.log(fan.aperture / reference.aperture)) < math.log(_APERTURE_TOLERANCE)
        and abs(fan.near / fan.far - reference.near / reference.far) < _NEAR_RATIO_TOLERANCE
    )


def _is_resized_from(layout: FrameLayout, reference: FrameLayout, factors: Factors) -> bool:
    return bool(np.allclose(np.multiply(layout.size, factors), reference.size, rtol=0.03))


def _compute_axis_factors(row_factor: float, layout: FrameLayout, reference: FrameLayout) -> Factors:
    """Return `row_factor` and the column factor that matches the pixel aspect ratio of `reference`."""
    aspect_ratio, reference_aspect_ratio = (
        geometry.pixel_aspect if isinstance(geometry, Fan) else 1
        for geometry in (layout.geometry, reference.geometry)
    )
    return row_factor, row_factor * aspect_ratio / reference_aspect_ratio


def _select_nearest_factors(candidates: Sequence[Factors], tolerance: float) -> Factors:
    """Return the factors nearest to 1, or `IDENTITY` if they are within `tolerance` of it."""
    log_factors = np.log(candidates)
    distances = np.abs(log_factors).max(axis=1)
    if distances.min() <= math.log(tolerance):
        return IDENTITY
    # The fits of one sonar setting vary slightly, so their median is more accurate than the nearest.
    is_same_setting = np.abs(log_factors - log_factors[distances.argmin()]).max(axis=1) < 0.02
    row_factor, column_factor = np.exp(np.median(log_factors[is_same_setting], axis=0)).tolist()
    return row_factor, column_factor
