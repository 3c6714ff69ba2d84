"""A report's flow of patients and its table of characteristics, against counts made by hand."""

import numpy as np
import pandas as pd
import pytest

import cadsearch
from cadsearch.caveats import caveat
from cadsearch.evaluation.characteristics import characteristics
from cadsearch.evaluation.flow import Headcount, Stage, flow_of
from cadsearch.evaluation.records import Characteristic
from cadsearch.reporting import patients
from cadsearch.reporting.blocks import Listing
from cadsearch.reporting.sweep_page import sweep_page
from tests.reporting.records import blocks, facts_of, random_assessment
from tests.tables import admissions, renamed, ward

LOGISTIC = {"learner": {"name": "logistic"}}


def headcount(labels):
    return Headcount(int((labels == 1).sum()), int((labels == 0).sum()), int(labels.isna().sum()))


def swept(table, workspace, **options):
    options = {"trials": 1, "folds": 3, "missing": "review", "in_process": True} | options
    return cadsearch.sweep(LOGISTIC, table, workspace=workspace, **options)


def assert_adds_up(flow):
    """Each part's first stage is the sum of its others, and the decisions that of the last."""
    for part in filter(None, [flow.patients, flow.visits]):
        whole, *parts = part.values()
        assert sum(parts, Headcount()) == whole
    assert sum(flow.decisions.values(), Headcount()) == parts[-1]


def decisions_in(scores):
    is_stopped = ~np.isfinite(scores["score"])
    is_clear = scores["decision"] == "clear"
    return {
        Stage.STOPPED: headcount(scores["label"][is_stopped]),
        Stage.REVIEWED: headcount(scores["label"][~is_stopped & ~is_clear]),
        Stage.CLEARED: headcount(scores["label"][is_clear]),
    }


def held_out(result, table, workspace):
    scores = cadsearch.scores(result.sweep, table, workspace=workspace)
    return scores[scores["side"] == "holdout"].dropna(subset="label")


@pytest.mark.parametrize("design", [{"nested": True}, {"holdout": 0.4}], ids=str)
def test_every_patient_who_was_read_is_accounted_for(tmp_path, design):
    table = ward(400).astype({"label": float})
    table["size"] = np.random.default_rng(1).gamma(9, 2, 400)
    table.loc[:29, "label"] = np.nan
    table.loc[30:69, "age"] = np.nan
    table = pd.concat([table, renamed(table[100:112])], ignore_index=True)
    result = swept(table, tmp_path, **design)
    flow = flow_of(result.facts, result.assessment)
    assert_adds_up(flow)
    assert flow.patients[Stage.READ] == headcount(table["label"])
    assert flow.patients[Stage.COPY].total
    if result.nested:
        assert flow.patients[Stage.UNKNOWN_LABEL] == Headcount(unknown=30)
        assert flow.patients[Stage.COPY] == headcount(table["label"][100:112])
    assert flow.decisions == decisions_in(held_out(result, table, tmp_path))
    assert flow.decisions[Stage.STOPPED].positive

    printed, described = blocks(sweep_page(result, is_brief=True), Listing, "Patients")
    assert [int(row[1]) for row in printed.rows] == [
        each.total for each in (flow.patients | flow.decisions).values()
    ]
    *sides, positive, negative = map(int, described.rows[0][1:])
    assert sum(sides) == positive + negative == 412 - 30 - flow.patients[Stage.COPY].total


def test_visits_are_followed_apart_from_patients(tmp_path):
    table = admissions(200).astype({"label": float})
    table.loc[table.index % 17 == 0, "label"] = np.nan
    result = swept(table, tmp_path, visit_column="day", nested=True)
    flow = flow_of(result.facts, result.assessment)
    assert_adds_up(flow)
    ever = table.groupby("patient_id")["label"].max()
    assessed = table[table["patient_id"].map(ever).notna()]
    assert flow.patients[Stage.READ] == headcount(ever)
    assert flow.visits[Stage.VISITS] == headcount(assessed["label"])
    assert flow.visits[Stage.COUNTED_VISITS] == Headcount(
        (ever == 1).sum(), (table["label"] == 0).sum()
    )
    scores = held_out(result, table, tmp_path)
    scores = scores.sort_values("visit", key=pd.to_numeric)
    is_later = (scores["label"] == 1) & scores.duplicated(["patient_id", "label"])
    assert flow.decisions == decisions_in(scores[~is_later])


