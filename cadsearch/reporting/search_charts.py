"""A search's charts: its history, its parameters, its optimism and its timeline."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import Fit, Trial, ranked
from cadsearch.evaluation.results import SweepResult
from cadsearch.reporting import canvas
from cadsearch.reporting.canvas import BLUE, GREY, INK, ORANGE, VERMILION, Chart
from cadsearch.reporting.sentences import counted, parameter, side
from cadsearch.spec.domains import Value
from cadsearch.spec.objective import (
    metric_name,
    objective_title,
    sensitivity_floor,
    tolerated_misses,
)

Process = tuple[str, int]  # a host, and a process id there
Lane = tuple[str, int]  # a host, and a row of the timeline among that host's

_MOST_CATEGORIES = 8
_PANELS_PER_FIGURE = 12
_TRIALS_PER_PARAMETER = 10
_MARKS: dict[str, dict[str, Any]] = {
    "Finished": {"marker": "o", "color": BLUE, "alpha": 0.7, "markeredgewidth": 0},
    "Pruned": {"marker": "o", "color": GREY, "fillstyle": "none", "markeredgewidth": 0.7},
    "Nothing to learn": {"marker": "v", "color": ORANGE, "markeredgewidth": 0},
    "Failed": {"marker": "x", "color": INK, "clip_on": False},
    "Winner": {"marker": "*", "color": VERMILION, "markersize": 11, "markeredgewidth": 0},
    "In the model": {"marker": "*", "color": VERMILION, "markersize": 9, "markeredgewidth": 0},
}
_REMARKS = {
    "Pruned": "A pruned trial's figure is from its first folds or epochs only.",
    "Nothing to learn": "A trial with nothing to learn counts as 0.",
    "Failed": "Failed trials have no figure, and sit on the axis.",
}
_PAUSE_SECONDS = 10
_MOST_NAMED_LANES = 24
_COLOURS = {"finished": BLUE, "pruned": "#bbbbbb", "failed": VERMILION}


def history_chart(sweep: SweepResult) -> Chart:
    drawing, [axes] = canvas.panels(1, 2.2)
    marks = _draw_trials(axes, sweep, sweep.history, lambda trial: trial.number)
    spec = sweep.facts.specification
    patients = sweep.facts.counts["search"]["patients"]
    if not sweep.has_outer_searches:
        able = sorted(ranked(sweep.history), key=lambda trial: trial.number)
        best = np.maximum.accumulate([trial.value or 0.0 for trial in able])
        numbers = [trial.number for trial in (*able, sweep.history[-1])]
        [marks["Best so far"]] = axes.step(
            numbers, [*best, best[-1]], where="post", color=INK, linewidth=0.9, zorder=1
        )
    axes.set(xlabel="Trial", ylabel=_search_title(sweep), ylim=_limits(sweep))
    axes.locator_params("x", integer=True, min_n_ticks=1, nbins=10, steps=[1, 2, 5, 10])
    canvas.legend_above(drawing, marks)
    whom = (
        "the patients outside its outer fold"
        if sweep.has_outer_searches
        else f"the {patients:,} search patients"
    )
    caption = (
        f"Each trial's figure over {counted(spec.folds * spec.repeats, 'fold')} of {whom}. "
        "It ranks trials, and is not the model's performance."
    )
    if sweep.has_outer_searches:
        caption += f" The {spec.nested} outer folds' searches take turns."
    remarks = [remark for kind, remark in _REMARKS.items() if kind in marks]
    return Chart("search-history", "Search history", " ".join([caption, *remarks]), drawing)


def parameter_charts(sweep: SweepResult) -> Iterator[Chart]:
    paths = [path for path in sweep.facts.searched if _tried_values(sweep.history, path)]
    title = _search_title(sweep)
    caption = (
        "One mark per trial that has the parameter, by its search folds. The other parameters "
        "vary too, so a trend need not be this one's doing."
    )
    for suffix, batch in canvas.in_batches(paths, _PANELS_PER_FIGURE):
        drawing, grid = canvas.panels(len(batch), 1.9, sharey=True)
        marks: dict[str, Artist] = {}
        for axes, path in zip(grid, batch, strict=True):
            marks |= _draw_parameter(axes, sweep, path)
            axes.set_ylim(_limits(sweep))
            if (cell := axes.get_subplotspec()) and cell.is_first_col():
                axes.set_ylabel(title)
        if any(axes.get_xticklabels()[0].get_rotation() for axes in grid):
            drawing.set_figheight(1.25 * drawing.get_figheight())
        canvas.legend_above(drawing, {kind: marks[kind] for kind in _MARKS if kind in marks})
        yield Chart(f"parameters{suffix}", f"{title} by parameter", caption, drawing)


def importance_chart(found: Mapping[str, float], sweep: SweepResult) -> Chart:
    finished = len(ranked(sweep.history))
    needed = _TRIALS_PER_PARAMETER * len(found)
    caption = (
        f"Optuna's PED-ANOVA over {counted(finished, 'finished trial')}: how far each parameter's "
        "values in the best trials differ from those in all. The shares add up to 1 even where no "
        "parameter matters, and hold only for the values that were tried."
    )
    if finished < needed:
        caption += f" With fewer than {needed} trials, they mean little."
    drawing = canvas.shares(found, "Share of the importance", GREY if finished < needed else BLUE)
    return Chart("importances", "Parameter importances", caption, drawing)


def _search_title(sweep: SweepResult) -> str:
    return f"Search {objective_title(sweep.facts.specification.objective)}"


def _limits(sweep: SweepResult) -> tuple[float, float]:
    return canvas.zoomed([trial.value for trial in sweep.history])


def _kind(trial: Trial) -> str:
    is_empty = trial.state == "finished" and not trial.folds
    return "Nothing to learn" if is_empty else trial.state.capitalize()


def _draw_trials(
    axes: Axes, sweep: SweepResult, trials: Sequence[Trial], place: Callable[[Trial], Any]
) -> dict[str, Artist]:
    """Draw the trials, and return a mark of each kind that was drawn, for the legend."""
    is_crowd = len(trials) > canvas.CROWD
    marks: dict[str, Artist] = {}
    members = {each.trial for each in sweep.ensemble}
    starred = {"In the model": members} if members else {"Winner": {sweep.best.number}}
    for kind, look in _MARKS.items():
        chosen = [x for x in trials if _kind(x) == kind or x.number in starred.get(kind, ())]
        if chosen:
            [marks[kind]] = axes.plot(
                [place(trial) for trial in chosen],
                [trial.value or 0.0 for trial in chosen],
                transform=axes.get_xaxis_transform() if kind == "Failed" else axes.transData,
                **{"linestyle": "", "markersize": 2.5 if is_crowd else 4.5, **look},
                rasterized=is_crowd,
            )
    axes.grid(axis="y")
    return marks


def _draw_parameter(axes: Axes, sweep: SweepResult, path: str) -> dict[str, Artist]:
    trials = [trial for trial in sweep.history if path in trial.params]
    values = _tried_values(trials, path)
    ranges = sweep.facts.ranges(path)
    axes.set_xlabel(canvas.label(path))
    if all(map(is_number, values)) and (ranges or len(values) > _MOST_CATEGORIES):
        is_log = sweep.facts.is_logarithmic(path) and np.min(np.array(values)) > 0
        axes.set_xscale("log" if is_log else "linear")
        axes.update_datalim([(r[end], 0) for r in ranges for end in ("low", "high")], updatey=False)
        marks = _draw_trials(axes, sweep, trials, lambda trial: trial.params[path])
        if is_log:
            canvas.log_x(axes)
        else:
            axes.locator_params("x", nbins=4, integer=all(type(value) is int for value in values))
        return marks
    offsets = 0.2 * canvas.jitter(trials[-1].number + 1)
    marks = _draw_trials(
        axes, sweep, trials, lambda t: values.index(t.params[path]) + offsets[t.number]
    )
    names = [canvas.label(parameter(value)) for value in values]
    is_crowded = len(names) * max(map(len, names)) > 26
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(len(values)), names, **slant)
    axes.set_xlim(-0.5, len(values) - 0.5)
    return marks


def _tried_values(trials: Sequence[Trial], path: str) -> list[Value]:
    """Numbers in rising order, then the rest by name."""
    values = {trial.params[path] for trial in trials if path in trial.params}
    return sorted(values, key=lambda v: (0, v, "") if is_number(v) else (1, 0, str(v)))


def is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def holdout_value(assessment: ModelAssessment, objective: str) -> float | None:
    """The objective's value on the hold-out.

    It is None where the hold-out has too few positives, or no labelled candidates, to measure it.
    """
    ranking = assessment.ranking
    if objective == "auc":
        return ranking.auc
    if objective == "gmean":
        return ranking.candidates.gmean if ranking.candidates else None
    if floor := sensitivity_floor(objective):
        return assessment.curves.partial_aucs.get(round(100 * floor))
    return assessment.curves.specificities.get(tolerated_misses(objective))


def optimism_chart(sweep: SweepResult, whom: str) -> Chart:
    spec = sweep.facts.specification
    metrics = list(dict.fromkeys([spec.objective, "osps", "auc"]))
    drawing, [axes] = canvas.panels(1, 0.4 + 0.35 * len(metrics))
    searched = []
    for row, metric in enumerate(metrics):
        folds = [v for trial in sweep.leaders for v in trial.folds.get(metric_name(metric), [])]
        [fold] = axes.plot(folds, [row] * len(folds), "|", color=GREY, markersize=12)
        searched.append(fmean(folds) if folds else None)
    held_out = [holdout_value(sweep.assessment, metric) for metric in metrics]
    judge = side(bool(spec.nested))
    marks = draw_pairs(axes, [*map(objective_title, metrics)], searched, held_out, judge)
    canvas.legend_above(drawing, {"One search fold": fold, **marks})
    searched_share = 1 - 1 / spec.nested if sweep.has_outer_searches else 1
    positives = searched_share * sweep.facts.counts["search"]["positive_patients"]
    few = f": a fold has about {positives / spec.folds:.0f}" if spec.folds > 1 else ""
    caption = (
        f"{_what_is_paired(sweep)} on {whom}. Only the {judge.lower()} figures measure "
        "performance. A search figure tends to be higher, because its trial was picked for it, and "
        f"because OSPS is higher with few positives{few}."
    )
    title = f"Search against {judge.lower()} figures"
    return Chart("search-against-holdout", title, caption, drawing)


def _what_is_paired(sweep: SweepResult) -> str:
    number = sweep.best.number
    if sweep.has_outer_searches:
        return "Each outer fold's best trial in its search folds, and those folds' models"
    if sweep.nested:
        return f"The best single trial, {number}, in the search folds, and the outer folds' models"
    if sweep.ensemble:
        return f"The best single trial, {number}, in the search folds, and the whole ensemble"
    model = "its refitted model" if sweep.facts.specification.refit else "its fold models' mean"
    return f"Trial {number} in the search folds, and {model}"


def draw_pairs(
    axes: Axes,
    names: Sequence[str],
    searched: Sequence[float | None],
    held_out: Sequence[float | None],
    judge: str,
) -> dict[str, Artist]:
    """Draw a row with both figures for each name, and return the legend's entries."""
    rows = range(len(names))
    for row, pair in enumerate(zip(searched, held_out, strict=True)):
        axes.plot(canvas.with_gaps(pair), [row, row], color=GREY, linewidth=0.9)
    [search] = axes.plot(canvas.with_gaps(searched), rows, "o", color=INK, mfc="white", ms=7)
    [holdout] = axes.plot(canvas.with_gaps(held_out), rows, "o", color=BLUE)
    canvas.name_rows(axes, names)
    axes.set_xlim(-0.03, 1.03)
    return {"Search, mean of folds": search, judge: holdout}


