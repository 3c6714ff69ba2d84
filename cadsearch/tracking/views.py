"""Links that open MLflow's UI on a sweep's leaderboard, instead of on an empty page."""

import json

from cadsearch.spec.objective import metric_name
from cadsearch.tracking import tags
from cadsearch.tracking.ledger import Ledger


def save_leaderboard_view(ledger: Ledger) -> None:
    objective = f"cv_{metric_name(ledger.facts.specification.objective)}"
    searched = ledger.facts.searched
    metrics = dict.fromkeys([objective, "cv_osps", "cv_auc"])
    view = {
        "searchFilter": f"tags.`{tags.PARENT}` = '{ledger.run_id}'",
        "orderByKey": f"metrics.`{objective}`",
        "orderByAsc": False,
        "selectedColumns": [
            *(f"metrics.`{name}`" for name in metrics),
            *(f"params.`{path}`" for path in searched),
            "tags.`state`",
        ],
        "runsExpanded": {ledger.run_id: True},
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [
            {"uuid": "search", "name": "Search", "display": True, "columns": 1, "cardHeight": 520}
        ],
        "compareRunCharts": [
            {
                "uuid": "parallel",
                "type": "PARALLEL",
                "selectedParams": searched,
                "selectedMetrics": [objective],
                "metricSectionId": "search",
            }
        ],
    }
    key = f"mlflow.sharedViewState.{ledger.run_id}"
    ledger.store.client.set_experiment_tag(ledger.experiment_id, key, json.dumps(view))


def links(server: str, ledger: Ledger | None) -> dict[str, str]:
    """By title."""
    if ledger is None:
        return {"MLflow": server}
    leaderboard = (
        f"{server.rstrip('/')}/#/experiments/{ledger.experiment_id}/runs"
        f"?workflowType=machine_learning&viewStateShareKey={ledger.run_id}"
    )
    return {
        f"The trials of {ledger.facts.name}, best first": leaderboard,
        "Their parameters, in parallel coordinates": f"{leaderboard}&compareRunsMode=CHART",
    }