def test_those_who_chose_an_earlier_sweeps_parameters_are_accounted_for(tmp_path):
    table = ward(400).drop(columns="size")
    swept(table, tmp_path, name="first")
    result = swept(table, tmp_path, start_from="first", holdout=0.5)
    flow = flow_of(result.facts, result.assessment)
    assert_adds_up(flow)
    assert flow.patients[Stage.CHOSE_PARAMETERS].total
    assert flow.patients[Stage.READ] == headcount(table["label"])


@pytest.mark.parametrize(
    "said",
    [
        caveat("earlier-release", text="7 patients are left out."),
        caveat("choosers-left-out", count=7, patients=100, sweep="first"),
    ],
)
def test_nobody_is_said_to_be_read_where_an_earlier_release_did_not_count_them(said):
    flow = flow_of(facts_of(caveats=[said]), random_assessment())
    assert list(flow.patients) == [Stage.SEARCH, Stage.HELD_OUT]


def described(search, holdout=None):
    sides = {"all": search} if holdout is None else {"search": search, "holdout": holdout}
    found = characteristics({key: cadsearch.load(table) for key, table in sides.items()})
    return {(each.column, each.level): each for each in found}


def test_the_patients_are_described_by_outcome():
    table = ward(500)
    found = described(table[:350], table[350:])
    for outcome, label in {"positive": 1, "negative": 0}.items():
        own = table[table["label"] == label]
        weight = found["weight", None].outcomes[outcome]
        assert (weight.mean, weight.deviation) == (
            round(own.weight.mean()),
            round(own.weight.std()),
        )
        assert found["size", None].outcomes[outcome].missing == round(own["size"].isna().mean(), 2)
        assert found["pain", "none"].outcomes[outcome].share == round(
            (own.pain == "none").mean(), 2
        )


def test_no_row_tells_the_outcome_of_a_few_patients():
    table = ward(300).assign(flag=0, dose=0.0)
    sick = table.index[table["label"] == 1]
    table["assay"] = table["weight"].mask(table.index.isin(sick[5:]))  # the healthy, and five more
    table.loc[sick[:3], ["flag", "dose", "pain", "age"]] = [1, 7.5, "odd", np.nan]
    table.loc[sick[0], "marker"] = 900
    found = described(table)
    shown = {key for key, each in found.items() if each.outcomes}
    assert {column for column, _ in shown} == {"age", "weight", "size", "pain"}
    assert {level for column, level in shown if column == "pain"} == {"typical", "atypical"}
    assert [each.missing for each in found["age", None].outcomes.values()] == [None, None]


def test_no_difference_between_columns_is_that_of_a_few_patients():
    table = ward(60).astype({"label": float})
    stranger = table[:1].assign(patient_id="stranger", label=np.nan, age=95.0)
    assert described(pd.concat([table, stranger])) == described(table)

    table = ward(200).sort_values("label")
    healthy = int((table["label"] == 0).sum())
    lopsided = described(table[: healthy + 1], table[healthy + 1 :])  # the healthy, and one more
    assert not any(each.outcomes for each in lopsided.values())


def test_a_table_that_was_stored_without_outcomes_is_shown_as_it_was():
    stored = {"column": "age", "sides": {"all": {"mean": 60, "deviation": 9, "missing": 0.1}}}
    listing = patients.characteristics(facts_of(characteristics=[Characteristic(**stored)]))
    assert listing.rows == [["age", "60 (9)\n10% missing"]]


def test_wards_less_their_hospitals_do_not_show_the_outcomes_of_a_few():
    table = ward(100)[["patient_id", "label", "age"]]
    table["hospital"] = np.repeat(["north", "south"], [50, 50])
    table["ward"] = np.repeat(["a", "b", "c"], [24, 24, 52])  # two of the north are in ward c
    found = characteristics({"all": cadsearch.load(table)})
    assert {each.column for each in found if each.outcomes} == {"age", "hospital"}
