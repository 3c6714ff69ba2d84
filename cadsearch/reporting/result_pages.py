"""The reports of an evaluation, a comparison and a validation, and what all reports share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cadsearch.evaluation.figures import Assessment, ModelAssessment
from cadsearch.evaluation.records import SweepFacts
from cadsearch.evaluation.results import Comparison, Evaluation, LoggedEvaluation, Validation
from cadsearch.reporting import canvas, evidence, findings, patients, sentences, summaries, tripod
from cadsearch.reporting.assessment_charts import calibration_chart, curve_chart, decision_chart
from cadsearch.reporting.blocks import Block, Command, Listing, Notice, Section
from cadsearch.reporting.canvas import Chart, house_style
from cadsearch.reporting.comparison_charts import ComparisonCharts
from cadsearch.reporting.group_charts import forest_chart, period_chart
from cadsearch.reporting.html import Page
from cadsearch.reporting.sentences import counted


def save_with_images(page: Page, folder: Path) -> None:
    if page.is_brief:
        canvas.stamp(_charts(page), page.written)
    (folder / "report.html").write_text(page.html(), encoding="utf-8")
    for chart in _charts(page):
        if page.is_brief:
            (folder / f"{chart.name}.svg").write_bytes(chart.svg)
        else:
            (folder / f"{chart.name}.png").write_bytes(chart.png)


def marked(page: Page, *, simulated: bool) -> Page:
    """The page, whose charts say so if its data are simulated."""
    if simulated:
        canvas.stamp(_charts(page), "Simulated data")
    return page


def _charts(page: Page) -> list[Chart]:
    return [x for section in page.sections for x in section.blocks if isinstance(x, Chart)]


def by_group(assessment: Assessment, *, is_brief: bool = False) -> Iterator[Block]:
    caption = "Each group's figures at the model's threshold."
    for number, (column, groups) in enumerate(assessment.groups_by_column.items(), 1):
        if not is_brief:
            yield forest_chart(f"groups-{number}", f"By {column}", caption, groups)
        yield from evidence.by_group(column, groups)
    yield from evidence.on_groups(assessment)


def risks(assessment: Assessment, whom: str, *, is_brief: bool = False) -> Iterator[Block]:
    found = assessment.probabilities
    curves = assessment.curves
    yield evidence.probabilities(found)
    if curves and not is_brief:
        if found:
            yield calibration_chart(found, curves, whom)
        yield decision_chart(found, curves, assessment.outcome, whom, assessment.baselines)


def leaning(shares: Mapping[str, float], *, is_brief: bool = False) -> Block:
    if is_brief or not shares:
        return evidence.leaning(shares)
    drawing = canvas.shares(shares, "Share of the movement in scores")
    return Chart("features", "What the model leans on", evidence.LEANING_EXPLAINED, drawing)


def ranking_title(is_estimate: bool) -> str:
    return "Out of fold" if is_estimate else "On the hold-out"


@house_style()
def evaluation_page(result: Evaluation, record: Sequence[LoggedEvaluation]) -> Page:
    blocks = [*summaries.evaluation_decision(result), evidence.ranking(result)]
    if result.ranking and result.outcome.sees_the_lowest:
        blocks.append(sentences.OSPS_EXPLAINED)
    periods = []
    if found := result.monitoring:
        periods = [period_chart(found, result.threshold), *evidence.by_period(found)]
    whom = f"the patients of {result.data}"
    baselines: list[Block] = [*map(evidence.baseline, result.baselines)]
    if any(each.roc for each in result.baselines):
        baselines.append(curve_chart(result, whom, has_candidates=False))
    sections = [
        Section("Result", blocks),
        Section("Warnings", [Notice(x) for x in result.warnings if x not in result.alarms]),
        Section("Over time", periods),
        Section("Against the baselines", baselines),
        Section("By group", by_group(result)),
        Section("Probabilities and net benefit", risks(result, whom)),
        Section("The model", [leaning(result.leans_on)]),
        Section("Its record", [evidence.evaluations(record)]),
    ]
    page = Page(summaries.summary(result).title, "An evaluation at its threshold", sections)
    return marked(page, simulated=result.simulated)


@house_style()
def comparison_page(
    comparison: Comparison,
    assessments: Mapping[str, ModelAssessment],
    sweeps: Sequence[SweepFacts],
    *,
    is_brief: bool = False,
) -> Page:
    """A comparison's report.

    ``assessments`` are by model URI. ``sweeps`` are those that the store still has.
    """
    result = [*summaries.summary(comparison).blocks, findings.paired_differences(comparison)]
    charts: Iterable[Chart] = []
    if assessments:
        drawn = ComparisonCharts(comparison, assessments)
        has_candidates = all(facts.has_candidates for facts in sweeps)
        charts = drawn.aucs() if is_brief else drawn.all(has_candidates=has_candidates)
    caption = "Patients and events per split, the same for every method."
    sections = [
        Section("Result", result),
        Section("Warnings", [Notice(str(each)) for each in comparison.caveats]),
        Section(ranking_title(comparison.is_estimate), charts),
        Section("Patients", [patients.splits(facts, caption) for facts in sweeps[:1]]),
        Section("Reproducing it", _provenance(comparison, sweeps)),
    ]
    methods = counted(len({each.method for each in comparison.methods}), "method")
    subtitle = f"A comparison of {methods} on {summaries.data_of(comparison)}"
    page = Page(comparison.name, subtitle, sections, is_brief)
    return marked(page, simulated=comparison.simulated)


def _provenance(comparison: Comparison, sweeps: Sequence[SweepFacts]) -> Iterator[Block]:
    yield Command(comparison.command)
    if versions := dict.fromkeys(" ".join(pair) for x in sweeps for pair in x.versions.items()):
        yield f"Its sweeps began with {', '.join(versions)}."
    rows = [
        [each.sweep, each.model_uri or "", f"{each.trials:,}", f"{each.seconds:,.0f}"]
        for each in comparison.methods
        if each.sweep
    ]
    caption = "The sweeps, in the order of the first table. Each can be reported by its name."
    yield Listing(["Sweep", "Model", "Trials", "Worker seconds"], rows, caption)


@house_style()
def validation_page(validation: Validation, *, is_brief: bool = False) -> Page:
    result = summaries.summary(validation).blocks
    sites = validation.sites
    if sites:
        whose = (
            "Each site is judged by a model and a threshold that came from the other sites alone."
        )
        result += [
            f"{whose} The figures say how this way of building a model travels, and are not those "
            "of any one model. They are not pooled, since a pooled figure can hide a site.",
            forest_chart("sites", "Each site, left out in turn", whose, sites),
        ]
    rows = [[site.name, site.sweep, site.model_uri] for site in sites]
    caption = "The sweeps. Each can be reported by its name."
    sweeps = Listing(["Left out", "Sweep", "Model"], rows, caption)
    sections = [
        Section("Result", result),
        Section("Warnings", map(Notice, validation.warnings)),
        Section("Reproducing it", [Command(validation.command), sweeps]),
        Section("For a paper", [tripod.of_validation(validation)]),
    ]
    data = summaries.data_of(validation)
    subtitle = f"A validation of {validation.space} on {data}, by {validation.by}"
    page = Page(validation.name, subtitle, sections, is_brief)
    return marked(page, simulated=validation.simulated)
