import numpy as np
import pandas as pd
import pytest

import cadsearch
from cadsearch.data.loading import load_cohort
from cadsearch.screening.ranges import allowed_ranges
from cadsearch.screening.screener import decide
from cadsearch.screening.stops import Cause
from tests.running import small_cohort
from tests.tables import screener_for, ward


@pytest.fixture(scope="module")
def screener():
    return screener_for(ward())


@pytest.fixture(scope="module")
def wdbc():
    """A model, and other patients."""
    cohort = cadsearch.load("wdbc")
    table = pd.DataFrame(cohort.views["features"], columns=cohort.feature_names)
    table = table.assign(patient_id=cohort.patient_ids, label=cohort.patient_labels)
    return screener_for(table[:400], "svm", "review"), table[400:].reset_index(drop=True)


def screened(screener, table):
    """Each patient's decision, and what the guard said: why it stopped them, or what it doubted."""
    cohort = load_cohort(table, roles=screener.roles)
    screening = screener.screen(cohort)
    assert np.array_equal(np.isinf(screening.patients), screening.is_stopped)
    said = np.where(screening.is_stopped, screening.reasons, screening.doubts)
    decisions = decide(cohort, screening, screener.threshold)
    decisions = decisions.assign(said=said, cause=screening.causes)
    return decisions.set_index("patient_id").loc[table["patient_id"].unique()]


def causes(screener, table):
    return screened(screener, table)["cause"]


def reasons(screener, table):
    return screened(screener, table)["said"]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ({"age": 999}, "age is 999, not within"),
        ({"marker": -1}, "marker is -1, not within"),
        ({"weight": 0, "age": 0}, "out of range: age is 0, not within"),
        ({"pain": "pleuritic"}, "pain is 'pleuritic', which training hardly had"),
        ({"pain": None}, "pain is missing"),
        ({"age": np.nan}, "age is missing"),
        ({"size": np.inf}, "missing or non-finite value"),
    ],
    ids=str,
)
def test_the_reason_names_the_feature_and_its_value_in_a_crowd_or_alone(screener, damage, reason):
    new = ward(50, seed=1)
    before = screened(screener, new)
    new.loc[0, list(damage)] = list(damage.values())
    after = screened(screener, new)
    assert (before["said"].iloc[0], reason in after["reason"].iloc[0]) == ("", True)
    pd.testing.assert_frame_equal(after[1:], before[1:])
    pd.testing.assert_frame_equal(screened(screener, new[:1]), after[:1])


def test_stops_are_counted_by_their_cause(screener):
    new = ward(50, seed=1)
    new.loc[:1, ["age", "weight"]] = 999
    new.loc[2, "size"] = np.inf
    screening = screener.screen(load_cohort(new, roles=screener.roles))
    assert screening.count_by_cause() == {Cause.OUT_OF_RANGE: 2, Cause.MISSING: 1}
    assert screening.is_unfamiliar[screening.is_stopped].sum() == 2


def test_a_gap_needs_ten_training_patients_and_no_row_may_be_emptier_than_theirs():
    training, new = ward().assign(size=ward(seed=2)["age"]), ward(4, seed=1).assign(size=60.0)
    for column, rows in {"age": range(9), "weight": range(10, 20), "marker": range(20, 30)}.items():
        training.loc[rows, column] = np.nan
    new.loc[0, "age"], new.loc[[1, 3], "weight"], new.loc[[2, 3], "marker"] = np.nan, np.nan, np.nan
    found = screened(screener_for(training), new)
    assert found["said"].iloc[0].startswith("age is missing")
    assert found["said"].iloc[1:3].tolist() == ["", ""]
    assert found["cause"].tolist() == ["", "", "", Cause.UNFAMILIAR_GAP]


@pytest.mark.parametrize("damaged", [4, 169])
@pytest.mark.parametrize("damage", [-999, -1, 9999, "zero", "tenfold", "tenth"])
def test_damaged_rows_are_all_noticed(wdbc, damage, damaged):
    screener, table = wdbc[0], wdbc[1].copy()
    rows, features = table.index[:damaged], list(screener.roles.names)
    if factor := {"zero": [0], "tenfold": [10], "tenth": [0.1]}.get(damage):
        table.loc[rows, features] *= factor[0]
    else:
        table.loc[rows, "worst_radius"] = damage
    found = reasons(screener, table)
    assert (found[:damaged] != "").all()
    assert (found[damaged:] != "").sum() <= 2


