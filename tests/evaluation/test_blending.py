"""Each trial's figure, how often it wins, and the blend of those that do."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cadsearch.evaluation.blending import ResampledPositives, scoring_work
from cadsearch.evaluation.blending import blend as blend_of_families
from cadsearch.evaluation.cross_validation import patient_figures
from cadsearch.evaluation.jobs import FoldResult, search_figure
from cadsearch.evaluation.records import Fit
from cadsearch.metrics.ranking import placements
from tests.records import specification
from tests.tables import admissions, screener_for

LABELS = np.int8([1] * 12 + [0] * 100)

RANDOM = np.random.default_rng(0)
SICK = RANDOM.random(6000) < 0.3


def folds(random, count=5, objective="osps"):
    fit = Fit(started=0, seconds=0)
    draws = random.normal(2 * LABELS, size=(count, len(LABELS)))
    return [
        FoldResult(fit, patient_figures(LABELS, x, objective), x, placements(LABELS, x))
        for x in draws
    ]


@pytest.mark.parametrize("objective", ["osps", "osps@1"])
def test_it_estimates_what_the_mean_of_the_folds_does_with_less_noise(objective):
    random = np.random.default_rng(0)
    trials = [folds(random, objective=objective) for _ in range(600)]
    pooled, means = (
        [search_figure(each, specification(objective=objective, refit=refit)) for each in trials]
        for refit in (False, True)
    )
    assert np.mean(pooled) == pytest.approx(np.mean(means), abs=0.005)
    assert np.std(pooled) < 0.97 * np.std(means)


def test_each_draw_of_the_folds_is_estimated_apart():
    results = folds(np.random.default_rng(0), 10)
    apart = [search_figure(results[n : n + 5], specification()) for n in (0, 5)]
    assert search_figure(results, specification(repeats=2)) == pytest.approx(np.mean(apart))


def evidence(placements, **spec):
    placements = np.array(placements)[:, np.newaxis]
    return ResampledPositives(
        placements, np.zeros(placements.shape[2], bool), specification(**spec)
    )


@pytest.mark.parametrize("objective", ["osps", "osps@2", "pauc", "auc"])
def test_a_clear_winner_stands_alone_and_equals_share(objective):
    placed = np.random.default_rng(0).random(60)
    found = evidence([placed, placed**2, placed, placed**3], objective=objective)
    assert found.wins(np.arange(4)).tolist() == [0.5, 0, 0.5, 0]
    assert found.wins(np.array([3, 1])).tolist() == [0, 1]


def test_a_lead_that_hangs_on_one_patient_is_lost_whenever_they_are_not_drawn():
    steady, lucky = np.full((2, 60), [[0.6], [0.59]])
    steady[0] = 0
    assert evidence([lucky, steady]).wins(np.arange(2))[1] == pytest.approx(np.exp(-1), abs=0.06)


def test_more_trials_gain_nothing_by_luck_and_what_they_really_add():
    random = np.random.default_rng(0)
    alike = [evidence(random.beta(4, 1, (20, 60))) for _ in range(40)]
    assert np.mean([each.gain(np.arange(2)) for each in alike]) == pytest.approx(0, abs=0.02)
    placed = random.beta(4, 1, 60) / 2
    assert evidence([placed, placed + 0.2]).gain(np.arange(1)) == pytest.approx(0.2)


def witness(strength=1.5):
    """True log odds at even priors."""
    return strength * (strength * (SICK - 0.5) + RANDOM.normal(size=len(SICK)))


def blend(candidates, are_votes, is_positive, most):
    """Each candidate is a family of its own."""
    families, wins = np.arange(len(candidates)), np.ones(len(candidates))
    return blend_of_families(candidates, are_votes, is_positive, most, families, wins)


def test_a_family_shares_its_weight_by_wins_and_keeps_that_of_those_who_are_dropped():
    first, second = witness(), witness()
    candidates = [first, 50 * first + 3, first, first, second]
    families, wins = np.array([0, 0, 0, 0, 1]), np.array([0.57, 0.38, 0.05, 0, 1])
    chosen = blend_of_families(candidates, [False] * 5, SICK, 8, families, wins)
    assert chosen.members == (4, 0, 1)
    assert chosen.weights == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert chosen.scales[1].log_odds(first) == pytest.approx(
        chosen.scales[2].log_odds(candidates[1])
    )


def test_unlike_scales_are_brought_back_to_log_odds():
    first, second, third = witness(), witness(), witness(1)
    candidates = [1000 * first + 7, second / 1000, np.tanh(third / 2)]
    chosen = blend(candidates, [False, False, True], SICK, 3)
    for member, scale in zip(chosen.members, chosen.scales, strict=True):
        assert (
            np.mean(np.abs(scale.log_odds(candidates[member]) - [first, second, third][member]))
            < 0.1
        )
    assert chosen.weights == pytest.approx([1 / 3] * 3, abs=0.05)
    best = roc_auc_score(SICK, first + second + third)
    assert roc_auc_score(SICK, chosen.scores(candidates)) == pytest.approx(best, abs=0.002)


def test_at_most_so_many_are_kept_and_those_that_add_least_go():
    first = witness()
    chosen = blend([first, first + 0.1 * witness(0.1), witness(), -witness()], [False] * 4, SICK, 2)
    assert set(chosen.members) in ({0, 2}, {1, 2})
    assert sum(chosen.weights) == pytest.approx(1)


def test_a_costly_member_goes_unless_it_knows_something_of_its_own():
    first, second = witness(), witness()

    def kept(third, work):
        families, wins = np.array([0, 1, 1]), np.array([1, 0.8, 0.2])
        candidates = [first, second, third]
        chosen = blend_of_families(
            candidates, [False] * 3, SICK, 8, families, wins, np.array(work).__getitem__
        )
        return set(chosen.members)

    twin = second + 0.1 * witness(0.1)
    assert kept(twin, [1, 1, 1]) == {0, 1, 2}
    assert kept(twin, [1, 1, 6]) == {0, 1}
    assert kept(witness(), [1, 1, 6]) == {0, 1, 2}


def test_work_is_counted_from_the_trees_and_the_rows_that_they_score():
    def stumps(rounds, context="none"):
        params = {"learner.rounds": rounds, "learner.leaves": 2, "context.name": context}
        return screener_for(admissions(60), "lightgbm", **params).model

    trials = [[stumps(5)] * 2, [stumps(7)], [stumps(7, "summary")]]
    assert scoring_work(trials, rows_each=3).tolist() == [30, 21, 7]
    unknown = screener_for(admissions(60), "em-dd", **{"learner.starts": 1}).model
    assert not scoring_work([*trials, [unknown]], 3).any()


def test_a_patient_whom_one_member_cannot_score_is_unscorable():
    candidates = [np.tanh(witness()), witness()]
    candidates[0][0] = np.inf
    scores = blend(candidates, [True, False], SICK, 2).scores(candidates)
    assert np.flatnonzero(np.isinf(scores)).tolist() == [0]
