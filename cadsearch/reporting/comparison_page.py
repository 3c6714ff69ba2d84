"""A comparison's report."""

from collections.abc import Mapping, Sequence

from cadsearch.evaluation.records import Comparison, SweepFacts, Verdict
from cadsearch.reporting import sentences, tables
from cadsearch.reporting.canvas import house_style, mark_as_simulated
from cadsearch.reporting.comparison_figures import ComparisonCharts
from cadsearch.reporting.page import Block, Command, Listing, Notice, Page, Section
from cadsearch.spec.objective import objective_title


@house_style()
def comparison_page(
    comparison: Comparison, verdicts: Mapping[str, Verdict], sweeps: Sequence[SweepFacts]
) -> Page:
    """``verdicts`` are by model URI. ``sweeps`` are those that the store still has."""
    warnings = list(dict.fromkeys(warning for facts in sweeps for warning in facts.warnings))
    sections = [
        Section("Result", _result(comparison, len(warnings))),
        Section("On the hold-out", _evidence(comparison, verdicts)),
        Section("Patients", _patients(sweeps)),
        Section("Warnings", [*map(Notice, warnings)]),
        Section("Reproducing it", _provenance(comparison, sweeps)),
    ]
    methods = sentences.counted(len({each.method for each in comparison.methods}), "method")
    data = comparison.data + " (simulated)" * comparison.simulated
    page = Page(comparison.name, f"A comparison of {methods} on {data}", sections)
    if comparison.simulated:
        mark_as_simulated(page.charts)
    return page


def _result(comparison: Comparison, warnings: int) -> list[Block]:
    findings = [text for text in sentences.findings(comparison) if text != sentences.SIMULATED]
    caption = (
        f"Search {objective_title(comparison.objective)} picks the winner; the other figures are "
        f"from the hold-out. {sentences.OSPS_EXPLAINED} It has no interval, and OSPS@1 lets one "
        "positive go."
    )
    if comparison.objective == "gmean":
        caption += " G-mean, sensitivity and specificity are over candidates, at score 0."
    header, rows = tables.comparison_table(comparison)
    without_seconds = header[:-1], [row[:-1] for row in rows]
    return [
        *map(Notice, sentences.cautions(comparison.simulated, warnings)),
        *findings,
        Listing(caption, without_seconds),
    ]


def _evidence(comparison: Comparison, verdicts: Mapping[str, Verdict]) -> list[Block]:
    if not verdicts:
        return []
    whom = sentences.holdout_patients(
        next(iter(verdicts.values())).assessment, comparison.simulated
    )
    charts = ComparisonCharts(comparison, verdicts, whom)
    return [*charts.trends(), *charts.aucs(), *charts.optimism(), *charts.rocs()]


def _patients(sweeps: Sequence[SweepFacts]) -> list[Block]:
    caption = "Patients and events per split, the same for every method."
    return [Listing(caption, tables.splits(facts)) for facts in sweeps[:1]]


def _provenance(comparison: Comparison, sweeps: Sequence[SweepFacts]) -> list[Block]:
    versions = dict.fromkeys(" ".join(pair) for each in sweeps for pair in each.versions.items())
    rows = [
        [each.sweep, each.model_uri or "", f"{each.trials:,}", f"{each.seconds:,.0f}"]
        for each in comparison.methods
        if each.sweep
    ]
    caption = "The sweeps, in the order of the first table. Each can be reported by its name."
    return [
        Command(comparison.command),
        *[f"Its sweeps began with {', '.join(versions)}."] * bool(versions),
        *[Listing(caption, (["Sweep", "Model", "Trials", "Worker seconds"], rows))] * bool(rows),
    ]
