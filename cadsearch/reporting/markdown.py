"""Blocks as paragraphs of Markdown: for a description in MLflow's UI, or for a manuscript."""

import re
from collections.abc import Callable, Iterable, Sequence

from cadsearch.reporting.blocks import (
    Alarm,
    Block,
    Command,
    Highlights,
    Lead,
    Links,
    Listing,
    Notice,
)

Escape = Callable[[str], str]
Tabulate = Callable[[Listing], str]

_SYNTAX = re.compile(r"([\\`*_\[\]<>|&!~])")
# MLflow's dialect also makes links of addresses and @names, and pictures of :words:. It honours a
# backslash before only some of these, and a character reference for all.
_MLFLOWS_SYNTAX = re.compile(
    r"[\\`*_\[\]<>&!~|#@¨]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)\.(?= )|\.(?=\.)", re.I
)
_MOST_COLUMNS = 7  # that fit beside the other panels of a run's page
_SPACE = "&emsp;"


def escaped(words: str) -> str:
    return _SYNTAX.sub(r"\\\1", " ".join(words.split()))


def escaped_for_mlflow(words: str) -> str:
    return _MLFLOWS_SYNTAX.sub(lambda found: f"&#{ord(found[0])};", " ".join(words.split()))


def for_manuscript(blocks: Iterable[Block]) -> list[str]:
    return [text for block in blocks if (text := _paragraph(block, escaped, _table))]


def for_mlflow(blocks: Iterable[Block]) -> list[str]:
    written = (_paragraph(block, escaped_for_mlflow, _table_for_mlflow) for block in blocks)
    return [text for text in written if text]


def link(title: str, address: str) -> str:
    return f"[{escaped_for_mlflow(title)}]({address})"


def _paragraph(block: Block, escape: Escape, tabulate: Tabulate) -> str:
    match block:
        case str(text) | Lead(text) | Command(text):
            return escape(text)
        case Notice(text):
            return f"**Warning.** {escape(text)}"
        case Alarm(text):
            return f"**{escape(text)}**"
        case Highlights(items):
            pairs = (f"{escape(each.name)} **{escape(each.figure)}**" for each in items)
            return " · ".join(pair.replace(" ", "\N{NO-BREAK SPACE}") for pair in pairs)
        case Links(addresses):
            return " · ".join(link(title, address) for title, address in addresses.items())
        case Listing(rows=rows) if rows:
            return tabulate(block)
        case _:
            return ""


def _table(listing: Listing, escape: Escape = escaped) -> str:
    lines = [_row(listing.header, escape), _row(["---"] * len(listing.header), str)]
    return "\n".join(lines + [_row(row, escape) for row in listing.rows])


def _row(cells: Sequence[str], escape: Escape) -> str:
    return f"| {' | '.join(map(escape, cells))} |"


def _table_for_mlflow(listing: Listing) -> str:
    """MLflow leaves no space between cells or under a table. A wide one has to be a list."""
    if len(listing.header) <= _MOST_COLUMNS:
        table = _table(listing, lambda cell: escaped_for_mlflow(cell) + _SPACE)
        return f"{table}\n\n{_SPACE}"
    subject, *titles = listing.header
    lines = []
    for name, *cells in listing.rows:
        figures = [f"{title} {cell}" for title, cell in zip(titles, cells, strict=True) if cell]
        heading = escaped_for_mlflow(f"{subject}: {name}")
        lines.append(f"- **{heading}** · {escaped_for_mlflow(' · '.join(figures))}")
    return "\n".join(lines)
