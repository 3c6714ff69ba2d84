"""A comparison's charts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cadsearch.evaluation.figures import Curve, ModelAssessment
from cadsearch.evaluation.results import Comparison, MethodResult
from cadsearch.reporting import canvas, sentences
from cadsearch.reporting.assessment_charts import patient_roc
from cadsearch.reporting.canvas import BLUE, GREEN, INK, ORANGE, PURPLE, SKY, VERMILION, Chart
from cadsearch.reporting.findings import Rivals
from cadsearch.reporting.search_charts import draw_pairs, holdout_value, is_number
from cadsearch.spec.objective import objective_title

_PANELS_PER_FIGURE = 6
_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
_LINES = ("-", "--", "-.", (0, (1, 1)))
_ROC_HEIGHTS = {1: 4.0, 2: 3.0, 4: 3.0}  # inches, by the number of panels
_MARKERS = "os^Dv"


@dataclass(frozen=True)
class ComparisonCharts:
    """The charts of a comparison's report. ``assessments`` are by model URI."""

    comparison: Comparison
    assessments: Mapping[str, ModelAssessment]

    def all(self, *, has_candidates: bool) -> Iterator[Chart]:
        yield from self._trends()
        yield from self.aucs()
        yield from self._optimism()
        yield from self._rocs("patient", f"On {self._whom}.", patient_roc)
        if has_candidates and any(x.curves.candidate_roc for x in self.assessments.values()):
            caption = f"Over the labelled candidates of {self._whom}."
            yield from self._rocs("candidate", caption, lambda each: each.curves.candidate_roc)

    def aucs(self) -> Iterator[Chart]:
        caption = (
            f"On {self._whom}, with 95% intervals. The dotted line is "
            "chance. Overlap is no test of a difference: the table of paired differences is."
        )
        lows = [assessment.ranking.auc_interval[0] for assessment in self.assessments.values()]
        for suffix, groups in self._batches():
            drawing, grid = self._row_panels(groups)
            for axes, group in zip(grid, groups, strict=True):
                _draw_aucs(axes, group)
                axes.set(xlim=(min(0.5, *lows) - 0.04, 1.02), xlabel="Patient AUC")
            yield Chart(f"holdout-auc{suffix}", f"{self._side} AUC", caption, drawing)

    def _optimism(self) -> Iterator[Chart]:
        title = objective_title(self.comparison.objective)
        caption = (
            f"Each method's model in the search folds, and on {self._whom}. The search "
            f"figure ranks them, and only the {self._side.lower()} one measures performance."
        )
        everyone = self.comparison.methods
        limits = canvas.zoomed(
            [*(each.search_value for each in everyone), *map(self._holdout_value, everyone)]
        )
        for suffix, groups in self._batches():
            drawing, grid = self._row_panels(groups)
            for axes, group in zip(grid, groups, strict=True):
                names = [canvas.label(each.method) for each in group]
                searched = [each.search_value for each in group]
                held_out = [*map(self._holdout_value, group)]
                marks = draw_pairs(axes, names, searched, held_out, self._side)
                axes.set(xlim=limits, xlabel=title)
            canvas.legend_above(drawing, marks)
            name = f"search-against-holdout{suffix}"
            yield Chart(name, f"Search against {self._side.lower()} figures", caption, drawing)

    def _trends(self) -> Iterator[Chart]:
        """Charts of each method's result against the varied option that takes the most values.

        There is a panel for each value of the other options.
        """
        everyone = self.comparison.methods
        taken = {
            name: list(dict.fromkeys(each.condition[name] for each in everyone))
            for name in everyone[0].condition
        }
        name = max(taken, key=lambda name: len(taken[name]), default="")
        if len(taken.get(name, [])) < 2:
            return
        groups: dict[str, list[MethodResult]] = {}
        for each in everyone:
            rest = {other: value for other, value in each.condition.items() if other != name}
            groups.setdefault(sentences.condition(rest), []).append(each)
        title = f"{self._side} {objective_title(self.comparison.objective)}"
        caption = (
            f"On {self._whom}. Each point is one model, searched afresh under that condition and "
            "drawn without an interval, so small differences may be chance. Mind the axis's range."
        )
        for suffix, batch in canvas.in_batches([*groups], _PANELS_PER_FIGURE):
            drawing, grid = canvas.panels(len(batch), 2.5, 2, sharey=True)
            for axes, rest_in_words in zip(grid, batch, strict=True):
                self._draw_trend(axes, groups[rest_in_words], name, taken[name])
                axes.set(title=_title(rest_in_words), ylabel=title)
            canvas.legend_above(drawing, self._legend(with_markers=True))
            against = f"{title} against {name.replace('_', ' ')}"
            yield Chart(f"varied{suffix}", against, caption, drawing)

    def _rocs(
        self, level: str, caption: str, curve_of: Callable[[ModelAssessment], Curve | None]
    ) -> Iterator[Chart]:
        for suffix, groups in self._batches():
            drawing, grid = canvas.panels(len(groups), _ROC_HEIGHTS.get(len(groups), 2.3))
            for axes, group in zip(grid, groups, strict=True):
                for each in group:
                    if each.model_uri and (curve := curve_of(self.assessments[each.model_uri])):
                        axes.plot(*curve, **self._look(each.method), linewidth=1.2)
                canvas.roc_frame(axes)
                axes.set_title(_title(sentences.condition(group[0].condition)))
            canvas.legend_above(drawing, self._legend(with_markers=False))
            explained = f"{caption} The dotted diagonal is chance."
            yield Chart(f"{level}-roc{suffix}", f"{level.capitalize()} ROC", explained, drawing)

    def _draw_trend(self, axes: Axes, group: Rivals, name: str, values: list[Any]) -> None:
        places = values if all(map(is_number, values)) else list(range(len(values)))
        place_of = dict(zip(values, places, strict=True))
        for method in self._methods:
            own = [each for each in group if each.method == method]
            own.sort(key=lambda each: place_of[each.condition[name]])
            x = [place_of[each.condition[name]] for each in own]
            y = canvas.with_gaps([*map(self._holdout_value, own)])
            axes.plot(x, y, **self._look(method, with_marker=True), clip_on=False)
        if places is values and min(values) > 0 and max(values) >= 50 * min(values):
            canvas.log_x(axes)
        if len(values) <= 12 or places is not values:
            axes.set_xticks(places, [canvas.label(sentences.parameter(v)) for v in values])
        axes.set_ylim(canvas.zoomed([*map(self._holdout_value, self.comparison.methods)]))
        axes.set(xlabel=canvas.label(name.replace("_", " ")))
        axes.grid(axis="y")

    @property
    def _whom(self) -> str:
        return sentences.held_out_patients(
            next(iter(self.assessments.values())).ranking,
            is_estimate=self.comparison.is_estimate,
            simulated=self.comparison.simulated,
        )

    @property
    def _side(self) -> str:
        return sentences.side(self.comparison.is_estimate)

    @property
    def _methods(self) -> list[str]:
        return list(dict.fromkeys(each.method for each in self.comparison.methods if each.holdout))

    def _look(self, method: str, *, with_marker: bool = False) -> dict[str, Any]:
        """A method's line style, which is the same in every figure.

        Methods differ by line as well as by colour.
        """
        place = self._methods.index(method)
        return {
            "color": _COLOURS[place % len(_COLOURS)],
            "linestyle": _LINES[place % len(_LINES)],
            "marker": _MARKERS[place % len(_MARKERS)] if with_marker else "",
        }

    def _legend(self, *, with_markers: bool) -> dict[str, Line2D]:
        return {x: Line2D([], [], **self._look(x, with_marker=with_markers)) for x in self._methods}

    def _holdout_value(self, result: MethodResult) -> float | None:
        uri = result.model_uri
        return holdout_value(self.assessments[uri], self.comparison.objective) if uri else None

    def _batches(self) -> Iterator[tuple[str, Sequence[Rivals]]]:
        return canvas.in_batches(self.comparison.by_condition(), _PANELS_PER_FIGURE)

    def _row_panels(self, groups: Sequence[Rivals]) -> tuple[Figure, list[Axes]]:
        drawing, grid = canvas.panels(len(groups), 0.6 + 0.22 * len(groups[0]), sharey=True)
        for axes, group in zip(grid, groups, strict=True):
            axes.set_title(_title(sentences.condition(group[0].condition)))
        return drawing, grid


def _draw_aucs(axes: Axes, group: Rivals) -> None:
    for row, each in enumerate(group):
        if each.holdout:
            axes.plot(each.holdout.auc_interval, [row, row], color=BLUE)
            axes.plot(each.holdout.auc, row, "o", color=BLUE)
        else:
            canvas.no_figure(axes, row, "no result")
    axes.axvline(0.5, color=INK, linewidth=0.7, linestyle=":")
    canvas.name_rows(axes, [canvas.label(each.method) for each in group])


def _title(condition: str) -> str:
    return "\n".join(map(canvas.label, condition.split(", ")))
