import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cadsearch.errors import InputError
from cadsearch.models import fp_tolerance_costs

CANDIDATES = st.lists(st.tuples(st.sampled_from([1, 0, -1]), st.sampled_from("abcde")))


@given(CANDIDATES, st.just(0.0) | st.floats(1e-6, 1))
def test_costs_satisfy_the_papers_three_equations(candidates, gamma):
    labels, patients = map(np.array, zip((1, "a"), (0, "healthy"), *candidates, strict=True))
    costs = fp_tolerance_costs(labels, patients, gamma)

    sick = np.unique(patients[labels == 1])
    shares = [costs[(patients == patient) & (labels == 1)].sum() for patient in sick]
    tolerated = np.isin(patients, sick)
    assert costs[labels == 1].sum() == pytest.approx(costs[labels == 0].sum())  # (2)
    np.testing.assert_allclose(shares, shares[0])  # (3)
    np.testing.assert_allclose(costs[(labels == 0) & tolerated], gamma * costs[1])  # (4)
    np.testing.assert_allclose(costs[(labels == 0) & ~tolerated], costs[1])
    assert costs[labels != -1].mean() == pytest.approx(1)
    assert not costs[labels == -1].any()


def test_a_worked_example():
    costs = fp_tolerance_costs([1, 1, 0, 1, 0, 0], list("aaabcc"), gamma=0.5)
    np.testing.assert_allclose(costs, [0.75, 0.75, 0.6, 1.5, 1.2, 1.2])


def test_a_sick_patient_without_a_positive_candidate_is_tolerated_too():
    costs = fp_tolerance_costs([1, 0, 0], list("abc"), 0.5, patient_labels=[1, 1, 0])
    np.testing.assert_allclose(costs, [1.5, 0.5, 1])


@pytest.mark.parametrize(
    ("labels", "patients", "gamma", "cause"),
    [
        ([1, 0], "ab", 1.5, "between 0 and 1"),
        ([1, 0], "ab", float("nan"), "between 0 and 1"),
        ([1, 0], "abc", 0.5, "one entry per candidate"),
        ([1, 2], "ab", 0.5, "only 1, 0"),
        ([1, -1], "ab", 0.5, "-1 means unlabelled"),
        ([0, 0], "ab", 0.5, "need a positive"),
        ([], "", 0.5, "need a positive"),
        ([1, 0], "aa", 0, "gamma above 0"),
    ],
)
def test_bad_input_names_its_cause(labels, patients, gamma, cause):
    with pytest.raises(InputError, match=cause):
        fp_tolerance_costs(labels, list(patients), gamma)
