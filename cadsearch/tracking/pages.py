"""What people read in MLflow's UI: addresses, views, descriptions and reports. None is a record."""

import base64
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from requests import HTTPError

from cadsearch.evaluation.records import SweepFacts
from cadsearch.spec.methods import CATALOGUE
from cadsearch.spec.objective import metric_name
from cadsearch.tracking import internals, tags
from cadsearch.tracking.ledger import IN_MODEL, RANK, SEARCH_FIGURE, Ledger, logarithm_of
from cadsearch.tracking.outages import with_retries
from cadsearch.tracking.store import Store, ignoring, retried

_MODE = "workflowType=machine_learning"  # or else the UI opens on its pages for language models
_SWEEPS_VIEW = "sweeps"
_RESULT = [
    f"metrics.`{name}`"
    for name in (SEARCH_FIGURE, "holdout_osps", "holdout_auc", "sensitivity_bound", "trials_done")
]
_RUN_NAME = "attributes.`Run Name`"  # MLflow's ids of the two columns that are always first
_CREATED = "runDateAndNestInfo"
_WIDTHS = {f"metrics.`{RANK}`": 60, "tags.`state`": 85, "tags.`sweep`": 200, "tags.`model`": 260}
_LONGEST_VIEW = 5000
_LONGEST_NAME = 100

REPORT_FOLDER = "report"

_DESCRIPTION = "mlflow.note.content"
_VERSIONS = "mlflow.modelVersions"
_LONGEST = 5000
_CUT_SHORT = "There is more in the report."
_SIGNATURE = "*Written by cadsearch on {:%Y-%m-%d at %H:%M} UTC. Notes below this line are kept.*"
_OURS = re.compile(r"\A.*?^\*Written by cadsearch on [^\n]*", re.DOTALL | re.MULTILINE)


def run_page(experiment_id: str, run_id: str, tab: str = "") -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}{tab}?{_MODE}"


def report_page(experiment_id: str, run_id: str) -> str:
    return run_page(experiment_id, run_id, "/artifacts/report/report.html")


def model_page(name: str) -> str:
    return f"#/models/{name}?{_MODE}"


def version_page(model_uri: str) -> str:
    name, number = model_uri.removeprefix("models:/").split("/")
    return f"#/models/{name}/versions/{number}?{_MODE}"


def view_page(experiment_id: str, run_id: str) -> str:
    """The address of the view that was saved for a run."""
    return f"#/experiments/{experiment_id}/runs?{_MODE}&viewStateShareKey={run_id}"


def sweeps_page(experiment_id: str) -> str:
    return view_page(experiment_id, _SWEEPS_VIEW)


def progress_page(experiment_id: str, run_id: str) -> str:
    """The address of the charts of a table that holds only that run.

    MLflow keeps reading a table's runs, whereas a run's own page never learns of a new metric.
    As a preview, the filter does not become the reader's own.
    """
    only = quote(f"attributes.run_id = '{run_id}'")
    query = f"{_MODE}&searchFilter={only}&isPreview=true&compareRunsMode=CHART"
    return f"#/experiments/{experiment_id}/runs?{query}"


def charts_page(experiment_id: str, run_id: str) -> str:
    return f"{view_page(experiment_id, run_id)}&compareRunsMode=CHART"


def save_leaderboard_view(ledger: Ledger) -> None:
    """Save the view of a sweep's trials, by their figures, since new ones have no rank yet."""
    facts = ledger.facts
    objective = f"cv_{metric_name(facts.specification.objective)}"
    groups = [*enumerate(parameter_groups(facts))]
    sections = [
        {"uuid": f"s{number}", "name": title, "display": True, "columns": 1, "cardHeight": 420}
        for number, (title, _) in groups
    ]
    charts = [
        {
            "uuid": f"c{number}",
            "type": "PARALLEL",
            "selectedParams": [path for path in paths if not facts.is_logarithmic(path)],
            "selectedMetrics": [*map(logarithm_of, filter(facts.is_logarithmic, paths)), objective],
            "metricSectionId": f"s{number}",
        }
        for number, (_, paths) in groups
    ]
    columns = [
        *(f"metrics.`{name}`" for name in (RANK, objective, IN_MODEL)),
        "tags.`state`",
        *(f"params.`{path}`" for path in _choices_first(facts.searched)),
    ]
    view = {
        "searchFilter": f"tags.`{tags.PARENT}` = '{ledger.run_id}'",
        "orderByKey": f"metrics.`{objective}`",
        "selectedColumns": columns,
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": sections,
        "compareRunCharts": charts,
    }
    run = ledger.experiment_id, ledger.run_id
    _save(ledger.store, *run, f"Trials of {facts.name}", ledger.started, view, name_width=115)


