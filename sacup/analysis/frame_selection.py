"""Selection of frames to label, by greedy facility location on pretrained image features."""

import math
from collections.abc import Iterable
from itertools import batched, groupby

import cv2
import numpy as np
import timm
import torch
from torch import Tensor
from torch.nn import functional

from sacup.errors import ConfigError
from sacup.models.pretrained import limit_hub_timeout

FEATURE_VERSION = 1

_ENCODER = "resnet18.a1_in1k"
_ENCODER_STAGE = 3
_INPUT_PIXELS = 240 * 160
_MIN_INPUT_SIDE = 32
_BATCH_SIZE = 8

_MAX_TARGETS = 8192
_BLOCK_SIZE = 256


def extract_features(images: Iterable[np.ndarray], device: torch.device) -> Tensor:
    """Return float32 (N, C): each channel's spatial maximum in an ImageNet encoder, for uint8 (H, W) images.

    Max pooling responds to small objects, whereas average pooling is dominated by the background.
    """
    encoder = _load_encoder().to(device).to(memory_format=torch.channels_last)
    features = []
    for _, equal_size_inputs in groupby(map(_preprocess_image, images), key=lambda tensor: tensor.shape):
        for inputs in batched(equal_size_inputs, _BATCH_SIZE, strict=False):
            with torch.no_grad():
                (feature_map,) = encoder(torch.stack(inputs)[:, None].to(device))
            features.append(feature_map.amax(dim=(2, 3)).cpu())
    return torch.cat(features) if features else torch.empty(0, 0)


def standardize_features(features: Tensor) -> Tensor:
    """Return unit vectors whose dot product is the cosine similarity after standardising each channel."""
    std, mean = torch.std_mean(features, dim=0, correction=0)
    return functional.normalize((features - mean) / (std + 1e-6), dim=1)


def select_by_coverage(
    embeddings: Tensor, count: int, labeled_embeddings: Tensor | None = None, weights: Tensor | None = None
) -> list[int]:
    """Greedily select up to `count` rows that maximise each row's similarity to its nearest selected row.

    `labeled_embeddings` count as already selected, and `weights` (N,) scale each row's contribution.
    A smaller `count` gives a prefix of a larger one. Duplicate rows are selected last.
    """
    target_indices = torch.linspace(0, len(embeddings) - 1, min(len(embeddings), _MAX_TARGETS)).round().long()
    targets = embeddings[target_indices]
    target_weights = torch.ones(len(targets)) if weights is None else weights[target_indices]
    coverage = torch.full((len(targets),), -1.0)
    if labeled_embeddings is not None and len(labeled_embeddings):
        for block in labeled_embeddings.split(_BLOCK_SIZE):
            coverage = coverage.maximum((block @ targets.T).amax(dim=0))

    # A row's gain never increases, so its last computed gain is an upper bound (lazy greedy evaluation).
    gains = torch.full((len(embeddings),), math.inf)
    selected_indices: list[int] = []
    for _ in range(min(count, len(embeddings))):
        is_up_to_date = gains == -math.inf
        while not is_up_to_date[best_index := int(gains.argmax())]:
            stale_gains = gains.masked_fill(is_up_to_date, -math.inf)
            row_indices = stale_gains.topk(min(_BLOCK_SIZE, int((~is_up_to_date).sum()))).indices
            gains[row_indices] = (embeddings[row_indices] @ targets.T - coverage).clamp_(
                min=0
            ) @ target_weights
            is_up_to_date[row_indices] = True
        selected_indices.append(best_index)
        gains[best_index] = -math.inf
        coverage = coverage.maximum(targets @ embeddings[best_index])
    return selected_indices


def find_nearest_rows(embeddings: Tensor, references: Tensor) -> Tensor:
    """Return int64 (N,): the index of the most similar row of `references` for each row of `embeddings`."""
    return torch.cat([(block @ references.T).argmax(dim=1) for block in embeddings.split(_BLOCK_SIZE)])


def _load_encoder() -> torch.nn.Module:
    limit_hub_timeout()
    try:
        encoder = timm.create_model(
            _ENCODER, pretrained=True, in_chans=1, features_only=True, out_indices=[_ENCODER_STAGE]
        )
    except (OSError, RuntimeError) as error:
        raise ConfigError(
            f"Cannot download the ImageNet weights of {_ENCODER}, which frame selection needs: "
            f"{str(error).splitlines()[0]} Connect to the internet once."
        ) from error
    return encoder.eval()


def _preprocess_image(image: np.ndarray) -> Tensor:
    """Downsample to at most `_INPUT_PIXELS`, and standardise by the nonzero pixels to remove the gain."""
    scale = min(1.0, math.sqrt(_INPUT_PIXELS / image.size))
    height, width = (max(round(side * scale), _MIN_INPUT_SIDE) for side in image.shape)
    resized = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    mean, std = cv2.meanStdDev(resized, mask=(resized > 0).view(np.uint8))
    return (torch.from_numpy(resized).float() - mean.item()) / max(std.item(), 1.0)
