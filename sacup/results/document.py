"""A document of text, tables and images, rendered as one HTML file and as Markdown and LaTeX."""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from sacup.io.output_directory import OutputDirectory
from sacup.results import tables
from sacup.results.tables import Table

_PLOT_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sacup",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class EmbeddedImage:
    caption: str
    content: bytes
    media_type: str

    @classmethod
    def from_array(cls, caption: str, pixels: np.ndarray) -> Self:
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "JPEG", quality=80, subsampling=0)
        return cls(caption, buffer.getvalue(), "image/jpeg")

    @property
    def data_uri(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Plot(EmbeddedImage):
    @classmethod
    def from_figure(cls, caption: str, figure: Figure) -> Self:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        return cls(caption, buffer.getvalue(), "image/svg+xml")


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply the documents' matplotlib style. Figures must be created and saved inside this context."""
    with matplotlib.rc_context(_PLOT_STYLE), warnings.catch_warnings():
        # The browser renders SVG text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@dataclass(frozen=True)
class Gallery:
    title: str
    images: Sequence[EmbeddedImage]
    note: str = ""
    min_image_width: int = 360
    """In CSS pixels."""


@dataclass(frozen=True)
class WarningBlock:
    """A highlighted paragraph."""

    text: str


type Block = str | WarningBlock | Table | Plot | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    sections: Sequence[Section]

    def render_html(self) -> bytes:
        return self._render_template("page.html.jinja", autoescape=True)

    def render_files(self, stem: str) -> dict[str, bytes]:
        """Render the document in every format, with files for each table and plot, by relative path."""
        files = {}
        for name, block in self._blocks_by_file_stem.items():
            if isinstance(block, Table):
                files[f"tables/{name}.csv"] = _encode_text(tables.format_csv(block))
                files[f"tables/{name}.tex"] = _encode_text(tables.format_latex(block) + "\n")
            else:
                files[f"plots/{name}.svg"] = block.content
        for suffix in ("md", "tex"):
            files[f"{stem}.{suffix}"] = self._render_template(f"page.{suffix}.jinja", autoescape=False)
        return files | {f"{stem}.html": self.render_html()}

    @cached_property
    def _blocks_by_file_stem(self) -> dict[str, Table | Plot]:
        """Each table and plot, keyed by a slug of its title's first clause. Duplicates get a suffix."""
        blocks: dict[str, Table | Plot] = {}
        for block in (block for section in self.sections for block in section.blocks):
            if isinstance(block, Table | Plot):
                title = block.title if isinstance(block, Table) else block.caption
                slug = "-".join(re.findall("[a-z0-9]+", re.split("[:.] ", title.lower())[0]))[:60]
                stem = slug
                suffix_number = 1
                while stem in blocks:
                    suffix_number += 1
                    stem = f"{slug}-{suffix_number}"
                blocks[stem] = block
        return blocks

    def _render_template(self, template_name: str, autoescape: bool) -> bytes:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("sacup.results"),
            autoescape=autoescape,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        file_stems = {id(block): stem for stem, block in self._blocks_by_file_stem.items()}
        rendered_text = environment.get_template(template_name).render(
            document=self,
            tables=tables,
            get_type_name=lambda block: type(block).__name__,
            get_file_stem=lambda block: file_stems[id(block)],
        )
        return _encode_text(rendered_text)


def write_document_files(
    output_directory: Path, files: Mapping[str, bytes], pruned_subdirectories: Sequence[str] = ()
) -> None:
    """Write `files`, raising an error instead of overwriting any that a user wrote or edited.

    Other unedited files that sacup wrote in `pruned_subdirectories` are deleted.
    """
    outputs = OutputDirectory(output_directory)
    contents = {output_directory / name: content for name, content in files.items()}
    outputs.claim(contents)
    for path, content in contents.items():
        outputs.write(path, content)
    # Delete stale outputs, which could be mistaken for part of this report.
    for name in pruned_subdirectories:
        for path in output_directory.glob(f"{name}/*"):
            if path not in contents and outputs.is_replaceable(path):
                path.unlink()


def _encode_text(text: str) -> bytes:
    return text.encode(errors="replace")
