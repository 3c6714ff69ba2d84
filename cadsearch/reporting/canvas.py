"""What all figures share: one style, one palette, and turning them into images."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from cadsearch.arrays import Floats
from cadsearch.reporting.narrowing import narrowed

Item = TypeVar("Item")

# Okabe and Ito's palette, which stays apart under every common colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY = "#E69F00", "#56B4E9"
INK, GREY, WASH = "#1a1a1a", "#8a8a8a", "#eeeeee"

WIDTH = 7.0  # inches: both columns of a journal's page
CROWD = 500  # more marks than this are drawn as pixels, to keep the page small

_LONGEST_LABEL = 32
_CHARACTERS_ACROSS = 100
_METADATA = {"svg": ["Creator", "Date", "Format", "Type"], "png": ["Software"]}  # left out
_STYLE: dict[str, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.handletextpad": 0.5,
    "figure.constrained_layout.hspace": 0.07,
    "figure.constrained_layout.wspace": 0.05,
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "cadsearch",
    "text.parse_math": False,  # a $ in a name is a dollar sign
}


@contextmanager
def house_style() -> Iterator[None]:
    """Independent of the caller's matplotlib settings, which are put back afterwards."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        yield


@dataclass(frozen=True)
class Chart:
    """``name`` names its image file, so it never holds a user's text.

    Attributes:
        narrow: The same for a phone's screen, where stacking its panels would not do.
    """

    name: str
    title: str
    caption: str
    figure: Figure
    narrow: Figure | None = None

    @cached_property
    def svg(self) -> bytes:
        return _saved(self.figure, "svg")

    @cached_property
    @house_style()
    def narrow_svg(self) -> bytes:
        return _saved(self.narrow or narrowed(self.figure), "svg")

    @cached_property
    def png(self) -> bytes:
        return _saved(self.figure, "png")


@house_style()
def _saved(figure: Figure, kind: str) -> bytes:
    # savefig would draw everything twice, for the sake of a layout that is needed only once.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    image = io.BytesIO()
    figure.savefig(image, format=kind, metadata=dict.fromkeys(_METADATA[kind]))
    return image.getvalue()


def mark_as_simulated(charts: Sequence[Chart]) -> None:
    stamp(charts, "Simulated data")


def stamp(charts: Sequence[Chart], words: str) -> None:
    """An image travels without its caption."""
    for chart in charts:
        for figure in filter(None, [chart.figure, chart.narrow]):
            whole = " · ".join(filter(None, [figure.get_supxlabel(), words]))
            figure.supxlabel(whole, x=0.995, ha="right", size=7.5, color=GREY)


def panels(
    count: int, height: float, columns: int = 3, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """``height`` is that of one row, in inches."""
    columns = 2 if count == 4 else min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, 0.5 + height * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def in_batches(items: Sequence[Item], size: int) -> Iterator[tuple[str, Sequence[Item]]]:
    """As many panels as fit a printed page, each batch with the suffix of its file name."""
    for batch, start in enumerate(range(0, len(items), size), 1):
        yield f"-{batch}" * (batch > 1), items[start : start + size]


def label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's text, short enough to leave room for the plot, and legal in SVG."""
    shown = "".join(each if each.isprintable() else " " for each in str(text))
    half = longest // 2
    return shown if len(shown) <= longest else f"{shown[: half - 1]}…{shown[-half:]}"


def legend_above(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    names = [label(name) for name, _ in entries]
    widths = [len(name) + 8 for name in names]
    columns = len(names) if sum(widths) <= _CHARACTERS_ACROSS else _CHARACTERS_ACROSS // max(widths)
    legend = figure.legend(
        [artist for _, artist in entries],
        ["name"] * len(names),  # some releases drop a label that starts with an underscore
        loc="outside upper center",
        ncols=columns,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def jitter(count: int) -> Floats:
    """Offsets within ±1 that keep neighbours apart, and are the same every time."""
    golden = (math.sqrt(5) - 1) / 2
    return 2 * ((0.5 + golden * np.arange(count)) % 1) - 1


def log_x(axes: Axes) -> None:
    """With plain numbers as ticks, since the default ones need math text."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    if high / low < 200:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 60 else (1, 3)))
    else:
        axes.xaxis.set_major_locator(LogLocator(numticks=5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def roc_frame(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="1 − specificity", ylabel="Sensitivity")
    axes.set_box_aspect(1)


def zoomed(shares: Sequence[float | None]) -> tuple[float, float]:
    """Limits around some shares, never so tight that a trifle looks like a difference."""
    values = with_gaps(shares)
    if np.isnan(values).all():
        return 0.0, 1.0
    high = min(max(np.nanmax(values) + 0.03, 0.15), 1.0)
    return max(min(np.nanmin(values) - 0.03, high - 0.15), 0.0) - 0.01, high + 0.01


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Row 0 is at the top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def with_gaps(values: Sequence[float | None]) -> Floats:
    """None becomes NaN, which is not drawn."""
    return np.array(values, dtype=float)
