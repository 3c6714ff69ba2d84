"""What all figures share: one style, one palette, and turning them into images."""

import copy
import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import LogLocator, NullFormatter

from cadsearch.arrays import Floats
from cadsearch.reporting.blocks import Picture

Item = TypeVar("Item")

# Okabe and Ito's palette, which stays apart under every common colour blindness.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"

INK = "#1a1a1a"
GREY = "#8a8a8a"
WASH = "#eeeeee"

WIDTH = 7.0  # inches: both columns of a journal's page
NARROW_WIDTH = 3.3  # inches: one column of a journal's page, or a phone
CROWD = 500  # more marks than this are drawn as pixels, to keep the page small
SHORT_LABEL = 18  # characters, for a narrow figure or a small panel

_LONGEST_LABEL = 32
_CHARACTERS_ACROSS = 100
_CHARACTERS_ACROSS_A_PHONE = 52
_LEGEND_ROW = 0.18  # inches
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
    """Draw in the reports' style, whatever the caller's matplotlib settings, and restore those."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        yield


@dataclass(frozen=True)
class Chart(Picture):
    """A drawn picture. ``narrow`` is the same for a phone, if stacking its panels will not do."""

    figure: Figure
    narrow: Figure | None = None

    @cached_property
    def svg(self) -> bytes:
        return _saved(self.figure, "svg")

    @cached_property
    @house_style()
    def narrow_svg(self) -> bytes:
        return _saved(self.narrow or _narrowed(self.figure), "svg")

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


def stamp(charts: Sequence[Chart], words: str) -> None:
    """Write the words in a corner of each figure, since an image may be shared uncaptioned."""
    for chart in charts:
        for figure in filter(None, [chart.figure, chart.narrow]):
            whole = " · ".join(filter(None, [figure.get_supxlabel(), words]))
            figure.supxlabel(whole, x=0.995, ha="right", size=7.5, color=GREY)


def panels(
    count: int, height: float, columns: int = 3, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of ``count`` panels. ``height`` is that of one row, in inches."""
    columns = 2 if count == 4 else min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, 0.5 + height * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def shares(by_name: Mapping[str, float], title: str, colour: str = BLUE) -> Figure:
    """A bar for each name, from the top down."""
    figure, [axes] = panels(1, 0.15 + 0.22 * len(by_name))
    axes.barh(range(len(by_name)), [*by_name.values()], height=0.6, color=colour)
    name_rows(axes, [label(name) for name in by_name])
    axes.set_xlabel(title)
    return figure


def in_batches(items: Sequence[Item], size: int) -> Iterator[tuple[str, Sequence[Item]]]:
    """As many panels as fit a printed page, each batch with the suffix of its file name."""
    for batch, start in enumerate(range(0, len(items), size), 1):
        yield f"-{batch}" if batch > 1 else "", items[start : start + size]


def label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's text, short enough to leave room for the plot, and legal in SVG."""
    shown = "".join(each if each.isprintable() else " " for each in str(text))
    half = longest // 2
    return shown if len(shown) <= longest else f"{shown[: half - 1]}…{shown[-half:]}"


def legend_above(figure: Figure, entries: Mapping[str, Artist]) -> None:
    names = [label(name) for name in entries]
    widths = [len(name) + 8 for name in names]
    columns = len(names) if sum(widths) <= _CHARACTERS_ACROSS else _CHARACTERS_ACROSS // max(widths)
    _add_legend(figure, list(entries.values()), names, ncols=columns)


def _add_legend(figure: Figure, marks: Sequence[Artist], names: Sequence[str], **look: Any) -> None:
    # Some releases drop a label that starts with an underscore.
    legend = figure.legend(marks, ["name"] * len(names), loc="outside upper center", **look)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def jitter(count: int) -> Floats:
    """Offsets within ±1 that keep neighbours apart, and are the same every time."""
    golden = (math.sqrt(5) - 1) / 2
    return 2 * ((0.5 + golden * np.arange(count)) % 1) - 1


def log_x(axes: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers as ticks: the default ones need math text."""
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
    """Label the y axis with a name for each row. Row 0 is at the top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def no_figure(axes: Axes, row: int, why: str) -> None:
    """Say across a row why nothing is drawn in it."""
    across = axes.get_yaxis_transform()
    axes.text(0.5, row, why, transform=across, ha="center", va="center", color=GREY)


def with_gaps(values: Sequence[float | None]) -> Floats:
    """The values as an array, in which None becomes NaN and so is not drawn."""
    return np.array(values, dtype=float)


def _narrowed(wide: Figure) -> Figure:
    """A copy of the figure, with its panels one above another."""
    figure = copy.deepcopy(wide)
    cells = [axes.get_subplotspec() for axes in figure.axes]
    rows = max(cell.rowspan.stop for cell in cells if cell)
    height = wide.get_figheight() / rows
    if any(axes.get_box_aspect() for axes in wide.axes):
        height = min(height, NARROW_WIDTH)
    column = figure.add_gridspec(len(cells), 1)
    first = figure.axes[0]
    for row, axes in enumerate(figure.axes):
        axes.set_subplotspec(column[row])
        if axes.get_shared_y_axes().joined(axes, first):
            axes.tick_params(axis="y", labelleft=True)
            axes.set_ylabel(first.get_ylabel())
    legend_rows = sum(_restack(figure, legend) for legend in [*figure.legends])
    figure.set_size_inches(NARROW_WIDTH, height * len(cells) + _LEGEND_ROW * legend_rows)
    figure.set_layout_engine("constrained", hspace=0, h_pad=0.06)
    return figure


def _restack(figure: Figure, legend: Legend) -> int:
    """Lay the legend out for a narrow figure, and return the number of rows that it gains."""
    names = [text.get_text() for text in legend.get_texts()]
    columns = max(_CHARACTERS_ACROSS_A_PHONE // (max(map(len, names)) + 6), 1)
    figure.legends.remove(legend)  # its own remove() would act on the original
    handles = [handle for handle in legend.legend_handles if handle]
    _add_legend(figure, handles, names, ncols=columns, columnspacing=1)
    return (len(names) - 1) // columns
