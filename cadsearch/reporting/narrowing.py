"""A figure laid out again for a phone, where shrinking it would leave its text unreadable."""

import copy

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

NARROW_WIDTH = 3.3  # inches: one column of a journal's page, or a phone

_CHARACTERS_ACROSS = 52
_LEGEND_ROW = 0.18  # inches


def narrowed(wide: Figure) -> Figure:
    """A copy, with its panels one above another."""
    figure = copy.deepcopy(wide)
    cells = [axes.get_subplotspec() for axes in figure.axes]
    rows = max(cell.rowspan.stop for cell in cells if cell)
    height = min(wide.get_figheight() / rows, NARROW_WIDTH if _is_square(wide) else 99)
    column = figure.add_gridspec(len(cells), 1)
    for row, axes in enumerate(figure.axes):
        axes.set_subplotspec(column[row])
        _repeat_shared_axis(axes, figure.axes[0])
    legend_rows = sum(_restack(figure, legend) for legend in [*figure.legends])
    figure.set_size_inches(NARROW_WIDTH, height * len(cells) + _LEGEND_ROW * legend_rows)
    figure.set_layout_engine("constrained", hspace=0, h_pad=0.06)
    return figure


def _is_square(figure: Figure) -> bool:
    return any(axes.get_box_aspect() for axes in figure.axes)


def _repeat_shared_axis(axes: Axes, first: Axes) -> None:
    if axes.get_shared_y_axes().joined(axes, first):
        axes.tick_params(axis="y", labelleft=True)
        axes.set_ylabel(first.get_ylabel())


def _restack(figure: Figure, legend: Legend) -> int:
    """Returns the number of rows that it gains."""
    names = [text.get_text() for text in legend.get_texts()]
    columns = max(_CHARACTERS_ACROSS // (max(map(len, names)) + 6), 1)
    figure.legends.remove(legend)  # its own remove() would act on the original
    handles = [handle for handle in legend.legend_handles if handle]
    new = figure.legend(
        handles, ["name"] * len(names), loc="outside upper center", ncols=columns, columnspacing=1
    )
    for text, name in zip(new.get_texts(), names, strict=True):
        text.set_text(name)
    return (len(names) - 1) // columns
