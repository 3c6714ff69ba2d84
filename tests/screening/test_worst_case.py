"""A patient is cleared only if they would be whatever their doubtful values really are."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cadsearch
from cadsearch.data.loading import load_cohort
from cadsearch.metrics import place_threshold
from cadsearch.screening.doubts import doubts
from cadsearch.screening.screener import decide
from tests.tables import screener_for, ward

LEVELS = ["typical", "atypical", "none"]


def with_threshold(screener, table):
    cohort = load_cohort(table, roles=screener.roles)
    screening = screener.screen(cohort, sets_threshold=True)
    threshold = place_threshold(screening.patients[cohort.patient_labels == 1], 0.8)
    return screener.with_threshold(threshold, cohort, screening)


@pytest.fixture(scope="module", params=["logistic", "lightgbm"])
def screener(request):
    return with_threshold(screener_for(ward(800), request.param), ward(seed=9))


def decided(screener, table, *, as_a_file=True):
    cohort = load_cohort(table, roles=screener.roles)
    screening = screener.screen(cohort, sets_threshold=not as_a_file)
    decisions = decide(cohort, screening, screener.threshold).set_index("patient_id")
    return decisions.loc[table["patient_id"].unique()].reset_index(drop=True)


def test_an_unknown_level_scores_as_the_worst_known_one(screener):
    new = ward(60, seed=1)
    each = [decided(screener, new.assign(pain=level))["score"] for level in LEVELS]
    found = decided(screener, new.assign(pain="pleuritic"), as_a_file=False)
    assert np.isfinite(found["score"]).all()
    assert (found["score"] >= np.max(each, axis=0) - 1e-9).all()
    assert found["score"].nunique() > 10
    assert found["reason"].str.contains("at their worst: pain is 'pleuritic'").all()


@pytest.mark.parametrize("feature", ["marker", "age", "weight"])
@pytest.mark.parametrize("code", [-999, 99999, np.nan])
def test_a_damaged_value_clears_no_sick_patient_whom_the_honest_one_did_not(
    screener, feature, code
):
    sick = ward(600, seed=2).query("label == 1").reset_index(drop=True)
    honest = decided(screener, sick)["decision"] == "clear"
    damaged = decided(screener, sick.assign(**{feature: code}), as_a_file=False)
    assert honest.any()
    assert not (damaged["decision"] == "clear")[~honest].any()


def test_a_value_that_may_be_true_is_tried_as_it_is():
    screener = with_threshold(screener_for(ward(800)), ward(seed=9))
    healthy = ward(1, seed=1).assign(pain="none", size=np.nan)
    scores = [decided(screener, healthy.assign(marker=n))["score"][0] for n in (9, 60, 600)]
    assert scores[0] < scores[1] <= scores[2] < np.inf


def test_only_a_patients_doubtful_rows_are_tried_at_other_values():
    def twice(table):
        return pd.concat([table, table.assign(marker=table["marker"] / 2)], ignore_index=True)

    screener, new = screener_for(twice(ward())), twice(ward(30, seed=1))
    honest = decided(screener, new)
    new.loc[30, "age"] = 999
    found = decided(screener, new)
    assert honest["score"][0] <= found["score"][0] < np.inf
    assert found["score"][1:].equals(honest["score"][1:])


def test_a_patient_with_many_doubtful_features_is_stopped(screener):
    new = ward(30, seed=1)
    new.loc[0, ["age", "weight", "marker", "pain"]] = [999, 999, -1, "pleuritic"]
    first = decided(screener, new).iloc[0]
    assert (first["score"], first["decision"]) == (np.inf, "review")
    assert first["reason"].endswith("(and 1 more)")


def test_many_categories_make_no_room_for_doubtful_numbers():
    flags = {f"flag {n}": np.where(np.arange(400) % (n + 2), "no", "maybe") for n in range(20)}
    screener, new = screener_for(ward().assign(**flags)), ward(seed=1).assign(**flags)[:2]
    new.loc[0, ["age", "weight"]], new.loc[1, ["flag 0", "flag 1"]] = 999, "new"
    assert np.isinf(decided(screener, new)["score"]).tolist() == [True, False]


def test_a_feature_that_a_whole_file_lacks_is_doubtful_though_training_had_gaps(screener):
    """Those who lack a size are mostly healthy, so the gap itself would clear the sick."""
    sick = ward(600, seed=2).query("label == 1").reset_index(drop=True)
    honest = decided(screener, sick)["decision"] == "clear"
    alone = pd.concat([decided(screener, sick[n : n + 1].assign(size=np.nan)) for n in range(40)])
    assert (alone["decision"] == "clear").sum() > honest[:40].sum()
    emptied = decided(screener, sick.assign(size=np.nan))
    assert not (emptied["decision"] == "clear").any()
    assert emptied["reason"].str.contains("size is missing, far more often here").all()


def test_a_few_more_gaps_than_usual_are_scored_at_their_worst():
    def table(seed, gaps):
        found = ward(2000, seed)
        healthy_first = found.sort_values("label", kind="stable").index
        return found.assign(marker=found["marker"].mask(found.index.isin(healthy_first[gaps])))

    screener = with_threshold(screener_for(table(0, slice(30))), table(1, slice(30)))
    honest, new = (table(2, gaps) for gaps in (slice(0), slice(-170, None)))
    found, lacks = decided(screener, new), new["marker"].isna()
    assert (found["decision"] == "clear").any()
    assert found["reason"][lacks].str.contains("at their worst: marker is missing").all()
    assert np.mean(found["score"][lacks] >= decided(screener, honest)["score"][lacks]) > 0.97


def test_a_site_that_does_not_measure_several_features_is_still_ranked(screener):
    new = ward(seed=1).assign(size=np.nan, age=np.nan, weight=np.nan)
    found = decided(screener, new)
    assert roc_auc_score(new["label"], found["score"].clip(upper=99)) > 0.85
    assert set(found["decision"]) == {"review"}


@pytest.mark.parametrize("patients", [1, 3, 12, 40, 500])
def test_an_honest_file_of_any_size_is_no_other_population(screener, patients):
    for seed in range(10, 30):
        cohort = load_cohort(ward(patients, seed), roles=screener.roles, need_labels=False)
        assert screener.screen(cohort).other_population is None


def embedded(backbone, seed, patients=400):
    """Each backbone mixes the same six traits into 64 features, which all look alike."""
    random = np.random.default_rng(seed)
    mixing = np.random.default_rng(backbone).normal(size=(6, 64))
    sick = np.arange(patients) % 2
    values = (random.normal(size=(patients, 6)) + sick[:, None] - 0.5) @ mixing
    table = pd.DataFrame(values + random.normal(0, 0.5, values.shape)).add_prefix("embedding_")
    return table.assign(patient_id=[f"{seed}-{n}" for n in range(patients)], label=sick)


def test_features_from_another_backbone_clear_nobody_even_alone():
    screener = with_threshold(screener_for(embedded(100, seed=0)), embedded(100, seed=1))
    own, foreign = embedded(100, seed=2), embedded(200, seed=2)
    assert np.isfinite(decided(screener, own)["score"]).mean() > 0.98
    assert (decided(screener, own)["decision"] == "clear").mean() > 0.4
    alone = pd.concat([decided(screener, foreign[n : n + 1]) for n in range(30)])
    assert {*alone["decision"], *decided(screener, foreign)["decision"]} == {"review"}


def test_patients_with_many_embeddings_are_not_stopped_for_an_odd_one():
    def patches(backbone, seed):
        table = embedded(backbone, seed, 3000)
        columns = table.filter(like="embedding").columns
        background = np.random.default_rng(seed).normal(size=(20, 64))
        table.loc[::150, columns] = background
        who = table.index // 50
        return table.assign(patient_id=[f"{seed}-{n}" for n in who], label=who % 2)

    screener = screener_for(patches(100, seed=0))
    assert np.isfinite(decided(screener, patches(100, seed=1))["score"]).all()
    assert np.isinf(decided(screener, patches(200, seed=1), as_a_file=False)["score"]).all()


def test_the_first_columns_of_a_wider_backbone_are_refused():
    screener = screener_for(embedded(100, seed=0))
    with pytest.raises(cadsearch.InputError, match=r"gives 64 features, and .* has 65"):
        decided(screener, embedded(100, seed=1).assign(embedding_64=0.5))


def test_a_feature_of_a_backbone_that_seldom_fires_draws_no_warning():
    screener = screener_for(embedded(100, seed=0).assign(embedding_0=0.0))
    new = (
        embedded(100, seed=1).assign(embedding_0=np.arange(400) == 0).astype({"embedding_0": float})
    )
    cohort = load_cohort(new, roles=screener.roles)
    assert not any("shifted" in each for each in doubts(screener, cohort, screener.screen(cohort)))


def test_the_model_is_called_once_for_each_doubtful_feature_of_the_most_doubtful(screener):
    new = ward(200, seed=1)
    new.loc[:30, "age"], new.loc[20:60, "pain"], new.loc[70:90, "marker"] = 999, "new", -1
    model = Mock(wraps=screener.model)
    found = decided(replace(screener, model=model), new, as_a_file=False)
    assert model.score.call_count + model.blend.call_count <= 3  # as given, and two turns
    alone = [decided(screener, new[n : n + 1])["score"][0] for n in (0, 25, 50, 80)]
    assert found["score"][[0, 25, 50, 80]].tolist() == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(
    ("features", "code", "flag"),
    [(["age", "weight", "marker"], -999, "-999"), (["weight"], 0, "weight=0")],
)
def test_a_code_is_named_with_the_flag_that_declares_it(screener, features, code, flag):
    new = ward(300, seed=1)
    for turn, feature in enumerate(features):
        new.loc[turn::5, feature] = code
    cohort = load_cohort(new, roles=screener.roles)
    [warning] = doubts(screener, cohort, screener.screen(cohort))
    assert f"--missing-values {flag}," in warning
    assert "calibrate" not in warning + "".join(decided(screener, new)["reason"])


def test_values_that_are_merely_high_are_taken_for_no_code(screener):
    new = ward(300, seed=1)
    new.loc[:20, "weight"] = [200] * 3 + [*range(201, 219)]
    assert screener.screen(load_cohort(new, roles=screener.roles)).codes == ()


def test_other_units_inside_a_skewed_features_range_clear_nobody():
    def table(seed, factor=1):
        found = ward(seed=seed)
        share = np.random.default_rng(seed).gamma(1.2 + 6 * found["label"])
        return found.assign(marker=factor * share)

    screener = with_threshold(screener_for(table(0)), table(1))
    site = load_cohort(table(2, 0.07), roles=screener.roles)
    assert "marker" in screener.screen(site).other_population
    assert screener.for_site(site).screen(site).other_population is None
    for label in (0, 1):
        one_class = load_cohort(table(2).query(f"label == {label}"), roles=screener.roles)
        assert screener.screen(one_class).other_population is None


class TestAnotherSite:
    """Its patients are as sick, and a third of them have a kind of pain that is new."""

    @staticmethod
    def site(seed):
        table = ward(seed=seed)
        return table.assign(pain=table["pain"].mask(table.index % 3 == 0, "pleuritic"))

    @pytest.fixture(scope="class")
    @classmethod
    def store(cls, tmp_path_factory):
        store = {"workspace": tmp_path_factory.mktemp("sites")}
        quick = {"in_process": True, "folds": 2, "trials": 1, "model_name": "home", "holdout": 0.3}
        cadsearch.sweep("svm", ward(800), sensitivity=0.8, confidence=0.9, **quick, **store)
        return store

    def test_predict_clears_nobody_and_names_calibrate(self, store, caplog):
        found = cadsearch.predict("models:/home/1", self.site(1), **store)
        assert set(found["decision"]) == {"review"}
        assert found["reason"].str.contains("cadsearch calibrate").any()
        assert "another population" in caplog.text

    def test_evaluate_reports_what_the_threshold_would_have_done(self, store):
        found = cadsearch.evaluate("models:/home/1", self.site(1), **store)
        assert found.is_other_population
        assert found.outcome.cleared_negatives > 100
        assert found.doubtful >= found.doubtful_by_feature["pain"] == 134

    def test_calibrate_learns_the_site_and_keeps_the_models_aim(self, store):
        calibrated = cadsearch.calibrate("models:/home/1", self.site(1), **store)
        assert calibrated.threshold.confidence == 0.9
        assert 0.8 <= calibrated.threshold.sensitivity_bound < 0.82
        found = cadsearch.predict(calibrated.model_uri, self.site(2), **store)
        assert (found["decision"] == "clear").mean() > 0.3
        assert found["reason"].str.endswith("threshold").mean() > 0.97
        other = cadsearch.calibrate("models:/home/1", self.site(1), sensitivity=0.9, **store)
        assert other.threshold.confidence == 0.9
        assert 0.9 <= other.threshold.sensitivity_bound < 0.92
