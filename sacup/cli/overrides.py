"""Rewrites command-line overrides into Hydra's grammar, preserving paths and names verbatim."""

import os
import re
from collections.abc import Iterable

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from sacup.errors import ConfigError

# Mappings whose keys the user chooses, such as class names. New entries need no `+`.
OPEN_MAPPING = re.compile(
    r"(data\.(rules|classes|geometry|models)|augmentation\.models|model\.options|rename|geometry"
    r"|hydra\.launcher\.additional_parameters)(?=\.|$)"
)
# Paths and names. Their values are strings even if they look like numbers, as 2024_06 and 1e3 do.
STRING_KEY = re.compile(
    r"(.*\.)?(root|runs?|input|\w*dir|init_from|name|group|project|entity|tags|classes|conditions)"
    r"|data\.(images|labels|synthetic|unlabeled|exclude)|rename(\..*)?|baseline|experiment"
)
SWEEP_KEY = re.compile(r"\+*(experiment=(?!null$)|launch\.dry_run=|hydra/(launcher|sweeper)=)")
MULTIRUN_FLAGS = ("-m", "--multirun")
INSPECTION_FLAG = re.compile(r"(-[chi]|-sc|--(cfg|help|hydra-help|info|shell-completion))(=|$)")
FUNCTION_CALL = re.compile(r"(choice|range|interval|glob|sort|shuffle|tag|int|float|str|extend_list)\(.*\)")
PLAIN_STRING = re.compile(r"(?!(true|false|inf|nan)$)[a-z_/][\w/.-]*", re.ASCII | re.IGNORECASE)
PLAIN_VALUE = re.compile(r"[\w/.:+*@ -]*", re.ASCII)
ESCAPE_SEQUENCE = re.compile(r"_u(0[0-9a-f]{5})")
ELEMENT = r""" *(?P<quoted>'(\\.|[^'])*'|"(\\.|[^"])*")|(?P<value>(\$\{[^}]*\}|[^\[\]{},])+)"""
DICTIONARY_KEY = r"(?<=[{,])(?P<key>[^\[\]{},:]+):"


def is_override(argument: str) -> bool:
    return argument.startswith("~") or re.match(r"[^-=][^=]*=", argument) is not None


def quote_string(value: str) -> str:
    return value if PLAIN_STRING.fullmatch(value) else QuotedString(value, Quote.single).with_quotes()


def escape_key(name: str) -> str:
    """Hydra's keys are ASCII identifiers, and class names need not be. `unescape_keys` reverses this."""
    return re.sub(r"^\d|[^\w-]", lambda match: f"_u{ord(match[0]):06x}", name, flags=re.ASCII)


def unescape_keys(config: DictConfig) -> None:
    items = config.items_ex(resolve=False)
    is_escaped = any(ESCAPE_SEQUENCE.search(str(key)) for key, _ in items)
    for key, value in items:
        if isinstance(value, DictConfig):
            unescape_keys(value)
        if is_escaped:  # every key is inserted again, because the order of data.classes gives the class ids
            name = ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1], 16)), str(key))
            config.merge_with({name: config.pop(key)})


def quote_value(key: str, value: str, multirun: bool) -> str:
    """Quote the scalars in `value` that Hydra would reject or convert. Commas mean a sweep if `multirun`."""
    is_string = STRING_KEY.fullmatch(key) is not None and not (key == "data.classes" and value[:1] == "{")

    def quote_scalar(scalar: str) -> str:
        return scalar if not is_string and PLAIN_VALUE.fullmatch(scalar) else quote_string(scalar)

    def quote_element(match: re.Match[str]) -> str:
        if name := match.groupdict().get("key"):
            return escape_key(name.strip().strip("'\"")) + ":"
        return match["quoted"] or (quote_scalar(match["value"].strip()) if match["value"].strip() else "")

    # Unlike pathlib, os.path returns False for a string that is not a valid path.
    is_existing_path = os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
    if is_existing_path and (is_string or "/" in value):
        return quote_string(value)
    if FUNCTION_CALL.fullmatch(value) or value[:1] in ("'", '"'):
        return value
    if value[:1] + value[-1:] in ("[]", "{}"):
        return re.sub(f"{DICTIONARY_KEY}|{ELEMENT}" if value[0] == "{" else ELEMENT, quote_element, value)
    if "${" in value or (is_string and not multirun):
        return quote_scalar(value)
    return ",".join(map(quote_scalar, value.split(",")))


def normalize_override(argument: str, multirun: bool) -> str:
    name, separator, raw_value = argument.partition("=")
    key = name.lstrip("+~")
    prefix = name.removesuffix(key)
    value = quote_value(key, raw_value, multirun) if separator else ""
    if key == "recipe.gans":  # a config group
        key = "recipe/gans"
    if mapping := OPEN_MAPPING.match(key):
        prefix = prefix or "++"
        if not re.fullmatch(r"data\.classes\.\d+", key):  # a list index
            entry = re.sub(r"^\.([^.]+)", lambda match: f".{escape_key(match[1])}", key[mapping.end() :])
            key = mapping[0] + entry
    return f"{prefix}{key}{separator}{value}"


def normalize_overrides(arguments: Iterable[str], multirun: bool) -> list[str]:
    overrides = []
    for argument in arguments:
        if re.match(r"experiment=.*\.yaml$", argument):
            raise ConfigError(
                f"{argument}: experiment takes a name. Save the file as DIR/experiment/NAME.yaml in the "
                "format of docs/sweeps.md, and run with --config-dir DIR experiment=NAME."
            )
        if re.match(r"data\.classes=|data\.rules=\{\}", argument):  # replaced, where Hydra would merge
            overrides.append(f"~{argument.partition('=')[0]}")
        overrides.append(normalize_override(argument, multirun))
    return overrides


def defer_override(override: str) -> str:
    """Make `group.key=value` a one-value sweep, which Hydra applies to the jobs only.

    Hydra applies other overrides to the default options too, which need not have the key.
    """
    key, _, value = override.partition("=")
    if "." not in key or key.startswith(("hydra", "launch.", "~", "+")) or FUNCTION_CALL.fullmatch(value):
        return override
    is_sweep = OverridesParser.create().parse_overrides([override])[0].is_sweep_override()
    if is_sweep or not value:
        return override
    return f"{override},{value}" if value[0] in "'\"" else f"{key}=choice({value})"  # choice() drops quotes


def normalize_arguments(arguments: list[str]) -> list[str]:
    """Return arguments for Hydra. An experiment, a launcher, a sweeper or a dry run implies `--multirun`."""
    flags = [argument for argument in arguments if not is_override(argument)]
    overrides = [argument for argument in arguments if is_override(argument)]
    if any(map(INSPECTION_FLAG.match, flags)):
        flags = [flag for flag in flags if flag not in MULTIRUN_FLAGS]
    elif any(map(SWEEP_KEY.match, overrides)) or "hydra.mode=MULTIRUN" in overrides:
        flags.append("--multirun")
    multirun = any(flag in MULTIRUN_FLAGS for flag in flags)
    overrides = normalize_overrides(overrides, multirun)
    if multirun and not any(override.startswith("hydra/sweeper=") for override in overrides):
        overrides = [defer_override(override) for override in overrides]
    return [*overrides, *flags]
