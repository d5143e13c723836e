"""Matching the bit depth and brightness of frames to a model's training frames."""

import math
from collections.abc import Iterable

import numpy as np

from sacup.data.readers.images import compute_peak, infer_white_level
from sacup.inference.ensemble import Ensemble
from sacup.models.profile import TrainingProfile

_STANDARD_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
_MAX_ATTENUATION = 2.5
_MAX_AMPLIFICATION = 6
_MAX_PLAUSIBLE_MEDIAN = 160
"""Sonar frames are mostly dark. A higher median indicates saturation or an inverted grey scale."""


def select_white_level(samples: Iterable[np.ndarray], ensemble: Ensemble) -> float:
    """Return the white level for frames of more than 8 bits, from `samples` of their stored values.

    The candidates are the run's white level, and its equivalent at each bit depth that fits the values.
    The candidate that scales the samples' mean closest to the training mean is selected.
    """
    statistics = [(compute_peak(values), values[values > 0].mean()) for values in samples if values.any()]
    if not statistics:
        return ensemble.white_level
    peaks, means = zip(*statistics, strict=True)
    min_white_level = infer_white_level(max(peaks))
    full_scale_levels = [
        min_white_level,
        *(level for level in _STANDARD_WHITE_LEVELS if level > min_white_level),
    ]
    headroom = ensemble.white_level / infer_white_level(ensemble.white_level)
    target_white_level = 255 * float(np.median(means)) / max(ensemble.segmenters[0].mean, 1)
    run_full_scale = infer_white_level(ensemble.white_level)
    # A depth within two bits of the run's is more likely a darker or brighter scene than another format.
    candidates = [
        headroom * full_scale
        for full_scale in full_scale_levels
        if not run_full_scale / 3 < full_scale < run_full_scale * 3
    ]
    return min(
        [ensemble.white_level, *candidates], key=lambda level: abs(math.log(level / target_white_level))
    )


def find_gain_mismatch(median_level: float, bright_level: float, profile: TrainingProfile) -> float | None:
    """Return the gain that matches a frame far darker or brighter than all training frames, else None."""
    if "median_level" not in profile.statistics:
        return None
    medians = profile.statistics["median_level"]
    bright_levels = profile.statistics["bright_level"]
    if max(median_level / medians.minimum, bright_level / bright_levels.minimum) < 1 / _MAX_ATTENUATION:
        return bright_levels.median / bright_level
    if median_level > min(
        _MAX_AMPLIFICATION * medians.maximum, max(_MAX_PLAUSIBLE_MEDIAN, 1.5 * medians.maximum)
    ):
        return medians.median / median_level
    return None
