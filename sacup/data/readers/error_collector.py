"""Aggregation of the errors of many files into one `DatasetError`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from sacup.errors import DatasetError

_MAX_MESSAGES = 12
_EXAMPLES_PER_KIND = 3


class ErrorCollector:
    def __init__(self) -> None:
        self.messages: list[str] = []
        self.hints: set[str] = set()

    def add(self, message: str, hint: str = "") -> None:
        """Record an error. `hint` is printed once, however many errors share it."""
        self.messages.append(message)
        self.hints.add(hint)

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record a `DatasetError` raised in the block, and continue after the block."""
        try:
            yield
        except DatasetError as error:
            self.add(str(error))

    def map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> dict[Item, Result]:
        """Apply `function` in threads. Items that raise a `DatasetError` are recorded and omitted."""

        def try_item(item: Item) -> tuple[Item, Result] | None:
            with self.collect_errors():
                return item, function(item)
            return None

        with ThreadPoolExecutor(torch.get_num_threads()) as executor:
            return dict(filter(None, executor.map(try_item, items)))

    def raise_errors(self) -> None:
        """Raise one `DatasetError` for all recorded errors, if there are any."""
        messages = sorted(set(self.messages))
        if not messages:
            return
        lines = messages if len(messages) <= _MAX_MESSAGES else _select_examples(messages)
        heading = [f"The data has {len(messages)} errors:"] if len(messages) > 1 else []
        raise DatasetError("\n".join([*heading, *lines, *sorted(self.hints - {""})]))


def _select_examples(messages: Sequence[str]) -> list[str]:
    """Return a few messages of each kind, and the number omitted. A kind is the text after the file path."""
    groups = defaultdict(list)
    for message in messages:
        groups[re.sub(r"^.*[/\\]\S*|'.*?'|[\d\W]+", "", message)].append(message)
    lines = []
    for group in list(groups.values())[:_MAX_MESSAGES]:
        lines += group[:_EXAMPLES_PER_KIND]
        if len(group) > _EXAMPLES_PER_KIND:
            lines.append(f"... and {len(group) - _EXAMPLES_PER_KIND} more of this kind.")
    return lines
