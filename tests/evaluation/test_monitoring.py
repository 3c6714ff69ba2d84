from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.monitoring import CLINICS, Clinic, coverage, month_of_failure, simulate
from cadsearch.data.visits import Visits
from cadsearch.errors import InputError
from cadsearch.evaluation.audit import are_cut_at_the_threshold
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.monitoring import Periods
from cadsearch.metrics.betting import evidence_against
from cadsearch.metrics.intervals import weighted_interval


def counted(decisions, periods):
    schedule = decisions.visits if decisions.visits.column else None
    return Counted.of(decisions.labels, decisions.scores, schedule, decisions.verification(periods))


@pytest.mark.parametrize(("found", "missed"), [(0, 4), (9, 0), (190, 10)])
@pytest.mark.parametrize("weight", [1, 2.5])
def test_equal_weights_give_clopper_and_pearsons_interval(found, missed, weight):
    ends = weighted_interval(np.full(found, weight), np.full(missed, weight), (weight, weight))
    assert ends == pytest.approx(stats.binomtest(found, found + missed).proportion_ci())


def test_the_figures_are_begg_and_greenes():
    clinic = Clinic(sensitivity=0.8, audits=(0.2,), follow_up=0.7, patients=3000, months=1)
    decisions, periods = simulate(clinic, np.random.default_rng(0)).as_of(0)
    table = pd.DataFrame({name: getattr(decisions, name) for name in ("labels", "cleared")})
    known = table[table["labels"] >= 0]
    sick = known.groupby("cleared")["labels"].mean() * table.groupby("cleared").size()
    healthy = table.groupby("cleared").size() - sick
    own = counted(decisions, periods)
    outcome = own.outcome(decisions.cleared)
    assert outcome.sensitivity == pytest.approx(sick[False] / sick.sum())
    assert outcome.specificity == pytest.approx(healthy[True] / healthy.sum())
    assert outcome.workload_saved == table["cleared"].mean()
    expected = roc_auc_score(own.is_positive, own.scores, sample_weight=own.weights)
    assert own.auc() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["Audit of 10%", "Audits of 100%, 5% and 30% in turn"])
def test_the_weighted_intervals_cover(name):
    clinic = replace(CLINICS[name], months=3, patients=500, sensitivity=0.88)
    assert min(coverage(clinic, 200, np.random.default_rng(0)).values()) >= 0.93


def test_a_first_sick_visit_that_nobody_saw_is_not_replaced_by_a_later_one():
    clinic = Clinic(sensitivity=0.7, audits=(0.3,), has_visits=True, patients=30_000, months=1)
    decisions, periods = simulate(clinic, np.random.default_rng(0)).as_of(0)
    outcome = counted(decisions, periods).outcome(decisions.cleared)
    assert outcome.sensitivity == pytest.approx(0.7, abs=0.03)
    assert outcome.specificity == pytest.approx(0.4, abs=0.01)


def test_the_cleared_who_come_back_sick_do_not_pass_for_audited():
    clinic = Clinic(sensitivity=0.9, audits=(0.1,), patients=5000, months=1)
    record = simulate(clinic, np.random.default_rng(0))
    audited, periods = record.as_of(0)
    returned = replace(audited, labels=np.where(record.decisions.labels, 1, audited.labels))
    before, after = (counted(x, periods).outcome(x.cleared) for x in (audited, returned))
    assert (returned.labels != audited.labels).sum() > 30
    assert after.sensitivity == pytest.approx(before.sensitivity, abs=0.02)


