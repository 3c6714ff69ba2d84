"""Sweeps, trials, features and thresholds as tables."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from cadsearch.errors import listed
from cadsearch.evaluation.records import Trial
from cadsearch.evaluation.results import Comparison, FeatureSummary, Inspection, SweepListing
from cadsearch.metrics.threshold import Threshold
from cadsearch.reporting import sentences
from cadsearch.reporting.blocks import Listing
from cadsearch.reporting.sentences import bound, figure, parameter, promise_title, threshold_value
from cadsearch.spec.objective import objective_title

_MOST_REMARKS = 10
_COLUMNS_SHOWN = 50
_LEVELS_SHOWN = 5


def sweeps(listings: Sequence[SweepListing]) -> Listing:
    header = ["Sweep", "Data", "Status", "Trials", "Host", "Time left"]
    rows = [
        [
            each.name,
            sentences.data_name(each.data, each.simulated),
            each.status,
            f"{each.trials.total} of {each.budget}" if each.budget else str(each.trials.total),
            each.host or "",
            "" if each.seconds_left is None else str(timedelta(seconds=each.seconds_left)),
            "" if each.value is None else f"{objective_title(each.objective)} {figure(each.value)}",
            each.model_uri or "",
        ]
        for each in listings
    ]
    return Listing([*header, "Best trial's search figure", "Model"], rows)


def leaderboard(
    trials: Sequence[Trial], objective: str, paths: Sequence[str], caption: str = ""
) -> Listing:
    """The trials' search figures, and the parameters that ``paths`` name."""
    means = {} if objective == "auc" else {"auc": "Search AUC"}
    paths = [path for path in paths if any(path in trial.params for trial in trials)]
    header = ["Trial", f"Search {objective_title(objective)}", *means.values()]
    rows = [
        [
            str(trial.number),
            figure(trial.value),
            *(figure(trial.mean(metric)) for metric in means),
            *(parameter(trial.params.get(path, "")) for path in paths),
            f"{trial.seconds:.1f}",
        ]
        for trial in trials
    ]
    return Listing([*header, *_short_names(paths), "Seconds"], rows, caption)


def all_trials(trials: Sequence[Trial]) -> tuple[Listing, list[str]]:
    """Every trial with the parameters that differ, and the remarks that its last column numbers."""
    remarks = list(dict.fromkeys(filter(None, map(remark_on, trials))))
    marks = {remark: f"[{number}]" for number, remark in enumerate(remarks, 1)}
    paths = dict.fromkeys(path for trial in trials for path in trial.params)
    varying = [path for path in paths if len({trial.params.get(path) for trial in trials}) > 1]
    rows = [
        [
            str(trial.number),
            trial.state,
            figure(trial.value),
            *(parameter(trial.params.get(path, "")) for path in varying),
            f"{trial.seconds:.1f}",
            marks.get(remark_on(trial), ""),
        ]
        for trial in trials
    ]
    header = ["Trial", "State", "Search value", *_short_names(varying), "Seconds", "Note"]
    return Listing(header, rows), remarks


def remark_on(trial: Trial) -> str:
    return trial.error or " ".join(trial.notes)


def _short_names(paths: Sequence[str]) -> list[str]:
    """Short titles, such as ``gamma`` for ``strategy.gamma``, unless two steps share the name."""
    short = [path.removesuffix(".name").rpartition(".")[2] for path in paths]
    return [
        name if short.count(name) == 1 else path for name, path in zip(short, paths, strict=True)
    ]


def trial_remarks(trials: Sequence[Trial]) -> Listing:
    said = Counter(remark for trial in trials for remark in [trial.error, *trial.notes] if remark)
    rows = [[f"{count:,}", text] for text, count in said.most_common(_MOST_REMARKS)]
    return Listing(["Trials", "Remark"], rows, "The commonest errors and notes of the trials.")


def sides(result: Inspection) -> Listing:
    """The counts in all and, unless a sweep would be nested, on each side of the split."""
    search = result.split["search"]
    columns = {"All": {name: getattr(result, name) for name in search}}
    if not (result.feasibility and result.feasibility.is_nested):
        columns |= {"Search": search, "Hold-out": result.split["holdout"]}
    rows = [
        [name.replace("_", " ").capitalize(), *(f"{each[name]:,}" for each in columns.values())]
        for name in search
    ]
    return Listing(["", *columns], rows)


def features(columns: Sequence[FeatureSummary]) -> Listing:
    """The features. A wide table is cut short, and complete columns of numbers go first."""
    telling = sorted(columns, key=lambda column: (column.kind == "number", not column.gaps))
    shown = {column.name for column in telling[:_COLUMNS_SHOWN]}
    rows = [[x.name, x.kind, f"{x.gaps:,}", _values(x)] for x in columns if x.name in shown]
    return Listing(["Feature", "Kind", "Gaps", "Values"], rows)


def _values(column: FeatureSummary) -> str:
    if column.range:
        return "{:g} to {:g}".format(*column.range)
    levels = [f"{level} ({rows:,})" for level, rows in (column.levels or {}).items()]
    return listed(levels, _LEVELS_SHOWN)


def group_thresholds(threshold: Threshold) -> Listing:
    rows = [
        [
            name,
            f"{each.positives:,}",
            threshold_value(each),
            "–" if each.clears_nobody else f"at least {bound(each)}",
        ]
        for name, each in threshold.groups.items()
    ]
    header = [threshold.column, "Positives", "Threshold", promise_title(threshold.is_estimate)]
    caption = "Each group's threshold. Any other group, and one that is in doubt, clears nobody."
    return Listing(header, rows, caption)


def comparison_records(comparison: Comparison) -> list[dict[str, object]]:
    """The comparison's table for a program to read: flat, and at full precision."""
    records = []
    for each in comparison.methods:
        record = {"method": each.method, **each.condition, "simulated": comparison.simulated}
        record |= each.model_dump(include={"is_winner", "trials", "search_value", "search_osps"})
        if holdout := each.holdout:
            figures = holdout.model_dump(exclude={"candidates", "froc", "auc_interval"})
            figures["auc_low"], figures["auc_high"] = holdout.auc_interval
            record |= {f"holdout_{name}": value for name, value in figures.items()}
            record |= {f"candidate_{name}": value for name, value in holdout.candidates or ()}
        records.append({**record, **each.model_dump(include={"seconds", "model_uri", "reason"})})
    return records
