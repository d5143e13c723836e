"""The role of each setting in a comparison, and short labels that distinguish variants.

A setting belongs to the method (compared with the baseline), to the setup (which a method shares with its
baseline), or else to the protocol (which all runs of a study share).
"""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from sacup.config import load_defaults
from sacup.results.settings import (
    LABEL_COUNT_KEY,
    LABEL_SELECTION_KEY,
    METHOD_KEY,
    ROUNDS_KEY,
    VERSION_KEY,
    Settings,
    find_varying_keys,
    flatten_config,
    format_overrides,
    format_value,
    is_in_group,
)

METHOD_GROUPS = ("augmentation", "mix", "data.rules", "data.unlabeled", "self_training")
SETUP_GROUPS = (
    VERSION_KEY,
    "model",
    "split.train_fraction",
    "split.conditions",
    LABEL_COUNT_KEY,
    LABEL_SELECTION_KEY,
    "loss",
    "optimizer",
    "trainer",
    "callbacks",
)

type LabelTerms = dict[str, str]
"""The text that represents each setting in a label, by key."""

_MAX_LISTED_RULES = 3
_VALUE_ONLY_KEYS = ("model.name", "model.encoder")


def build_method_terms(settings: Settings, study_settings: Sequence[Settings]) -> LabelTerms:
    """Build terms for the method name and its settings that are non-default or vary between variants."""
    defaults = _load_method_defaults(settings[METHOD_KEY])
    keys = [key for key, value in defaults.items() if isinstance(value, bool)]
    if METHOD_KEY in defaults:  # a user's class under the name of a built-in method
        keys.append("augmentation._target_")
    same_name_settings = _select_peers(settings, study_settings, METHOD_KEY, VERSION_KEY)
    keys += [key for key in find_varying_keys(same_name_settings) if not is_in_group(key, "self_training")]
    keys += ["mix.real", "mix.synthetic"]
    keys += _find_distinguishing_keys(settings, study_settings, "self_training", ROUNDS_KEY)
    keys = _select_non_default_keys(settings, (key for key in keys if is_in_group(key, *METHOD_GROUPS)))
    terms = {METHOD_KEY: settings[METHOD_KEY]} | dict(
        zip(keys, format_overrides(settings, keys), strict=True)
    )
    # The class rules of a whole data set would make the label too long, so a CRC-32 replaces them.
    if len(rule_keys := [key for key in keys if is_in_group(key, "data.rules")]) > _MAX_LISTED_RULES:
        rule_terms = [terms.pop(key) for key in rule_keys]
        terms["data.rules"] = f"data.rules=#{zlib.crc32(repr(rule_terms).encode()):08x}"
    return terms


def build_setup_terms(settings: Settings, study_settings: Sequence[Settings]) -> LabelTerms:
    """Build terms for the setup settings that vary within the study."""
    varying_keys = find_varying_keys(study_settings)
    terms = {
        key: format_value(settings[key])
        for key in _VALUE_ONLY_KEYS
        if key in varying_keys and key in settings
    }
    keys = find_varying_keys(_select_peers(settings, study_settings, "model.name", VERSION_KEY))
    keys = [key for key in keys if is_in_group(key, "model") and key not in terms]
    keys += [key for key in varying_keys if is_in_group(key, "split") and key != LABEL_SELECTION_KEY]
    budgeted_settings = [peer for peer in study_settings if LABEL_COUNT_KEY in peer]
    keys += [key for key in find_varying_keys(budgeted_settings) if key == LABEL_SELECTION_KEY]
    for key in _select_non_default_keys(settings, keys):
        terms[key] = f"{key.partition('.')[2]}={format_value(settings[key])}"
    keys = [
        *_find_distinguishing_keys(settings, study_settings, "loss", "loss._target_"),
        *_find_distinguishing_keys(settings, study_settings, "optimizer", "optimizer._target_"),
        *(key for key in varying_keys if is_in_group(key, "trainer", "callbacks", VERSION_KEY)),
    ]
    return terms | {key: f"{key}={format_value(settings[key])}" for key in keys if key in settings}


def count_non_default_settings(settings: Settings) -> int:
    """Count the method settings that differ from those of plain `augmentation=<method>`."""
    keys = [*_load_method_defaults(settings[METHOD_KEY]), "augmentation._target_", ROUNDS_KEY]
    return len(_select_non_default_keys(settings, keys))


def _find_distinguishing_keys(
    settings: Settings, study_settings: Sequence[Settings], group: str, selector_key: str
) -> list[str]:
    """Return `selector_key` if it varies, and the keys of `group` that vary at its current value."""
    peers = _select_peers(settings, study_settings, selector_key)
    keys = [key for key in find_varying_keys(peers) if is_in_group(key, group)]
    return [selector_key, *keys] if len(peers) < len(study_settings) else keys


def _select_peers(settings: Settings, study_settings: Sequence[Settings], *keys: str) -> list[Settings]:
    return [peer for peer in study_settings if all(peer.get(key) == settings.get(key) for key in keys)]


def _select_non_default_keys(settings: Settings, keys: Iterable[str]) -> list[str]:
    defaults = _load_method_defaults(settings[METHOD_KEY])
    return [key for key in dict.fromkeys(keys) if key in settings and settings[key] != defaults.get(key)]


@cache
def _load_method_defaults(method: str) -> Settings:
    """Load the settings that `augmentation=<method>` gives. A user's method has only the shared ones."""
    defaults = {"split.train_fraction": 1, **flatten_config({"mix": load_defaults("train")["mix"]})}
    with suppress(OSError):
        config = load_defaults(f"augmentation/{method}")
        defaults |= flatten_config(config if "augmentation" in config else {"augmentation": config})
    return {key: value for key, value in defaults.items() if not key.endswith("._target_")}