@pytest.mark.parametrize("factor", [0, 0.1, 10])
def test_rescaling_shows_even_where_features_are_centred_on_zero(factor):
    def table(seed):
        values = np.random.default_rng(seed).normal(size=(500, 20))
        return (
            pd.DataFrame(values).add_prefix("x").assign(patient_id=range(500), label=[0, 1] * 250)
        )

    new = table(1).astype({"patient_id": str})
    new.iloc[:20, :20] *= factor
    found = screened(screener_for(table(0)), new)
    assert (found["cause"][:20] == Cause.OUT_OF_RANGE).all()
    assert (found["said"][20:] != "").mean() < 0.02


def test_one_column_in_other_units_clears_nobody(screener):
    new = ward(100, seed=1)
    found = screened(screener, new.assign(weight=new["weight"] * 2.2046))
    assert (found["cause"] == Cause.WRONG_FILE).all()
    assert found["reason"].str.contains("weight is over 2 times").all()


def test_older_or_sicker_patients_are_no_wrong_file(screener, wdbc):
    older, sicker = ward(200, seed=1, age=88), ward(300, seed=1).query("label == 1")
    for model, table in [
        (screener, older),
        (screener, sicker),
        (wdbc[0], wdbc[1].query("label == 1")),
    ]:
        assert (reasons(model, table) == "").mean() > 0.8


def test_a_file_with_most_of_its_rows_gone_clears_nobody():
    screener, cohort = screener_for(small_cohort()), small_cohort(seed=1)
    table = pd.DataFrame(cohort.views["features"], columns=cohort.feature_names)
    table = table.assign(
        patient_id=cohort.candidate_patients.astype(str), label=cohort.candidate_labels
    )
    assert (reasons(screener, table) != "").mean() <= 0.02
    for cut in (table.drop_duplicates("patient_id"), table.sample(frac=0.3, random_state=0)):
        found = reasons(screener, cut)
        assert (found != "").all()
        assert found.str.contains("rows seem to be gone").mean() > 0.9


