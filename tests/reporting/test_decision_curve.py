import numpy as np
import pytest

from cadsearch.reporting.holdout_figures import decision_chart
from tests.reporting.records import random_verdict


def test_the_lines_are_net_benefits_counted_from_the_decisions():
    verdict = random_verdict(positives=60, sensitivity=0.8)
    cut, curves = verdict.threshold.value, verdict.curves
    found = np.sum(np.array(curves.positive_scores) >= cut)
    alarms = np.sum(np.array(curves.negative_scores) >= cut)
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
