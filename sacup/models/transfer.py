"""Transferring weights between networks whose class lists differ."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

type Weights = Mapping[str, Tensor]

_UNNAMED_OBJECT_CLASSES = frozenset({"object", "class-1", "class-255", "class-65535"})
"""The names that the foreground of a mask without class names has, or had in sacup 0.2.0."""


def match_class_names(names: Sequence[str], known_names: Sequence[str]) -> dict[str, str | None]:
    """Map each of `names` to one of `known_names` or None, ignoring case, spaces, `-` and `_`.

    Class 0 is background under any name.
    """
    name_lookup = {_normalize_name(name): name for name in known_names} | {name: name for name in known_names}
    matches = {name: name_lookup.get(name) or name_lookup.get(_normalize_name(name)) for name in names}
    matches[names[0]] = matches[names[0]] or known_names[0]
    unnamed = [name for name in names if name in _UNNAMED_OBJECT_CLASSES and matches[name] is None]
    known_unnamed = [name for name in known_names if name in _UNNAMED_OBJECT_CLASSES - {*matches.values()}]
    if len(unnamed) == len(known_unnamed) == 1:
        matches[unnamed[0]] = known_unnamed[0]
    return matches


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def transfer_weights(
    source: Weights, target: Weights, reference: Weights, source_indices: Sequence[int | None]
) -> dict[str, Tensor]:
    """Return `source`, with its per-class slices rearranged for the classes of `target`.

    `source_indices[i]` is the source's index of the target's class i, or None to keep the target's slice.
    `reference` is the target's network with one more class, which reveals the per-class dimensions.
    Raises a `ValueError` if the networks differ in anything but their classes.
    """
    if different_keys := sorted(source.keys() ^ target.keys()):
        raise ValueError(f"only one of the networks has {different_keys[0]}")
    weights = {}
    for key, initial in target.items():
        class_dimensions = [
            dimension
            for dimension, size in enumerate(initial.shape)
            if size != reference[key].shape[dimension]
        ]
        weights[key] = _rearrange_classes(source[key], initial, class_dimensions, source_indices)
        if weights[key].shape != initial.shape:
            raise ValueError(f"{key} has shape {tuple(source[key].shape)}, not {tuple(initial.shape)}")
    return weights


def _rearrange_classes(
    value: Tensor, initial: Tensor, dimensions: Sequence[int], source_indices: Sequence[int | None]
) -> Tensor:
    if value.shape == initial.shape and list(source_indices) == list(range(len(source_indices))):
        return value
    if any(initial.shape[dimension] != len(source_indices) for dimension in dimensions):
        # A dimension that is another function of the class count has no slice per class.
        return initial
    is_matched = torch.ones_like(initial, dtype=torch.bool)
    for dimension in dimensions:
        value = value.index_select(dimension, torch.tensor([index or 0 for index in source_indices]))
        is_matched.movedim(dimension, 0)[torch.tensor([index is None for index in source_indices])] = False
    return torch.where(is_matched, value, initial) if value.shape == initial.shape else value
