"""The results as a Markdown table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

REFERENCE = "screen"
FIGURES = {"auc": "AUC", "specificity": "Specificity at 95%", "osps": "OSPS"}
TIMES = {"wall": "Seconds", "cpu": "CPU seconds"}
LEADS = {f"lead_{name}": f"{REFERENCE}'s lead: {title}" for name, title in FIGURES.items()}
COLUMNS = FIGURES | LEADS | TIMES


def table(results: pd.DataFrame) -> str:
    """``results`` has a row for each cohort, contestant and seed, with NaN where none was had."""
    lines = [["Cohort", "Contestant", *COLUMNS.values()], ["---"] * (len(COLUMNS) + 2)]
    for cohort, contestant, mean, error in _estimates(_with_leads(results)):
        lines.append([cohort, contestant, *(_cell(c, mean[c], error[c]) for c in COLUMNS)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _with_leads(results: pd.DataFrame) -> pd.DataFrame:
    """The reference's figure less each other contestant's, on the same split."""
    is_reference = results["contestant"] == REFERENCE
    reference = results[is_reference].set_index(["cohort", "seed"])[list(FIGURES)]
    paired = results[["cohort", "seed"]].join(reference, on=["cohort", "seed"])
    leads = paired[list(FIGURES)] - results.loc[~is_reference, list(FIGURES)]
    return results.join(leads.add_prefix("lead_"))


def _estimates(results: pd.DataFrame) -> Iterator[tuple[str, str, pd.Series, pd.Series]]:
    """Means and standard errors over the splits, by cohort and then over the cohorts.

    A missing result empties every mean that it is part of, lest a failure flatter its contestant.
    """
    splits = results.groupby(["cohort", "contestant"], sort=False)[list(COLUMNS)]
    means, errors = splits.mean(skipna=False), splits.sem(skipna=False)
    for cohort, contestant in means.index:
        yield cohort, contestant, means.loc[cohort, contestant], errors.loc[cohort, contestant]
    for contestant in means.index.unique("contestant"):
        mean, error = (each.xs(contestant, level="contestant") for each in (means, errors))
        pooled = np.sqrt((error**2).sum(skipna=False)) / len(error)
        yield "**Mean**", contestant, mean.mean(skipna=False), pooled


def _cell(column: str, mean: float, error: float) -> str:
    if np.isnan(mean):
        return ""
    digits = 1 if column in TIMES else 3
    value = f"{mean:{'+' if column in LEADS else ''}.{digits}f}"
    return value if np.isnan(error) else f"{value} ± {error:.{digits}f}"
