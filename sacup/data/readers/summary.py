"""Notes that describe a loaded data set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sacup.data.frames import Frames
from sacup.sonar.geometry import Size

_MIN_GREY_LEVELS = 32


def format_counts(values: Sequence[str]) -> str:
    return ", ".join(f"{count} {value or 'in none'}" for value, count in sorted(Counter(values).items()))


def describe_sizes(sizes: Sequence[Size]) -> str:
    height, width = sizes[0]
    return f"{width} wide and {height} high" if len(set(sizes)) == 1 else f"in {len(set(sizes))} sizes"


def describe_bit_depth(frames: Frames, white_level: int) -> list[str]:
    notes = [f"Frames have more than 8 bits: white is {white_level} (data.white_level)."]
    typical_peak = np.median([np.percentile(image[::4, ::4], 99) for image, _ in frames])
    if typical_peak < _MIN_GREY_LEVELS:
        notes.append(
            f"That leaves a typical frame about {typical_peak:.0f} grey levels of 255. "
            "Lower data.white_level, or save the frames on a logarithmic scale."
        )
    return notes
