"""Measuring the length and the intensity of each class's shadow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sacup.analysis.instances import Instance, get_background_mask, trace_outline
from sacup.data.frames import Frames
from sacup.sonar.geometry import SAFE_INSET

# Beam offsets in units of the object's half-width: through its centre, and outside it on either side.
_CENTRE_BEAMS = np.linspace(-0.6, 0.6, 12)
_REFERENCE_BEAMS = np.concatenate([np.linspace(1.3, 2.1, 6), -np.linspace(1.3, 2.1, 6)])
_ITERATION_COUNT = 2


@dataclass(frozen=True)
class ShadowStatistics:
    """One row of SACuP's Table 1, with its evidence. The fields are keys of stored files."""

    length: int
    """Pixels from the object's far side."""
    intensity: float
    """The mean grey level in the shadow divided by that of the reference beams."""
    deviation: float
    """The standard deviation of the grey levels within a shadow."""
    darker: float
    """The fraction of the class's objects that are darker behind than beside."""
    profile: list[float]
    """The mean intensity ratio at each pixel of range behind the object."""


def compute_range_profiles(frames: Frames, instances: Sequence[Instance]) -> np.ndarray:
    """(M, 3, ranges) behind each object: the mean, the mean square, and the mean of the reference beams.

    Values are NaN where there is no background, and in frames whose direction is unknown.
    """
    range_count = round(0.6 * float(np.median(np.min(frames.sizes, axis=1))))
    profiles = np.full((len(instances), 3, range_count), np.nan, np.float32)
    for frame_index, entries in groupby(enumerate(instances), lambda entry: entry[1].frame):
        if not frames.geometry[frame_index].has_direction:
            continue
        image = frames[frame_index][0]
        valid_mask = get_background_mask(frames, frame_index, SAFE_INSET)
        ray_coefficients = np.array(
            frames.geometry[frame_index].get_ray_coefficients(frames.sizes[frame_index])
        )
        for index, instance in entries:
            row_indices, column_indices = _get_beam_pixels(instance, ray_coefficients, range_count)
            is_in_frame = (
                (row_indices >= 0)
                & (row_indices < image.shape[0])
                & (column_indices >= 0)
                & (column_indices < image.shape[1])
            )
            flat_indices = (row_indices * image.shape[1] + column_indices) * is_in_frame
            is_valid = valid_mask.take(flat_indices) & is_in_frame
            samples = (image.take(flat_indices) * is_valid).astype(np.float32).reshape(2, -1, range_count)
            counts = is_valid.reshape(samples.shape).sum(axis=1)
            sums = samples.sum(axis=1)
            totals = np.stack([sums[0], np.square(samples[0]).sum(axis=0), sums[1]])
            np.divide(totals, counts[[0, 0, 1]], out=profiles[index], where=counts.all(axis=0))
    return profiles


def measure_shadow(profiles: np.ndarray) -> ShadowStatistics | None:
    """Average one class's profiles, end the shadow at the steepest rise, and repeat on the dark profiles."""
    profiles = profiles[~np.isnan(profiles).all(axis=(1, 2))]
    if not len(profiles):
        return None
    selected_profiles = profiles
    for _ in range(_ITERATION_COUNT):
        # At long range most beams are outside the fan, and the few that remain would dominate.
        counts = (~np.isnan(selected_profiles[:, 0])).sum(axis=0)
        range_indices = np.flatnonzero(counts >= 0.3 * counts.max())
        ratios = _compute_mean(selected_profiles[:, 0], 0) / _compute_mean(selected_profiles[:, 2], 0).clip(
            min=1
        )
        profile = np.interp(np.arange(range_indices[-1] + 1), range_indices, ratios[range_indices])
        start, length = _find_shadow_interval(
            profile, counts[: len(profile)], max(1.5, profiles.shape[2] / 48)
        )
        means, mean_squares, reference_means = _compute_mean(profiles[:, :, start:length], 2).T
        is_darker = means < reference_means
        if not is_darker.any():
            return None
        selected_profiles = profiles[is_darker]
    return ShadowStatistics(
        length=length,
        intensity=float(means[is_darker].sum() / reference_means[is_darker].sum()),
        deviation=float(np.sqrt((mean_squares - means**2)[is_darker].clip(min=0).mean())),
        darker=float(is_darker.sum() / np.isfinite(means).sum()),
        profile=profile.round(4).tolist(),
    )


def _get_beam_pixels(instance: Instance, ray_coefficients: np.ndarray, range_count: int) -> list[np.ndarray]:
    """The (beams, range_count) rows and columns along each beam, from the object's far side outwards."""
    ray_vector = ray_coefficients[:2] * instance.centre + ray_coefficients[2:]
    distance = max(float(np.hypot(*ray_vector)), 1e-3)
    range_axis = ray_vector / distance
    lateral_axis = np.array([range_axis[1], -range_axis[0]])
    divergence = ray_coefficients[0] * ray_coefficients[1] / distance
    # The outline determines the extent of every beam, at a fraction of the cost of the whole mask.
    points = trace_outline(instance.shape) - np.array(instance.shape.shape) // 2
    point_ranges = points @ range_axis
    point_beams = points @ lateral_axis / (1 + point_ranges * divergence).clip(min=0.1)
    half_width = np.ptp(point_beams) / 2 + 0.5
    centre_beam = (point_beams.max() + point_beams.min()) / 2
    beams = centre_beam + half_width * np.concatenate([_CENTRE_BEAMS, _REFERENCE_BEAMS])
    is_on_beam = np.abs(point_beams - beams[: len(_CENTRE_BEAMS), None]) <= 1
    start_ranges = np.where(is_on_beam, point_ranges, point_ranges.min()).max(axis=1) + 1
    start_ranges = np.concatenate([start_ranges, np.full(len(_REFERENCE_BEAMS), start_ranges.mean())])
    ranges = start_ranges[:, None] + np.arange(range_count)
    offsets = beams[:, None] * (1 + ranges * divergence)
    return [
        np.rint(instance.centre[axis] + ranges * range_axis[axis] + offsets * lateral_axis[axis]).astype(int)
        for axis in (0, 1)
    ]


def _find_shadow_interval(profile: np.ndarray, counts: np.ndarray, sigma: float) -> tuple[int, int]:
    """From the end of the object's echo tail to the steepest rise after the minimum.

    Each range is weighted by `counts`, the number of objects that have data there.
    """
    smoothed = gaussian_filter1d(profile, sigma, mode="nearest")
    darkest_index = int(((1 - smoothed) * counts).argmax())
    bright_ranges = np.flatnonzero(smoothed >= 1)
    start = bright_ranges[bright_ranges < darkest_index].max(initial=-1) + 1
    stop = bright_ranges[bright_ranges > darkest_index].min(initial=len(profile))
    slopes = (np.diff(smoothed, append=smoothed[-1]) * counts)[darkest_index:stop]
    # Without any rise, the shadow extends beyond the profile.
    return int(start), int(darkest_index + slopes.argmax() + 1 if slopes.max() > 0 else stop)


def _compute_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """`np.nanmean` without its warning about empty slices."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(counts, counts, np.nan)
