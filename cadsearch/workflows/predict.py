"""cadsearch predict"""

import pandas as pd

from cadsearch.data.columns import Columns
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.signatures import public
from cadsearch.workflows.stored_model import doubts, fetch, warn


@public(StoreOptions, TableLayout)
def predict(model_uri: str, data: Data, *, options: Arguments) -> pd.DataFrame:
    """``patient_id``, ``score``, ``decision`` and ``reason`` for each patient. Needs no labels."""
    _, screener = fetch(model_uri, options)
    features = screener.scorer.feature_names
    cohort = load_cohort(data, options[TableLayout], columns=Columns(features), need_labels=False)
    decisions = screener.decide(cohort)
    warn(doubts(screener.scorer, cohort))
    return decisions
