"""A report as a list of sections, and as one HTML file that needs nothing else."""

import base64
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from cadsearch.reporting.canvas import Chart
from cadsearch.reporting.tables import Table
from cadsearch.version import __version__


@dataclass(frozen=True)
class Listing:
    caption: str
    table: Table


@dataclass(frozen=True)
class Highlights:
    """Each is a name, a figure, and what must be read with it."""

    items: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Lead:
    text: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Command:
    text: str


Block = str | Lead | Notice | Command | Highlights | Listing | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]

    @property
    def charts(self) -> list[Chart]:
        blocks = (block for section in self.sections for block in section.blocks)
        return [block for block in blocks if isinstance(block, Chart)]

    def html(self) -> str:
        figures, tables = itertools.count(1), itertools.count(1)
        return rendered(
            "page.html", page=self, next_figure=figures.__next__, next_table=tables.__next__
        )

    def save_with_images(self, folder: Path) -> None:
        (folder / "report.html").write_text(self.html(), encoding="utf-8")
        for chart in self.charts:
            (folder / f"{chart.name}.png").write_bytes(chart.png)


def rendered(template: str, **values: object) -> str:
    templates = Environment(
        loader=PackageLoader("cadsearch.reporting", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["base64"] = lambda image: base64.b64encode(image).decode()
    return templates.get_template(template).render(version=__version__, **values)
