"""Attempts that are scored together get the scores that each would get by itself."""

from dataclasses import replace

import numpy as np
import pytest

import cadsearch
from cadsearch.screening.attempts import Attempts
from cadsearch.screening.pipeline import LOG_ODDS, Ensemble, Scale
from tests.tables import admissions, screener_for

COUNT = 40  # more than go down a tree together


def stays(patients, seed):
    """Every third visit has two rows."""
    table = admissions(patients, seed).drop(columns="site")
    return table.loc[table.index.repeat(1 + (table.index % 3 == 0))].assign(
        pulse=lambda own: own["pulse"] + np.arange(len(own)) % 2
    )


def blended(context, missing):
    params = {"context.name": context, "pooling.name": "soft"}
    fitted = [
        screener_for(stays(120, seed), learner, missing, "day", **params)
        for seed, learner in enumerate(["logistic", "lightgbm", "extra-trees"])
    ]
    scales = (LOG_ODDS, Scale(False, 2, 1), Scale(True))
    return fitted[0], Ensemble(tuple(each.model for each in fitted), scales, (0.5, 0.3, 0.2))


@pytest.mark.parametrize("missing", ["learn", "review"])
@pytest.mark.parametrize("context", ["none", "relative", "summary", "history"])
def test_each_attempt_scores_as_it_does_alone(context, missing):
    screener, model = blended(context, missing)
    rows = screener.rows_of(cadsearch.load(stays(90, 7), visit_column="day"))
    rows = replace(rows, values=rows.values.copy())
    random = np.random.default_rng(0)
    rows.values[::50] = np.nan  # which cannot be scored
    can_be_scored = np.flatnonzero(model.members[0].encode(rows).is_scorable)
    is_wanted = random.random(rows.count) < 0.7
    for columns in ([0], [1, 3], [0, 1, 2, 3]):
        at = random.choice(can_be_scored, 60, replace=False), random.choice(columns, 60)
        values = rows.values[random.choice(can_be_scored, (COUNT, 60)), at[1]]
        for last in (values[0], np.nan, 3e38):
            values[-1] = np.where(rows.is_categorical[at[1]], values[0], last)
            found = Attempts(rows, at, values, is_wanted).scores(model)
            for number in (0, 17, 31, COUNT - 1):
                own = rows.values.copy()
                own[at] = values[number]
                alone = model.score(replace(rows, values=own))
                for kind, wanted in (
                    ("patients", is_wanted),
                    ("candidates", is_wanted[rows.patients]),
                ):
                    expected = getattr(alone, kind)[wanted]
                    np.testing.assert_allclose(
                        getattr(found, kind)[number, wanted], expected, atol=1e-9
                    )
