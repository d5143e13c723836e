"""Tables and their text, Markdown, CSV and LaTeX forms. Every form escapes user-supplied text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tabulate import DataRow, Line, TableFormat, tabulate


@dataclass(frozen=True)
class Score:
    """A mean and, if there are several runs, their standard deviation."""

    mean: float
    std: float | None = None
    is_best: bool = False


type Cell = str | int | float | Score | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    @cached_property
    def alignments(self) -> list[str]:
        """`left` for each column that contains text, and `right` for the others."""
        indices = range(len(self.columns))
        return [
            "left" if any(isinstance(row[index], str) for row in self.rows) else "right" for index in indices
        ]

    def select_columns(self, columns: Sequence[str]) -> Table:
        return self._take_columns([self.columns.index(name) for name in columns])

    def drop_empty_columns(self) -> Table:
        indices = range(len(self.columns))
        return self._take_columns(
            [index for index in indices if any(format_cell(row[index]) for row in self.rows)]
        )

    def _take_columns(self, indices: Sequence[int]) -> Table:
        rows = [[row[index] for index in indices] for row in self.rows]
        return Table(self.title, [self.columns[index] for index in indices], rows, self.note)


def format_cell(cell: Cell) -> str:
    if isinstance(cell, Score):
        return format_cell(cell.mean) + ("" if cell.std is None else f" ± {cell.std:.2f}")
    if isinstance(cell, float):
        return f"{cell:z.2f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or ""


def is_best(cell: Cell) -> bool:
    return isinstance(cell, Score) and cell.is_best


def _render_table(table: Table, table_format: str | TableFormat, formatter: Callable[[Cell], str]) -> str:
    rows = [list(map(formatter, row)) for row in table.rows]
    headers = list(map(formatter, table.columns))
    return tabulate(
        rows, headers, table_format, disable_numparse=True, colalign=table.alignments if rows else None
    )


def format_text(table: Table) -> str:
    """Format aligned columns for a terminal."""
    return _render_table(table, "plain", format_cell)


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(text.split()))


def format_markdown(table: Table) -> str:
    return _render_table(table, "pipe", _format_markdown_cell)


def _format_markdown_cell(cell: Cell) -> str:
    text = escape_markdown(format_cell(cell))
    return f"**{text}**" if is_best(cell) else text


def format_csv(table: Table) -> str:
    """Format numbers as numbers: a `Score` column becomes a mean column and an SD column."""
    columns: list[list[Cell]] = []
    for name, *cells in zip(table.columns, *table.rows, strict=True):
        columns.append([name, *(cell.mean if isinstance(cell, Score) else cell for cell in cells)])
        standard_deviations = [cell.std if isinstance(cell, Score) else None for cell in cells]
        if any(deviation is not None for deviation in standard_deviations):
            columns.append([f"{name} SD", *standard_deviations])
    buffer = io.StringIO()
    rows = (map(_format_csv_cell, row) for row in zip(*columns, strict=True))
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def _format_csv_cell(cell: Cell) -> Cell:
    # A spreadsheet would evaluate such text as a formula. The apostrophe marks it as text.
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return round(cell, 4) if isinstance(cell, float) else cell


_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # Braces prevent ligatures, and prevent these from being parsed as arguments of the previous row's `\\`.
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}
_NON_T1_CHARACTER_PATTERN = re.compile("[^ -~\u00a1-\u017e]|[ĦħĸĿŀŉŦŧ]")


def escape_latex(text: str) -> str:
    """Escape `text`. A character for which pdflatex has no glyph is replaced by its code point."""
    text = _NON_T1_CHARACTER_PATTERN.sub(lambda match: f"<U+{ord(match[0]):04X}>", " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX_ESCAPES)))


def format_latex(table: Table) -> str:
    """Format a `tabular` environment that requires the booktabs package."""
    # tabulate's own `latex_booktabs` would escape the markup of bold scores, and not escape `|`, `[` and `*`.
    column_spec = "".join(alignment[0] for alignment in table.alignments)
    row_format = DataRow("", "&", r"\\")
    booktabs_format = TableFormat(
        lineabove=Line(f"\\begin{{tabular}}{{{column_spec}}}\n\\toprule", "", "", ""),
        linebelowheader=Line(r"\midrule", "", "", ""),
        linebetweenrows=None,
        linebelow=Line("\\bottomrule\n\\end{tabular}", "", "", ""),
        headerrow=row_format,
        datarow=row_format,
        padding=1,
        with_header_hide=None,
    )
    return _render_table(table, booktabs_format, _format_latex_cell)


def _format_latex_cell(cell: Cell) -> str:
    text = escape_latex(format_cell(cell))
    if not isinstance(cell, str):
        text = text.replace("-", "$-$")
    return rf"\textbf{{{text}}}" if is_best(cell) else text
