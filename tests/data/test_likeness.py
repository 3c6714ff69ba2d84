"""The search for rounded copies finds just what a comparison of every pair finds."""

import numpy as np
import pytest

from cadsearch.data.likeness import ROUNDINGS, PatientExtremes
from cadsearch.data.rows import Rows


@pytest.fixture(scope="module")
def values():
    """Measurements with flags and gaps, and copies that are exact or off by ever more."""
    random = np.random.default_rng(0)
    own = np.c_[
        np.exp(random.normal(size=(300, 14))) * np.logspace(-2, 2, 14),
        random.random((300, 4)) < 0.5,
    ]
    own[random.random(own.shape) < 0.05] = np.nan
    errors = np.repeat([0, 1e-3, 1e-2, 0, 1e-1], 20)[:, np.newaxis]
    copies = own[:100] * (1 + errors * random.uniform(-1, 1, (100, 18)))
    copies[60:80] = copies[60:80].round(3)
    return np.vstack([own, copies, own[10:30]]).astype(np.float32)


def extremes_of(values):
    neither = np.zeros(values.shape[1], bool)
    return PatientExtremes.of(Rows(values, np.arange(len(values)), len(values), neither, neither))


def agreements(values, rounding):
    absolute, relative = rounding
    scaled = np.arcsinh(values.astype(float) * relative / absolute) / (1.02 * relative)
    are_near = np.abs(scaled[:, np.newaxis] - scaled) <= 2
    both_lack = np.isnan(values[:, np.newaxis]) & np.isnan(values)
    return (are_near | both_lack).all(axis=2) & ~np.eye(len(values), dtype=bool)


def test_those_who_agree_with_another_are_found_within_each_rounding(values):
    found = extremes_of(values).are_common
    for rounding in ROUNDINGS:
        assert np.array_equal(found[rounding], agreements(values, rounding).any(axis=1))
    assert len({each.sum() for each in found.values()}) == len(ROUNDINGS)


def test_others_are_matched_with_a_patient_who_agrees(values):
    found = list(extremes_of(values[:300]).matches(extremes_of(values[300:])))
    assert [rounding for rounding, *_ in found] == list(ROUNDINGS)
    for rounding, ours, theirs in found:
        expected = agreements(values, rounding)[:300, 300:]
        assert np.array_equal(theirs, np.flatnonzero(expected.any(axis=0)))
        assert expected[ours, theirs].all()


def test_telling_pairs_link_all_who_agree_as_no_strangers_would(values):
    extremes = extremes_of(values)
    expected = np.zeros(len(values), bool)
    for rounding in ROUNDINGS:
        is_telling = extremes.are_telling(rounding)
        expected |= is_telling & (agreements(values, rounding) & is_telling).any(axis=1)
    pairs = np.hstack(list(extremes.telling_pairs()))
    pairs = pairs[:, pairs[0] != pairs[1]]
    assert expected.sum() > 100
    assert np.array_equal(np.unique(pairs), np.flatnonzero(expected))
    assert agreements(values, ROUNDINGS[0])[pairs[0], pairs[1]].all()


@pytest.mark.parametrize("nothing", [np.s_[:0], np.s_[:1]], ids=["no rows", "only gaps"])
def test_patients_without_values_match_nobody(values, nothing):
    blank = extremes_of(values[nothing] * np.nan)
    assert not list(blank.telling_pairs())
    assert not list(extremes_of(values).matches(blank))
    assert not list(blank.matches(extremes_of(values)))


def test_rows_without_columns_have_no_pairs(values):
    assert not list(extremes_of(values[:, :0]).telling_pairs())
