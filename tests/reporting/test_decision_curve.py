import numpy as np
import pytest
from scipy.special import expit

from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.probabilities import assess_probabilities
from cadsearch.reporting.assessment_charts import calibration_chart, decision_chart
from cadsearch.screening.pipeline import LOG_ODDS
from tests.reporting.records import assessment_of


@pytest.fixture(scope="module")
def patients():
    random = np.random.default_rng(0)
    odds = random.normal(-1, 1.5, 3000)
    is_sick = random.random(3000) < expit(odds)
    assessment = assessment_of(odds[is_sick], odds[~is_sick], sensitivity=0.8)
    counted = Counted.of(is_sick.astype(np.int8), odds, None)
    return (
        odds,
        is_sick,
        assessment,
        assess_probabilities(counted, expit(odds), LOG_ODDS, assessment.curves.edges),
    )


def test_the_lines_are_net_benefits_counted_from_the_patients(patients):
    odds, is_sick, assessment, found = patients
    [axes] = decision_chart(found, assessment.curves, assessment.outcome, "them").figure.axes
    policies = [
        lambda risk: expit(odds) >= risk,
        lambda _: odds >= assessment.threshold.value,
        lambda _: np.ones(3000, bool),
        lambda _: np.zeros(3000, bool),
    ]
    for line, reviews in zip(axes.lines, policies, strict=True):
        for risk, benefit in line.get_xydata():
            gains = np.where(is_sick, 1, -risk / (1 - risk))
            assert benefit == pytest.approx(np.mean(gains * reviews(risk)))


def test_true_probabilities_lie_on_the_diagonal(patients):
    *_, assessment, found = patients
    points = (
        calibration_chart(found, assessment.curves, "them").figure.axes[0].lines[1].get_xydata()
    )
    assert 6 <= len(points) <= 10
    assert points[:, 1] == pytest.approx(points[:, 0], abs=0.07)