def timeline_chart(trials: Sequence[Trial]) -> Chart:
    spans = [(fit, _COLOURS[trial.state]) for trial in trials for fit in trial.spans]
    fits, colours = zip(*spans, strict=True)
    starts, pauses = without_pauses(fits)
    lane_of = lanes(fits)
    rows = sorted(set(lane_of.values()))
    end = max(start + fit.seconds for start, fit in zip(starts, fits, strict=True))
    unit, size = _time_unit(end)
    drawing, [axes] = canvas.panels(1, 0.65 + 0.22 * min(len(rows), _MOST_NAMED_LANES))
    is_crowd = len(fits) > canvas.CROWD
    in_lane = defaultdict(list)
    for number, fit in enumerate(fits):
        in_lane[lane_of[fit.host, fit.worker]].append(number)
    for row, own in enumerate(in_lane[lane] for lane in rows):
        axes.broken_barh(
            [(starts[n] / size, fits[n].seconds / size) for n in own],
            (row - 0.35, 0.7),
            facecolors=[colours[n] for n in own],
            edgecolor="white",
            linewidth=0 if is_crowd else 0.5,
            rasterized=is_crowd,
        )
    for pause in pauses:
        axes.axvline(pause / size, color=INK, linewidth=0.8, linestyle=":")
    hosts = sorted({host for host, _ in rows if host})
    names = [_lane_name(host, place, hosts) for host, place in rows]
    canvas.name_rows(axes, names)
    if len(rows) > _MOST_NAMED_LANES:
        axes.set(yticks=[], ylabel=counted(len(rows), "worker"))
    axes.set_xlim(left=0)
    states = [state for state in _COLOURS if any(trial.state == state for trial in trials)]
    if len(states) > 1:
        canvas.legend_above(drawing, {x.capitalize(): Patch(color=_COLOURS[x]) for x in states})
    each = "fold" if any(trial.fits for trial in trials) else "trial"
    caption = f"One bar per {each}, on {counted(max(len(hosts), 1), 'machine')}."
    title = f"{unit} since the first trial began"
    if pauses:
        title += ", without pauses"
        caption += " A dotted line stands for a pause, such as before a resume."
    axes.set_xlabel(title)
    return Chart("worker-timeline", "Worker timeline", caption, drawing)