def test_a_patient_with_far_fewer_rows_than_any_in_training_is_stopped_alone():
    training = pd.concat([ward(seed=0)] * 8)
    assert causes(screener_for(training), training[:1]).tolist() == [Cause.TOO_FEW_ROWS]


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, shape: random.normal(size=shape),
        lambda random, shape: random.lognormal(0, 1.5, shape),
        lambda random, shape: random.standard_t(2, shape),
        lambda random, shape: random.random(shape),
        lambda random, shape: random.random(shape) * (random.random(shape) < 0.005),
    ],
    ids=["normal", "log-normal", "long tails", "near zero", "sparse"],
)
@pytest.mark.parametrize(("patients", "rows", "features"), [(100, 10, 200), (700, 1, 30)])
def test_the_ranges_stop_few_honest_patients(draw, patients, rows, features):
    stopped = []
    for seed in range(5):
        training, new = draw(np.random.default_rng(seed), (2, patients * rows, features))
        low, high = allowed_ranges(training.astype(np.float32), np.arange(len(new)) // rows)
        stopped.append(((new < low) | (new > high)).reshape(patients, -1).any(axis=1).mean())
    assert np.mean(stopped) <= 0.02


@pytest.mark.parametrize("sign", [1, -1])
def test_an_embedding_may_cross_zero_and_a_measurement_may_not(sign):
    def with_columns(table):
        values = sign * np.linspace(0.5, 9.5, len(table))
        return table.assign(embedding_0=values, length=values[::-1])

    screener, new = screener_for(with_columns(ward())), with_columns(ward(50, seed=1))
    new.loc[0, "embedding_0"], new.loc[1, "length"] = -sign, -sign
    new.loc[2, "embedding_0"] = -99 * sign
    crossed, negative, far_out = reasons(screener, new)[:3]
    assert crossed == ""
    assert negative.startswith("length is")
    assert far_out.startswith("embedding_0 is")


def test_no_stored_bound_is_a_patients_value(screener):
    values, guard = ward()[["age", "weight", "marker", "size"]].to_numpy(), screener.guard.patient
    bounds = np.r_[guard.low[:4], guard.high[:4]]
    assert (guard.low[:4] < np.nanmin(values, axis=0)).all()
    assert (guard.high[:4] > np.nanmax(values, axis=0)).all()
    assert bounds == pytest.approx([float(f"{bound:.3g}") for bound in bounds])


def test_a_grade_must_be_a_whole_number():
    screener = screener_for(ward().assign(grade=np.arange(400) % 5))
    found = reasons(screener, ward(2, seed=1).assign(grade=[0.4, 4]))
    assert found.tolist() == ["grade is 0.4, not a whole number", ""]


@pytest.mark.parametrize("factor", [0, 0.1, 10])
def test_a_rescaled_sparse_file_is_wrong_though_each_of_its_rows_may_be_honest(factor):
    def table(seed, factor=1):
        random = np.random.default_rng(seed)
        values = factor * random.exponential(size=(200, 30)) * (random.random((200, 30)) < 0.05)
        return (
            pd.DataFrame(values)
            .add_prefix("x")
            .assign(patient_id=[*map(str, range(200))], label=[0, 1] * 100)
        )

    screener = screener_for(table(0))
    assert (reasons(screener, table(1)) != "").mean() <= 0.02
    assert (reasons(screener, table(1, factor)) != "").all()


def test_unlabelled_patients_give_the_model_no_grounds():
    unlabelled = ward(30, seed=2).assign(label=np.nan, marker=np.nan, pain="pleuritic")
    screener, new = screener_for(pd.concat([ward(), unlabelled])), ward(20, seed=1)
    assert reasons(screener, new.assign(marker=np.nan)).str.startswith("marker is missing").all()
    assert reasons(screener, new.assign(pain="pleuritic")).str.startswith("pain is 'pleur").all()


@pytest.mark.parametrize("factor", [10, 0.1, 0])
def test_one_slip_in_training_does_not_open_a_feature_to_others(factor):
    training, new = ward(), ward(100, seed=1)
    training.loc[0, "weight"] *= factor
    new.loc[:9, "weight"] *= factor
    found = reasons(screener_for(training), new)
    assert found[:10].str.startswith("weight is").all()
    assert (found[10:] == "").all()


def test_a_column_in_other_units_is_a_wrong_file_even_where_training_had_many_slips():
    training, new = ward(1000), ward(100, seed=1)
    training.loc[:4, "weight"] *= 12
    assert (reasons(screener_for(training), new.assign(weight=10 * new["weight"])) != "").all()


def test_rare_flags_and_constants_stay_closed_to_codes():
    flags = {f"flag_{n}": np.arange(400) == n for n in range(8)}
    screener = screener_for(ward().assign(kvp=120, **flags))
    new = ward(2, seed=1).assign(kvp=[120, 999], **dict.fromkeys(flags, 0) | {"flag_3": [9, 0]})
    assert reasons(screener, new).str.contains("not within").all()


@pytest.mark.parametrize("seed", range(10))
def test_a_small_cohort_still_has_bounds_that_mean_something(seed):
    values = np.random.default_rng(seed).normal(13, 1.5, (28, 10)).astype(np.float32)
    assert allowed_ranges(values, np.arange(28))[1].max() < 99


def test_the_value_of_a_column_that_one_patient_has_is_not_stored():
    screener = screener_for(ward().assign(rare=np.where(np.arange(400) == 0, 1234.5, np.nan)))
    assert 5 not in screener.model.preprocessor.sources
    assert np.isnan([screener.scaler.mean[5], *screener.guard.file.magnitudes[:, 5]]).all()
    assert np.isinf(screener.guard.patient.high[5])


def test_a_test_that_few_patients_get_cannot_void_the_others(screener):
    new = ward(200, seed=1)
    new["size"] = (100 * new["size"]).where(new.index < 60)
    assert np.array_equal(reasons(screener, new) != "", new["size"].notna())
