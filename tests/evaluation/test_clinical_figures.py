"""The figures that a review board asks for, against direct counts and simulated truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, class_likelihood_ratios, roc_auc_score

import cadsearch
from cadsearch.errors import InputError
from cadsearch.evaluation.assessment import clearing
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.probabilities import assess_probabilities
from cadsearch.metrics.threshold import place_threshold
from cadsearch.screening.pipeline import LOG_ODDS

LABELS = np.repeat([1, 0], [60, 180]).astype(np.int8)


def true_npv(cut, prevalence):
    healthy, sick = (1 - prevalence) * norm.cdf(cut), prevalence * norm.cdf(cut, 1.5)
    return healthy / (healthy + sick)


def test_on_new_patients_the_predictive_value_is_the_share_of_the_cleared_who_are_healthy():
    scores = np.random.default_rng(0).normal(1.5 * LABELS)
    found = clearing(Counted.of(LABELS, scores, None).outcome(scores < 0.3))
    assert found.npv == pytest.approx(1 - LABELS[scores < 0.3].mean())
    assert found.ppv == pytest.approx(LABELS[scores >= 0.3].mean())
    ratios = found.positive_likelihood_ratio, found.negative_likelihood_ratio
    assert ratios == pytest.approx(class_likelihood_ratios(LABELS, scores >= 0.3))
    assert found.cleared == pytest.approx(1000 * np.mean(scores < 0.3))
    assert found.missed == pytest.approx(1000 * np.mean(LABELS * (scores < 0.3)))


@pytest.mark.parametrize(("sets_it", "prevalence"), [(True, 0.25), (True, 0.01), (False, 0.05)])
def test_the_predictive_value_does_not_flatter_and_its_interval_covers(sets_it, prevalence):
    random, covered, errors = np.random.default_rng(1), [], []
    for _ in range(600):
        scores = random.normal(1.5 * LABELS)
        threshold = place_threshold(scores[:60] if sets_it else random.normal(1.5, size=30))
        outcome = Counted.of(LABELS, scores, None).outcome(threshold.clears(scores))
        found = clearing(outcome, prevalence, threshold if sets_it else None)
        if found.npv:
            truth = true_npv(threshold.value, prevalence)
            covered.append(found.npv_interval[0] <= truth <= found.npv_interval[1])
            errors.append((1 - found.npv, 1 - truth))
    said, true = np.mean(errors, axis=0)
    assert np.mean(covered) > 0.93
    assert said > 0.9 * true


@pytest.mark.parametrize(
    ("cut", "undefined"),
    [
        (-1, {"npv", "negative_likelihood_ratio"}),
        (0.5, {"positive_likelihood_ratio"}),
        (2, {"ppv", "positive_likelihood_ratio"}),
    ],
)
def test_a_figure_of_nobody_is_left_out_and_the_others_are_finite(cut, undefined):
    found = clearing(Counted.of(LABELS, LABELS, None).outcome(cut > LABELS)).to_dict()
    for name in ("npv", "ppv", "positive_likelihood_ratio", "negative_likelihood_ratio"):
        assert (found[name] is None) == (name in undefined)
        if name not in undefined:
            low, high = found[f"{name}_interval"]
            assert 0 <= low <= found[name] <= high < np.inf


def test_calibration_figures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    odds = random.normal(-1, 2, 2000)
    labels = (random.random(2000) < expit(0.6 * odds + 0.3)).astype(np.int8)
    counted = Counted.of(labels, odds, None)
    found = assess_probabilities(counted, expit(odds), LOG_ODDS, [-9.0, 0.0, 9.0])

    fitted = LogisticRegression(C=1e9, tol=1e-8).fit(odds[:, None], labels)
    assert found.slope == pytest.approx(fitted.coef_.item(), abs=1e-3)
    assert found.slope_interval[0] < 0.6 < found.slope_interval[1] < 0.7
    assert expit(odds + found.intercept).mean() == pytest.approx(labels.mean(), abs=1e-4)
    assert found.brier == pytest.approx(brier_score_loss(labels, expit(odds)), abs=1e-5)


@pytest.fixture
def table():
    random, labels = np.random.default_rng(0), np.tile(LABELS, 3)
    shared = random.normal(1.5 * labels)
    rival = shared + random.normal(size=len(labels))
    columns = {"score": shared + 0.3 * random.normal(size=len(labels)), "rival": rival}
    return pd.DataFrame({"patient_id": range(len(labels)), "label": labels, **columns})


def test_a_baseline_is_compared_on_the_patients_who_have_both(table):
    table.loc[::4, "rival"] = np.nan
    [found] = cadsearch.score(table, baseline="rival", sensitivity=0.9).baselines

    both = table.dropna()
    sick, healthy = (both[both["label"] == label] for label in (1, 0))
    assert (found.positives, found.negatives) == (len(sick), len(healthy))
    aucs = [roc_auc_score(both["label"], both[name]) for name in ("score", "rival")]
    assert found.auc_difference == pytest.approx(aucs[0] - aucs[1])
    assert 0 < found.auc_difference_interval[0] < found.auc_difference
    missed = round((1 - found.sensitivity) * len(sick))
    ours, theirs = ((healthy[x] < np.sort(sick[x])[missed]).mean() for x in ("score", "rival"))
    assert found.specificity_difference == pytest.approx(ours - theirs)
    assert found.sensitivity == pytest.approx(0.9, abs=0.015)


def test_the_model_is_taken_at_a_readers_own_sensitivity(table):
    recalls = table["rival"] > 0.4
    table["reader"] = np.where(recalls, "Recall", "no recall")
    [found] = cadsearch.score(table, baseline="reader").baselines
    assert found.sensitivity == pytest.approx(recalls[table["label"] == 1].mean())
    assert found.specificity == pytest.approx(1 - recalls[table["label"] == 0].mean())


@pytest.mark.parametrize("has_other_rows", [False, True])
def test_a_chance_of_survival_does_not_flatter_the_model(table, has_other_rows):
    if has_other_rows:
        table = pd.concat([table, table.assign(label=0, score=-9, rival=-9)])
    risk, survival = cadsearch.score(
        table.assign(survival=-table["rival"]), baseline="rival,survival"
    ).baselines
    assert survival.is_reversed
    assert survival.auc == pytest.approx(roc_auc_score(table["label"][:720], table["rival"][:720]))
    assert survival.auc_difference_interval == risk.auc_difference_interval


def test_a_baseline_that_few_patients_have_does_not_say_how_many_of_them_are_sick(table):
    table.loc[3:, "rival"] = np.nan
    [found] = cadsearch.score(table, baseline="rival").baselines
    assert (found.positives, found.negatives, found.roc) == (0, 0, None)


def test_a_baseline_that_has_no_order_is_refused(table):
    with pytest.raises(InputError, match=r"row 1, column 'rival'.*holds numbers, or calls"):
        cadsearch.score(table.assign(rival=["4a", "4b", "x"] * 240), baseline="rival")