def _time_unit(seconds: float) -> tuple[str, int]:
    """The unit for an axis of that length, and its seconds."""
    if seconds > 18_000:
        return "Hours", 3600
    return ("Minutes", 60) if seconds > 300 else ("Seconds", 1)


def without_pauses(fits: Sequence[Fit]) -> tuple[list[float], list[float]]:
    """Each fit's start, on a clock that stops during long pauses, and where it stopped."""
    origin = min(fit.started for fit in fits)
    busy_until = origin
    starts = [0.0] * len(fits)
    pauses = []
    for place, fit in sorted(enumerate(fits), key=lambda each: each[1].started):
        if fit.started - busy_until > _PAUSE_SECONDS:
            pauses.append(busy_until - origin)
            origin += fit.started - busy_until
        starts[place] = fit.started - origin
        busy_until = max(busy_until, fit.started + fit.seconds)
    return starts, pauses


def lanes(fits: Sequence[Fit]) -> dict[Process, Lane]:
    """Each process's lane. It takes over that of one that has ended, so a resume adds none."""
    spans: dict[Process, tuple[float, float]] = {}
    for fit in sorted(fits, key=lambda fit: fit.started):
        first, _ = spans.get((fit.host, fit.worker), (fit.started, 0))
        spans[fit.host, fit.worker] = first, fit.started + fit.seconds
    taken_until: dict[Lane, float] = {}
    lane_of = {}
    for (host, worker), (first, last) in spans.items():
        place = 1
        while taken_until.get((host, place), first) > first:
            place += 1
        lane_of[host, worker] = (host, place)
        taken_until[host, place] = last
    return lane_of


def _lane_name(host: str, place: int, hosts: list[str]) -> str:
    if not host:
        return "Lost worker"
    if len(hosts) == 1:
        return f"Worker {place}"
    return f"Machine {hosts.index(host) + 1}, worker {place}"