def _choices_first(paths: Sequence[str]) -> list[str]:
    """The learner's name and the other choices lead, since a trial lacks others' parameters."""
    return sorted(paths, key=lambda path: (path != "learner.name", not path.endswith(".name")))


def save_sweeps_view(ledger: Ledger) -> None:
    """Save the view of all the sweeps in that one's experiment.

    The latest is first, since their search figures may be of different objectives and patients.
    """
    view = {
        "searchFilter": f"tags.`{tags.KIND}` = 'sweep'",
        "orderByKey": "attributes.start_time",
        "selectedColumns": ["attributes.`Dataset`", "params.`objective`", *_RESULT, "tags.`model`"],
    }
    _save(ledger.store, ledger.experiment_id, _SWEEPS_VIEW, "Sweeps", ledger.started, view)


def save_comparison_view(store: Store, experiment_id: str, run_id: str, name: str) -> None:
    """Save a view that lists a comparison's methods.

    In order of time, MLflow would fold them away under the comparison's own run.
    """
    view = {
        "searchFilter": f"tags.`{tags.PARENT}` = '{run_id}' and tags.`{tags.KIND}` = 'method'",
        "orderByKey": f"metrics.`{SEARCH_FIGURE}`",
        "selectedColumns": [*_RESULT, "tags.`sweep`", "tags.`model`"],
    }
    began = store.client.get_run(run_id).info.start_time / 1000
    _save(store, experiment_id, run_id, f"Methods of {name}", began, view)


def parameter_groups(facts: SweepFacts) -> Iterator[tuple[str, list[str]]]:
    """The title and the parameters of each parallel-coordinates chart.

    A chart leaves out every trial that lacks one of its axes, so each branch needs its own.
    """
    branches = {}
    named = set()
    for step, described in facts.specification.space.items():
        for each in described if isinstance(described, list) else [described]:
            named.add((step, each["name"]))
            if isinstance(described, list):
                paths = [f"{step}.{key}" for key in each]
                branches[step, each["name"]] = [path for path in paths if path in facts.searched]
    conditional = {path for paths in branches.values() for path in paths}
    conditional -= {f"{step}.name" for step, _ in branches}
    shared = [path for path in facts.searched if path not in conditional]
    optional = {step for x in CATALOGUE if (x.step, x.name) in named for step in x.replaces}
    if always := [path for path in shared if path.partition(".")[0] not in optional]:
        yield "Choices" if branches else "Parameters", always
    for step in sorted(optional):  # which some method of the space does without
        if own := [path for path in shared if path.startswith(f"{step}.")]:
            yield step.capitalize(), own
    for (step, name), paths in branches.items():
        if own := [path for path in paths if path in conditional]:
            # Trials of another branch that has all these parameters are drawn too.
            is_mixed = sum(set(own) <= set(each) for each in branches.values()) > 1
            yield f"{step.capitalize()} {name}", paths if is_mixed else own


def _save(
    store: Store,
    experiment_id: str,
    key: str,
    name: str,
    began: float,
    view: dict[str, Any],
    *,
    name_width: int = 190,
) -> None:
    """Save a view as a tag of the experiment, shortened to fit.

    With a name, a view is listed under Views, from where it can be opened again.
    """

    def packed() -> str:
        widths = {_RUN_NAME: name_width, _CREATED: 145}
        widths |= {column: _width(column) for column in view["selectedColumns"]}
        layout = {"orderByAsc": False, "columnOrder": list(widths), "columnWidths": widths}
        whole = json.dumps(view | layout)
        state = f"deflate;{base64.b64encode(zlib.compress(whole.encode())).decode()}"
        return json.dumps({"name": name[:_LONGEST_NAME], "createdAt": 1000 * began, "state": state})

    charts = view.get("compareRunCharts", [])
    sections = view.get("compareRunSections", [])
    while len(packed()) > _LONGEST_VIEW:
        if charts:
            charts.pop()
            sections.pop()
        else:
            view["selectedColumns"].pop()
    with ignoring("PERMISSION_DENIED"):
        store.client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{key}", packed())


