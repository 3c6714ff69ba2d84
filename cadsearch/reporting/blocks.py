"""The blocks that a result is told in. The terminal, HTML and MLflow each have a renderer of them.

Their text is plain, and may be a user's own. Each renderer escapes it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class _Paragraph:
    text: str


class Lead(_Paragraph):
    """The paragraph that states the main result."""


class Notice(_Paragraph):
    """A warning, which is set apart from the text."""


class Alarm(_Paragraph):
    """A warning that can void the result."""


class Command(_Paragraph):
    """Command lines, which are shown as code."""


class Highlight(NamedTuple):
    """A headline figure, and what to read with it."""

    name: str
    figure: str
    remark: str


@dataclass(frozen=True)
class Highlights:
    """A result's headline figures."""

    items: Sequence[Highlight]


@dataclass(frozen=True)
class Listing:
    """A table. Only HTML shows its caption, so that must hold nothing that a reader needs."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    """A chart, which only HTML shows. ``name`` names its image file, so no user gives it."""

    name: str
    title: str
    caption: str


@dataclass(frozen=True)
class Links:
    """Addresses in MLflow's UI, by title. Only MLflow shows them."""

    addresses: Mapping[str, str]


Block = str | Lead | Notice | Alarm | Command | Highlights | Listing | Picture | Links


class Section:
    """A title over the blocks that have something to say: a result's summary, or part of a page."""

    def __init__(self, title: str, blocks: Iterable[Block]) -> None:
        self.title = title
        self.blocks = [x for x in blocks if (x.rows if isinstance(x, Listing) else x)]
