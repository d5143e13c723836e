"""Progress bars, and the interface through which long computations log metrics."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from tqdm import tqdm


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Show a progress bar on a terminal once the iteration has taken a second."""
    return tqdm(items, desc=description, total=total, delay=1, leave=False, disable=None)


class MetricLogger:
    """Discards its input. A training run passes a subclass that forwards to its Lightning logger."""

    def log_scalars(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        """Record `values` as `<stage>/<name>`, against the stage's own step count."""

    def log_image(self, stage: str, step: int, name: str, image: np.ndarray) -> None:
        """Record a uint8 RGB image as `<stage>/<name>`."""

    def log_predictions(
        self, step: int, rows: Sequence[Sequence[np.ndarray]], classes: Sequence[str]
    ) -> None:
        """Record test examples. Each row is an image, its labels and the prediction."""
