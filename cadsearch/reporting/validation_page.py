"""A validation's report."""

from cadsearch.evaluation.records import Validation
from cadsearch.reporting import alarms, groups, sentences
from cadsearch.reporting.canvas import house_style, mark_as_simulated
from cadsearch.reporting.groups import forest_chart
from cadsearch.reporting.page import Alarm, Block, Command, Lead, Listing, Notice, Page, Section
from cadsearch.reporting.sweep_sections import tripod_of_validation


@house_style()
def validation_page(validation: Validation, *, is_brief: bool = False) -> Page:
    notices = sentences.cautions(validation.simulated, len(validation.warnings))
    notices += groups.skipped_sites(validation)
    leaks = alarms.of_sweeps(validation.caveats)
    sections = [
        Section("Result", [*map(Alarm, leaks), *map(Notice, notices), *_result(validation)]),
        Section("Warnings", [*map(Notice, validation.warnings)]),
        Section("Reproducing it", _provenance(validation)),
        Section("For a paper", tripod_of_validation() if validation.sites else []),
    ]
    data = validation.data + " (simulated)" * validation.simulated
    subtitle = f"A validation of {validation.space} on {data}, by {validation.by}"
    page = Page(validation.name, subtitle, sections, is_brief)
    if validation.simulated:
        mark_as_simulated(page.charts)
    return page


def _result(validation: Validation) -> list[Block]:
    if not (sites := validation.sites):
        return []
    whose = "Each site is judged by a model and a threshold that came from the other sites alone."
    explained = f"With 95% intervals. {groups.PROMISE_EXPLAINED}"
    return [
        Lead(groups.promises(sites)),
        f"{whose} The figures say how this way of building a model travels, and are not those of "
        "any one model. They are not pooled, since a pooled figure can hide a site.",
        *groups.group_findings(sites),
        forest_chart("sites", "Each site, left out in turn", whose, sites),
        Listing(explained, groups.group_table(validation.by, sites)),
        *groups.stops(sites),
        *groups.baselines_at(sites),
    ]


def _provenance(validation: Validation) -> list[Block]:
    rows = [[site.name, site.sweep, site.model_uri] for site in validation.sites]
    caption = "The sweeps. Each can be reported by its name."
    listing = Listing(caption, (["Left out", "Sweep", "Model"], rows))
    return [Command(validation.command), *[listing] * bool(rows)]