def _width(column: str) -> int:
    """The pixels that a column needs. Most need room for their title and the sign of sorting."""
    title = column.split("`")[1]
    return _WIDTHS.get(column, max(100, 7 * len(title) + 35))


@dataclass(frozen=True)
class RunPage:
    """The description and the report that MLflow's UI shows for one run."""

    store: Store
    run_id: str

    @retried
    def subject(self) -> str | None:
        """What the run's report and description are about, once both are whole."""
        return self.store.client.get_run(self.run_id).data.tags.get(tags.SHOWN)

    @retried
    def set_subject(self, subject: str) -> None:
        self.store.client.set_tag(self.run_id, tags.SHOWN, subject)

    @retried
    def describe(self, paragraphs: Sequence[str]) -> None:
        before = self.store.client.get_run(self.run_id).data.tags.get(_DESCRIPTION)
        self.store.client.set_tag(self.run_id, _DESCRIPTION, _above_notes(paragraphs, before))

    @retried
    def describe_version(self, version: ModelVersion, paragraphs: Sequence[str]) -> None:
        client = self.store.client
        before = client.get_model_version(version.name, version.version).description
        client.update_model_version(version.name, version.version, _above_notes(paragraphs, before))

    @retried
    def describe_experiment(self, experiment_id: str, paragraphs: Sequence[str]) -> None:
        before = self.store.client.get_experiment(experiment_id).tags.get(_DESCRIPTION)
        with ignoring("PERMISSION_DENIED"):
            self.store.client.set_experiment_tag(
                experiment_id, _DESCRIPTION, _above_notes(paragraphs, before)
            )

    @retried
    def link_model(self, experiment_id: str, version: ModelVersion) -> None:
        """Name a version in the run's own field for models. Its files are in a trial's run.

        MLflow fills that field from the run's logged models, so this logs one without files.
        """
        client = self.store.client
        listed = json.dumps([{"name": version.name, "version": int(version.version)}])
        if (outputs := client.get_run(self.run_id).outputs) and outputs.model_outputs:
            client.set_logged_model_tags(outputs.model_outputs[0].model_id, {_VERSIONS: listed})
            return
        model = client.create_logged_model(experiment_id, "model", self.run_id, {_VERSIONS: listed})
        client.finalize_logged_model(model.model_id, "READY")
        client.log_outputs(self.run_id, [LoggedModelOutput(model.model_id, 0)])

    @retried
    def remove_report(self) -> None:
        client = self.store.client
        if not (files := client.list_artifacts(self.run_id, REPORT_FOLDER)):
            return
        artifacts = client.get_run(self.run_id).info.artifact_uri
        try:
            internals.delete_artifacts(artifacts, REPORT_FOLDER, self.store.uri)
        except HTTPError as error:
            if error.response is None or error.response.status_code != HTTPStatus.FORBIDDEN:
                raise
            for each in files:  # a team's server lets members overwrite, and only owners delete
                if not each.is_dir:
                    client.log_text(self.run_id, "", each.path)

    def add_report(self, folder: Path) -> None:
        self.store.upload(self.run_id, folder, REPORT_FOLDER)


def describe_model(store: Store, name: str, paragraphs: Sequence[str]) -> None:
    def write() -> None:
        before = store.client.get_registered_model(name).description
        store.client.update_registered_model(name, _above_notes(paragraphs, before))

    with_retries(store.uri, write)


def _above_notes(paragraphs: Sequence[str], before: str | None) -> str:
    """A description with our paragraphs above any notes that someone has typed into it.

    The notes always stay, and paragraphs are dropped to make room for them.
    """
    notes = _OURS.sub("", before or "").strip()
    ending = [_SIGNATURE.format(datetime.now(UTC)), *filter(None, [notes])]
    for count in range(len(paragraphs), -1, -1):
        rest = [_CUT_SHORT] if paragraphs[count:] else []
        whole = "\n\n".join([*paragraphs[:count], *rest, *ending])
        if len(whole) <= _LONGEST:
            return whole
    return notes
