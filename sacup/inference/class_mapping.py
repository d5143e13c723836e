"""Mapping a data set's classes to a model's, whose ids or spellings may differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from sacup.data.frames import IGNORE, Frames
from sacup.errors import ConfigError
from sacup.models.transfer import match_class_names


def match_classes(
    data_classes: Sequence[str], model_classes: Sequence[str], rename: Mapping[str, str]
) -> dict[str, str | None]:
    """Return the model's class, or None, for each of `data_classes`. `rename` takes precedence."""
    for names, classes, source_name in (
        (rename, data_classes, "data"),
        (rename.values(), model_classes, "run"),
    ):
        if unknown_names := sorted(set(names) - set(classes)):
            raise ConfigError(
                f"rename names {', '.join(unknown_names)}, but the {source_name} has: {', '.join(classes)}."
            )
    matches = match_class_names(data_classes, model_classes) | dict(rename)
    if not set(matches.values()) - {None, model_classes[0]}:
        raise ConfigError(
            f"No class of the data ({', '.join(data_classes[1:])}) has the name of a class of the run "
            f"({', '.join(model_classes[1:])}). Pair them, as in "
            f"'rename={{{data_classes[-1]}:{model_classes[-1]}}}'."
        )
    return matches


def remap_labels(frames: Frames, matches: Mapping[str, str | None], model_classes: Sequence[str]) -> Frames:
    """Return `frames` with the model's class ids. Pixels of unmatched classes become `IGNORE`."""
    lookup_table = np.full(256, IGNORE, np.uint8)
    for class_id, name in enumerate(frames.classes):
        if (match := matches[name]) is not None:
            lookup_table[class_id] = model_classes.index(match)
    pixel_counts = torch.zeros(len(frames), len(model_classes), dtype=torch.int64)
    remapped_frames = replace(frames, classes=tuple(model_classes), pixel_counts=pixel_counts, rules={})
    return remapped_frames.with_masks([lookup_table[mask] for _, mask in frames])