@pytest.mark.parametrize("share", [0.2, 0.6, 1.0])
def test_a_bet_is_fair_though_its_weights_are_counted_in_the_same_period(share):
    """The exact mean of the capital, over all that can become of 12 patients at a true 90%."""
    patients, cleared, sick = 12, 0.5, 0.4
    if_cleared, if_flagged = 0.1 * sick / cleared, 0.9 * sick / (1 - cleared)
    mean = 0.0
    for count in range(patients + 1):
        verified = int(np.ceil(share * count))
        flagged = patients - count
        for missed, found in product(range(verified + 1), range(flagged + 1)):
            chance = comb(patients, count) * cleared**count * (1 - cleared) ** flagged
            chance *= stats.binom.pmf(
                [missed, found], [verified, flagged], [if_cleared, if_flagged]
            ).prod()
            weights = np.ones(found), np.full(missed, count / max(verified, 1))
            mean += chance * evidence_against(0.9, [weights])[0]
    assert 0.9 < mean <= 1 + 1e-9


@pytest.mark.parametrize("name", ["All verified", "Audit of 10%", "Audit of 10%, three groups"])
def test_a_promise_that_just_holds_seldom_fails_in_three_years(name):
    random = np.random.default_rng(0)
    assert np.isfinite([month_of_failure(CLINICS[name], random) for _ in range(100)]).sum() <= 5


def test_a_fall_to_85_per_cent_is_found_within_150_positives():
    random = np.random.default_rng(0)
    clinic = Clinic(sensitivity=0.85, patients=250, months=6)
    assert np.isfinite([month_of_failure(clinic, random) for _ in range(200)]).mean() > 0.8


def test_scores_that_were_cut_are_told_from_those_of_a_site_that_scores_high():
    random = np.random.default_rng(0)
    samples = random.normal(size=(200, 600))
    assert all(are_cut_at_the_threshold(x[x > -0.3] + 0.3, 0.4) for x in samples)
    for shift in (1.5, 2.5, 3, 4, 8):
        assert sum(are_cut_at_the_threshold(x + shift, 0.4) for x in samples) <= 2


@pytest.fixture
def stays(monkeypatch):
    """Twelve months of stays so long that hardly anyone is never flagged."""
    monkeypatch.setattr("benchmarks.monitoring.VISITS", 40)
    monkeypatch.setattr("benchmarks.monitoring.ALIKE", 0.3)
    clinic = Clinic(audits=(0.1,), has_visits=True, patients=300, months=12)
    return simulate(clinic, np.random.default_rng(0)).as_of(11)


def test_a_patient_who_was_never_flagged_and_not_audited_voids_no_month(stays):
    decisions, periods = stays
    never_flagged = ~decisions.visits.ever(~decisions.cleared)
    assert (decisions.labels[never_flagged] == -1).any()
    assert decisions.verification(periods).is_included.all()


def test_cleared_visits_that_were_removed_are_noticed(stays):
    decisions, periods = stays
    is_flagged, is_audited = ~decisions.cleared, decisions.drawn < 0.1
    for month in periods:
        assert not decisions.cleared_were_removed(month)
        assert decisions.cleared_were_removed(month & is_flagged)
        assert decisions.cleared_were_removed(month & (is_flagged | is_audited))


def test_patients_who_were_never_flagged_and_were_removed_are_noticed():
    clinic = Clinic(has_visits=True, patients=600, months=1)
    decisions, _ = simulate(clinic, np.random.default_rng(0)).as_of(0)
    assert decisions.cleared_were_removed(decisions.visits.ever(~decisions.cleared))


def test_a_month_of_few_patients_joins_its_neighbour():
    sizes = {"2025-01-31": 5, "2025-02-01": 40, "2025-03-15": 40, "2025-05-02": 40, "2025-06-09": 3}
    dates = pd.Series(pd.to_datetime(np.repeat([*sizes], [*sizes.values()])))[::-1]
    periods = Periods.of(dates, np.arange(len(dates)) % 2 == 0, Visits.one_each(len(dates)))
    assert periods.names == ["2025-01 to 2025-02", "2025-03", "2025-05 to 2025-06"]
    assert [each.sum() for each in periods] == [45, 40, 43]


def test_a_time_of_its_own_for_each_of_many_patients_is_refused():
    times = pd.Series(np.arange(6000.0))
    with pytest.raises(InputError, match="6,000 different values"):
        Periods.of(times, np.arange(6000) % 2 == 0, Visits.one_each(6000))
