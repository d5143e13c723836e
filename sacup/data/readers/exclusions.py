"""Matching of the names in `data.exclude` to frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sacup.errors import ConfigError


def match_exclusions[Item](
    exclusions: Sequence[str], aliases: Mapping[Item, Iterable[str]], frame_names: Sequence[str]
) -> set[Item]:
    """Return the items that `exclusions` lists by any alias. `aliases` starts with the frames."""
    items_by_alias = defaultdict(set)
    for item, item_aliases in aliases.items():
        for alias in item_aliases:
            items_by_alias[alias].add(item)
    # Hydra parses a name such as 20240101_120000 as an integer, which drops its underscore.
    digit_string_counts = Counter(alias.replace("_", "") for alias in items_by_alias)
    for alias in list(items_by_alias):
        if (digits := alias.replace("_", "")).isdigit() and digit_string_counts[digits] == 1:
            items_by_alias[digits] = items_by_alias[alias]
    if unknown_names := [name for name in exclusions if name not in items_by_alias]:
        raise ConfigError(
            f"data.exclude lists frames that the data does not have: {', '.join(unknown_names[:10])}. "
            f"Frames are named like {frame_names[0]}."
        )
    excluded_items = {item for name in exclusions for item in items_by_alias[name]}
    if excluded_items.issuperset(list(aliases)[: len(frame_names)]):
        raise ConfigError("data.exclude lists every frame.")
    return excluded_items
