"""cadsearch scores"""

from pathlib import Path

import pandas as pd

from cadsearch.arrays import UNLABELLED
from cadsearch.data.cohort import Cohort
from cadsearch.data.groups import kept_columns
from cadsearch.data.layout import TableLayout
from cadsearch.data.names import name_key
from cadsearch.data.outputs import SCORE_COLUMNS, SIDE_COLUMNS
from cadsearch.data.writing import write_table
from cadsearch.errors import InputError
from cadsearch.evaluation.patient_scores import holdout_decisions
from cadsearch.evaluation.records import Dossier
from cadsearch.models.external.trust import trusting
from cadsearch.screening.screener import Screener
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions, TrustOptions
from cadsearch.tracking.registry import Registry
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.workflows.dossier import dossier_of
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.places import SCORES
from cadsearch.workflows.recovery import Side, had_test_file, left_out, recover
from cadsearch.workflows.refitting import out_of_fold
from cadsearch.workflows.signatures import public


@public(StoreOptions, TrustOptions, TableLayout)
def scores(
    sweep: str,
    data: Data,
    *,
    test: Data | None = None,
    out: str | Path | None = None,
    options: Arguments,
) -> pd.DataFrame:
    """A sweep's patients, with their side, fold, kept columns, label, score and decision.

    Search patients are scored out of fold. They chose the model, so their scores flatter it.

    Args:
        data: The sweep's own. The flags that it was read with need not be given again.
        test: The sweep's own, if it had one.
        out: Also write the table here, as CSV, TSV or Parquet.
    """
    layout, trust = options[TableLayout], options[TrustOptions].trust
    path = None if out is None else SCORES.claim(out, inputs=[data, test, layout.labels])
    with open_store(options[StoreOptions]) as store:
        dossier, registry = dossier_of(Sweeps(store).named(sweep)), Registry(store)
        screener = registry.screener(registry.resolve(dossier.model_uri), trust=trust)
    facts, columns = dossier.facts, screener.scorer.columns
    if had_test_file(facts) != (test is not None):
        advice = "a --test file. Give it too" if test is None else "no --test file. Leave it out"
        raise InputError(f"The sweep {sweep!r} had {advice}.")
    if test is None:
        sides = recover(facts, columns, data, layout, "search", "holdout")
    else:
        sides = recover(facts, columns, data, layout, "search")
        own_labels = layout.model_copy(update={"labels": None})
        sides |= recover(facts, columns, test, own_labels, "holdout")
    with trusting(trust):
        table = _tabulated(dossier, screener, sides)
    if path:
        write_table(table, path)
    return table


def _tabulated(dossier: Dossier, screener: Screener, sides: dict[Side, Cohort]) -> pd.DataFrame:
    spec, reasons = dossier.facts.specification, left_out(dossier, sides)
    search, holdout = sides["search"], sides["holdout"].select(reasons == "")
    parts = [_rows("holdout", holdout, holdout_decisions(screener, holdout, spec))]
    if (is_left_out := reasons != "").any():
        uncounted = _rows("left out", sides["holdout"].select(is_left_out), None)
        parts.append(uncounted.assign(reason=reasons[is_left_out]))
    if not spec.nested:
        parts.append(_rows("search", search, out_of_fold(screener, search, spec)))
    table = pd.concat(parts, ignore_index=True).astype({"fold": "Int64"})
    kept = [name for name in table if name not in (*SIDE_COLUMNS, *SCORE_COLUMNS)]
    return table[[*SIDE_COLUMNS, *kept, *SCORE_COLUMNS]]


def _rows(side: str, cohort: Cohort, decisions: pd.DataFrame | None) -> pd.DataFrame:
    """A patient of unknown label is in no fold and no figure, and has no score."""
    taken = {*SIDE_COLUMNS, *SCORE_COLUMNS}
    kept = cohort.patients[kept_columns(cohort)].rename(
        columns=lambda name: f"kept_{name}" if name_key(name) in taken else name
    )
    labels = cohort.patients["label"].astype("Int64")
    table = kept.assign(side=side, label=labels.mask(labels == UNLABELLED))
    if decisions is not None:
        table = table.join(decisions.drop(columns="label").set_index("patient_id"))
    return table.rename_axis("patient_id").reset_index()
