from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cadsearch
from cadsearch.legacy.models import RankingCrossFitted
from cadsearch.screening.explanation import explanations_of
from cadsearch.screening.influence import falls, feature_groups, weights
from cadsearch.screening.pipeline import Ensemble, Scale
from tests.tables import admissions, screener_for, ward

NOISE = ["embedding_1", "embedding_2", "noise"]


def candidates(patients=90, seed=0):
    """Four rows each, shuffled. A sick patient has one whose ``sign`` is high."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(4 * patients, 4)), columns=[*NOISE, "sign"])
    table["patient_id"] = (table.index // 4).astype(str)
    table["label"] = (table.index % 12 == 0).astype(int)
    table["sign"] += 5 * table["label"]
    table["image_id"] = "view " + table.index.astype(str)
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def explained(screener, table):
    cohort = cadsearch.load(table)
    by_place = explanations_of(screener, cohort, screener.screen(cohort))
    return dict(zip(cohort.patient_ids, by_place.values(), strict=True))


def test_a_linear_models_weights_are_its_terms_with_the_embedding_as_one():
    table = candidates()
    screener, cohort = screener_for(table, "svm"), cadsearch.load(table)
    rows, parts = screener.rows_of(cohort), feature_groups(screener)
    centred = rows.values - rows.values.mean(axis=0)
    scores = screener.model.score(rows).candidates
    terms = centred * np.linalg.lstsq(centred, scores - scores.mean())[0]
    assert [part.name for part in parts] == ["noise", "sign", "embedding_*"]
    chosen = np.array([17, 3, 200])
    expected = np.c_[terms[:, 2:], terms[:, :2].sum(axis=1)][chosen]
    assert weights(screener.model, rows, chosen, parts) == pytest.approx(expected, abs=1e-4)


QUICK = {
    "logistic": {},
    "svm": {},
    "lightgbm": {"learner.rounds": 15},
    "extra-trees": {"learner.trees": 8},
    "adaboost": {"learner.rounds": 6, "learner.depth": 3},
    "smoteboost": {"learner.rounds": 3},
    "co-forest": {"learner.trees": 4},
    "em-dd": {"learner.starts": 1},
}


def blended(table, members, visits=None):
    """Each learner in its context, of which those that vote are put on another scale."""
    screeners = [
        screener_for(table, learner, visits=visits, **QUICK[learner], **{"context.name": context})
        for learner, context in members
    ]
    votes = ("adaboost", "smoteboost", "co-forest")
    scales = [Scale(learner in votes, 1.5, -0.3) for learner, _ in members]
    shares = np.random.default_rng(0).dirichlet(np.ones(len(members)))
    model = Ensemble(tuple(each.model for each in screeners), tuple(scales), tuple(shares))
    return replace(screeners[0], model=model)


@pytest.mark.parametrize(
    ("visits", "members"),
    [
        (None, [(learner, "none") for learner in QUICK if learner != "em-dd"]),
        (None, [("lightgbm", "relative"), ("extra-trees", "summary"), ("logistic", "summary")]),
        ("day", [("lightgbm", "history"), ("extra-trees", "history"), ("logistic", "history")]),
        (None, [("em-dd", "none"), ("logistic", "relative")]),
    ],
    ids=["rows", "bags", "histories", "without a formula"],
)
def test_a_weight_is_the_fall_in_score_when_the_table_has_the_usual_value(
    visits, members, monkeypatch
):
    monkeypatch.setattr("cadsearch.screening.influence._SCORES_AT_ONCE", 3000)
    table, new = (admissions(size, seed).drop(columns="site") for size, seed in [(120, 0), (80, 1)])
    screener = blended(table, members, visits)

    def rows(given):
        return screener.rows_of(cadsearch.load(given, visit_column=visits))

    def scores(given):
        return screener.model.score(rows(given)).candidates[rows_order(given)]

    def rows_order(given):
        return cadsearch.load(given, visit_column=visits).candidates["row"].argsort().to_numpy()

    groups = feature_groups(screener)
    found = weights(screener.model, rows(new), rows_order(new), groups)
    for group, own in zip(groups, found.T, strict=True):
        column = table[group.name]
        usual = column.unique() if group.name == "pain" else [column.mean()]
        # Other patients' rows keep the column from being read as a constant.
        others = [pd.concat([new.assign(**{group.name: x}), table[:30]]) for x in usual]
        expected = scores(new) - np.mean([scores(each)[: len(new)] for each in others], axis=0)
        assert own == pytest.approx(expected, abs=1e-5)
        assert np.ptp(own) > 0.01


def test_a_rows_fall_is_that_of_its_patients_score_without_it():
    table = candidates()
    table.loc[::3, "noise"] = np.nan
    table["sign"] = table["sign"].round()  # so that rows share a maximum
    screener = blended(table, [("logistic", "summary"), ("lightgbm", "summary")])
    rows = screener.rows_of(cadsearch.load(table)).select(np.arange(41))
    whole = screener.model.score(rows).patients
    expected = [
        whole[patient] - screener.model.score(rows.select(np.arange(41) != row)).patients[patient]
        for row, patient in enumerate(rows.patients[:40])
    ]
    assert falls(screener.model, rows) == pytest.approx([*expected, 0], abs=1e-5)


def nested(table):
    """Its positives all score so low that its own score is 1 for everybody."""
    screener = screener_for(table)
    fold = Ensemble((screener.model,), (Scale(False),), (1.0,))
    return replace(screener, model=RankingCrossFitted((fold, fold), (), (np.array([-99.0]),) * 2))


def ensemble(table):
    screener = screener_for(table, "extra-trees", **{"learner.trees": 20})
    members = screener.model, screener_for(table, **{"context.name": "summary"}).model
    return replace(screener, model=Ensemble(members, (Scale(False),) * 2, (0.5, 0.5)))


@pytest.mark.parametrize(
    "fit",
    [
        lambda table: screener_for(table, "lightgbm", **{"learner.rounds": 20}),
        lambda table: screener_for(table, **{"context.name": "relative", "pooling.name": "soft"}),
        lambda table: screener_for(table, "sklearn.naive_bayes.GaussianNB"),
        ensemble,
        nested,
    ],
)
def test_any_model_points_to_the_planted_row_and_feature_whoever_else_is_in_the_file(fit):
    screener, new = fit(candidates()), candidates(12, seed=1)
    together = explained(screener, new)
    for line, lesion in new[new["label"] == 1].iterrows():
        why = together[lesion["patient_id"]]
        assert (why.places[0].row, why.places[0].image_id) == (line + 1, lesion["image_id"])
        assert why.influences[0].feature == f"sign = {lesion['sign']:.4g}"
        assert why.influences[0].weight > 0
    alone = explained(screener, new[new["patient_id"] == "3"][::-1])["3"]
    assert list(map(str, alone.influences)) == list(map(str, together["3"].influences))


def test_a_model_of_whole_patients_points_to_the_row_that_tells_most():
    screener = screener_for(candidates(), **{"context.name": "summary"})
    why = explained(screener, new := candidates(12, seed=1))["3"]
    assert why.places[0].image_id == "view 12"
    lesion = new.set_index("image_id").loc["view 12"]
    assert (lesion["patient_id"], lesion["label"]) == ("3", 1)
    assert why.influences[0].feature == f"sign = {lesion['sign']:.4g}"


def test_levels_and_gaps_are_named_and_a_stopped_patient_has_the_row_that_stopped_them():
    screener = screener_for(ward())
    usual = {"label": 1, "age": 60, "weight": 78, "marker": 1.5, "size": np.nan, "pain": "Typical"}
    table = pd.concat([ward(40, seed=1), pd.DataFrame([usual] * 3).assign(patient_id=list("abb"))])
    table.iloc[-1, table.columns.get_indexer(["age", "weight"])] = -999
    why = explained(screener, table)
    raised = {each.feature.casefold(): each.weight > 0 for each in why["a"].influences[:2]}
    assert raised == {"pain = typical": True, "size missing": False}
    assert ([place.row for place in why["b"].places], why["b"].influences) == ([43], [])
