"""Readers of text, JSON and CSV files whose errors name the file."""

import csv
import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sacup.errors import DatasetError

_PARSE_ERRORS = (
    ValueError,
    TypeError,
    IndexError,
    AttributeError,
    SyntaxError,
    OverflowError,
    RecursionError,
    csv.Error,
)


@contextmanager
def wrap_parse_errors(location: Path | str, format_name: str) -> Iterator[None]:
    """Convert the exceptions that a malformed file causes in the block to a `DatasetError`."""
    try:
        yield
    except OSError as error:
        raise DatasetError(f"{location} cannot be read: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise DatasetError(f"{location} is not UTF-8 text. Save it as UTF-8.") from error
    except KeyError as error:
        raise DatasetError(f"{location} is not valid {format_name}: {error} is missing.") from error
    except _PARSE_ERRORS as error:
        raise DatasetError(f"{location} is not valid {format_name}: {error}.") from error


def clean_name(name: str) -> str:
    """Remove invisible differences: the Unicode normalization form, and the kind and amount of whitespace."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def is_comment(line: str) -> bool:
    """A comment starts with `#` and a space. `#1 buoy` is a name."""
    return bool(re.match(r"#(\s|$)", line))


def read_text(path: Path) -> str:
    with wrap_parse_errors(path, "text"):
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        return text


def read_lines(path: Path) -> list[str]:
    """Read every line, blank ones included, stripped of surrounding whitespace."""
    return [line.strip() for line in read_text(path).split("\n")]


def read_json(path: Path) -> Any:
    with wrap_parse_errors(path, "JSON"):
        return json.loads(path.read_bytes())


def read_table(
    path: Path, column_aliases: Mapping[str, Collection[str]], required_columns: Collection[str]
) -> list[dict[str, str]]:
    """Read the CSV rows below the first row that has all `required_columns`, under any of their aliases."""
    lines = read_lines(path)
    for delimiter in ",;\t":
        with wrap_parse_errors(path, "CSV"):
            rows = [
                [cell.strip() for cell in row]
                for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            ]
        for header_index, header in enumerate(rows):
            column_names = ["".join(filter(str.isalnum, cell.casefold())) for cell in header]
            column_indices = {
                column: column_names.index(alias)
                for column, aliases in column_aliases.items()
                for alias in reversed(list(aliases))
                if alias in column_names
            }
            if all(column in column_indices for column in required_columns):
                return [
                    {column: "".join(row[index : index + 1]) for column, index in column_indices.items()}
                    for row in rows[header_index + 1 :]
                    if any(row) and row != header and not is_comment(row[0])
                ]
    raise DatasetError(f"{path} needs a header row with the columns: {', '.join(required_columns)}.")
