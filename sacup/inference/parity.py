"""Checking that an exported model matches the PyTorch model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from sacup.inference.ensemble import Ensemble

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


@dataclass(frozen=True)
class ParityCheck:
    """ONNX Runtime against PyTorch in float32. All but the last field are percentages."""

    label_agreement: float
    object_agreement: float
    """The agreement on pixels that either model labels as an object. NaN if there are none."""
    object_fraction: float
    log_probability_error: float
    """The maximum over pixels and classes. It is informative even where both predict only background."""

    def __str__(self) -> str:
        objects = f"{self.object_agreement:.1f}% of object pixels" if self.object_fraction else "no objects"
        return f"{self.label_agreement:.3f}% of labels agree ({objects})"


def check_parity(session: InferenceSession, ensemble: Ensemble, batches: Sequence[np.ndarray]) -> ParityCheck:
    """Compare the two models on uint8 `batches` (B, H, W)."""
    counts = np.zeros(4)
    errors = []
    for images in batches:
        labels, probabilities = session.run(None, {"images": images})
        with torch.inference_mode():
            member_probabilities = [
                segmenter(torch.tensor(images)).softmax(dim=1) for segmenter in ensemble.segmenters
            ]
        expected_probabilities = torch.stack(member_probabilities).mean(dim=0).numpy()
        expected_labels = expected_probabilities.argmax(axis=1)
        is_equal = labels == expected_labels
        is_object = (labels > 0) | (expected_labels > 0)
        counts += [labels.size, is_equal.sum(), is_object.sum(), (is_equal & is_object).sum()]
        errors.append(np.abs(np.log((probabilities + 1e-12) / (expected_probabilities + 1e-12))).max())
    pixel_count, equal_count, object_count, equal_object_count = counts.tolist()
    return ParityCheck(
        label_agreement=100 * equal_count / pixel_count,
        object_agreement=100 * equal_object_count / object_count if object_count else np.nan,
        object_fraction=100 * object_count / pixel_count,
        log_probability_error=float(np.max(errors)),
    )


def create_parity_batches(images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    """Group `images` by size as batches of one, and add a batch of three crops with odd sides."""
    sizes = dict.fromkeys(image.shape for image in images)
    first_image = images[0]
    height, width = ((side * 3 // 4) | 1 for side in first_image.shape)
    crops = np.stack(
        [first_image[:height, :width], first_image[-height:, -width:], first_image[-height:, :width]]
    )
    return [*([image[None] for image in images if image.shape == size] for size in sizes), [crops]]
