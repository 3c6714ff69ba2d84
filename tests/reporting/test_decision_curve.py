import numpy as np
import pytest

from cadsearch.reporting.holdout_figures import decision_chart
from tests.reporting.records import verdict_on


def test_the_lines_are_net_benefits_counted_from_the_decisions():
    random = np.random.default_rng(0)
    positives, negatives = random.normal(1.5, size=60), random.normal(size=90)
    verdict = verdict_on(positives, negatives, sensitivity=0.8)
    found, alarms = (np.sum(each >= verdict.threshold.value) for each in (positives, negatives))
    assert found < 60

    benefit, avoided = decision_chart(verdict, "them").figure.axes
    measured, promised, everyone, nobody = (line.get_ydata() for line in benefit.lines)
    odds = 1 / (1 / benefit.lines[0].get_xdata() - 1)
    assert measured == pytest.approx((found - alarms * odds) / 150)
    assert everyone == pytest.approx((60 - 90 * odds) / 150)
    assert (promised < measured).all()
    assert not nobody.any()
    spared = (90 - alarms - (60 - found) / odds) / 1.5
    assert avoided.lines[0].get_ydata() == pytest.approx(spared)
