"""Class names, and the mask values that encode them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from sacup.data.frames import IGNORE, MAX_CLASSES
from sacup.data.readers.text import clean_name
from sacup.errors import DatasetError

BACKGROUND = "background"
COLOUR_FLAG = 1 << 24
"""A mask value is a grey level, or this flag combined with a colour's blue, green and red bytes."""

_NO_OBJECT_NAME = re.compile(
    r"b(ac)?k?g(r?nd|round)?|back ?ground|void|unlabell?ed|undefined|none|nothing|empty|no object"
    r"|hintergrund|achtergrond|fondo?|fundo|sfondo|背景|배경|фон"
)
_TERRAIN_NAME = re.compile(
    r"((sea|river|lake|ocean|tank) ?)?(bed|floor|bottom)|water( column)?|sea|sand|mud|ground|sediment|terrain"
    r"|clutter|noise|other"
)


@dataclass(frozen=True)
class LabelMap:
    """A class list from a file or from `data.classes`. Equal lists from different sources compare equal."""

    names: tuple[str, ...]
    values: tuple[int, ...]
    """The mask value of each name. Empty if only the order is stated."""
    source: str = field(compare=False)
    has_names: bool = True
    """False for a list of colours only, whose names are placeholders."""
    literal_names: tuple[str, ...] = ()
    """The alternative parse of lines such as `81 mm mortar`, in which the number is part of the name."""

    def __post_init__(self) -> None:
        if (class_count := len(set(self.names))) > MAX_CLASSES:
            raise DatasetError(f"{self.source} has {class_count} classes, but the limit is {MAX_CLASSES}.")
        if len(set(self.values)) < len(self.values):
            raise DatasetError(f"{self.source} gives two classes the same value or colour.")
        duplicates = [name for name, count in Counter(self.names).items() if count > 1]
        if duplicates and not self.values:
            raise DatasetError(
                f"{self.source} names {', '.join(duplicates)} twice. Give each class one name."
            )

    @classmethod
    def from_names(cls, names: Iterable[str], source: str) -> LabelMap:
        # LabelMe lists __ignore__ before its background, with the id -1.
        return cls(tuple(_canonicalize_name(name) for name in names if name != "__ignore__"), (), source)

    @classmethod
    def from_values(cls, entries: Iterable[tuple[str, int]], source: str) -> LabelMap:
        """Order (name, value) pairs by class: background, value 0, then ascending ids or listed colours."""
        pairs = [(_canonicalize_name(name), value) for name, value in entries]
        if all(value < COLOUR_FLAG for _, value in pairs):
            pairs.sort(key=lambda pair: pair[1])
        pairs.sort(key=lambda pair: (pair[0] != BACKGROUND, pair[1] != 0, is_ignored(pair[0])))
        names = (name or (f"class-{index}" if index else BACKGROUND) for index, (name, _) in enumerate(pairs))
        return cls(tuple(names), tuple(value for _, value in pairs), source, any(name for name, _ in pairs))

    @property
    def object_names(self) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys(self.names) if is_object(name))

    @property
    def names_by_value(self) -> dict[int, str]:
        return dict(zip(self.values, self.names, strict=False))

    def use_literal_names(self) -> LabelMap:
        return LabelMap.from_names(self.literal_names, self.source)

    def rename_classes(self, other: LabelMap) -> LabelMap | None:
        """Take `other`'s names by position. Return None if the lengths or the shared names do not match."""
        starts_with_background = self.names[0] == BACKGROUND
        candidates = [other.names, other.object_names, (BACKGROUND, *other.object_names)]
        if starts_with_background and other.names[0] != BACKGROUND:
            candidates = [(BACKGROUND, *other.names)]
            if is_background_like(other.names[0]):
                candidates.append((BACKGROUND, *other.names[1:]))
        for names in candidates:
            if len(names) == len(self.names) and all(
                new_name == old_name or new_name not in self.names
                for old_name, new_name in zip(self.names, names, strict=True)
            ):
                source = f"{self.source} and {other.source}"
                return replace(self, names=names, source=source, has_names=True, literal_names=())
        return None


def is_background(name: str) -> bool:
    return name.strip("_").casefold() == BACKGROUND


def is_ignored(name: str) -> bool:
    return name.strip("_").casefold() == "ignore"


def is_object(name: str) -> bool:
    return not is_background(name) and not is_ignored(name)


def get_class_id(name: str, classes: Sequence[str]) -> int:
    if name in classes:
        return classes.index(name)
    return IGNORE if is_ignored(name) else 0


def is_background_synonym(name: str) -> bool:
    return is_ignored(name) or bool(_NO_OBJECT_NAME.fullmatch(_normalize_separators(name)))


def is_background_like(name: str) -> bool:
    """Whether `name` is a synonym of background, or a terrain that class lists commonly use for it."""
    return is_background_synonym(name) or bool(_TERRAIN_NAME.fullmatch(_normalize_separators(name)))


def pack_colour(red: int, green: int, blue: int) -> int:
    if not all(0 <= channel <= 255 for channel in (red, green, blue)):
        raise ValueError(f"({red}, {green}, {blue}) is not a colour")
    return red if red == green == blue else COLOUR_FLAG | blue << 16 | green << 8 | red


def unpack_colour(value: int) -> tuple[int, int, int]:
    return (
        (value, value, value) if value < COLOUR_FLAG else (value & 255, value >> 8 & 255, value >> 16 & 255)
    )


def format_value(value: int) -> str:
    """Format a mask value in the syntax of `data.classes`."""
    return str(value) if value < COLOUR_FLAG else "[{},{},{}]".format(*unpack_colour(value))


def format_classes_override(names: Iterable[str], values: Iterable[int]) -> str:
    """Format a `data.classes` override. Characters that Hydra rejects in a key become hyphens."""
    pairs = (
        f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', name)}:{format_value(value)}"
        for name, value in zip(names, values, strict=False)
    )
    return f"'data.classes={{{','.join(pairs)}}}'"


def _canonicalize_name(name: str) -> str:
    return BACKGROUND if is_background(name) else clean_name(name)


def _normalize_separators(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
