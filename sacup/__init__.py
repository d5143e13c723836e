"""Segment sonar images from few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sacup.augmentations.copy_paste.sacup import SACuP, Synthesiser
    from sacup.augmentations.copy_paste.sacup_plus import SACuPPlus
    from sacup.augmentations.iterable_dataset import SyntheticStream
    from sacup.inference.trained_model import TrainedModel, load_model

__all__ = ["SACuP", "SACuPPlus", "Synthesiser", "SyntheticStream", "TrainedModel", "load_model"]

_MODULES = {
    "SACuP": "augmentations.copy_paste.sacup",
    "SACuPPlus": "augmentations.copy_paste.sacup_plus",
    "Synthesiser": "augmentations.copy_paste.sacup",
    "SyntheticStream": "augmentations.iterable_dataset",
    "TrainedModel": "inference.trained_model",
    "load_model": "inference.trained_model",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `sacup --help` does not import torch.
    if name in _MODULES:
        return getattr(import_module(f"sacup.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'sacup' has no attribute {name!r}")
