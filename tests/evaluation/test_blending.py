import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cadsearch.evaluation.blending import blend as blend_of_families

RANDOM = np.random.default_rng(0)
SICK = RANDOM.random(6000) < 0.3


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


def test_a_patient_whom_one_member_cannot_score_is_unscorable():
    candidates = [np.tanh(witness()), witness()]
    candidates[0][0] = np.inf
    scores = blend(candidates, [True, False], SICK, 2).scores(candidates)
    assert np.flatnonzero(np.isinf(scores)).tolist() == [0]
