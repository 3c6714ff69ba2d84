import pytest

from cadsearch.evaluation.records import Comparison, MethodResult
from cadsearch.reporting.comparison_page import comparison_page
from cadsearch.reporting.findings import findings
from cadsearch.reporting.tables import comparison_table
from tests.reporting.records import Reading, random_verdict

VERDICTS = {"a": random_verdict(0), "b": random_verdict(1)}


def contest(second_value, gap, verdicts=VERDICTS):
    own = {
        "a": {"search_value": 0.9, "is_winner": True},
        "b": {"search_value": second_value, "auc_gap": gap},
    }
    methods = [
        MethodResult(
            method=name,
            condition={},
            model_uri=name,
            holdout=verdict.assessment,
            threshold=verdict.threshold,
            outcome=verdict.outcome,
            **own[name],
        )
        for name, verdict in verdicts.items()
    ]
    facts = {"name": "n", "data": "d", "simulated": False, "objective": "osps", "command": ""}
    return Comparison(methods=methods, holdout_scorings=2, **facts)


@pytest.mark.parametrize(
    ("second_value", "gap", "opening", "names"),
    [
        (0.8, (0.01, 0.2), "a wins by search OSPS.", ["a (winner)", "b"]),
        (0.8, (-0.1, 0.2), "The hold-out cannot confirm", ["a (unconfirmed lead)", "b"]),
        (0.8, (-0.2, -0.1), "The hold-out cannot confirm", ["a (unconfirmed lead)", "b"]),
        (0.6 + 0.1 + 0.2, (0.01, 0.2), "a and b tie on search OSPS.", ["a (tie)", "b (tie)"]),
    ],
)
def test_only_a_confirmed_lead_is_a_win(second_value, gap, opening, names):
    comparison = contest(second_value, gap)
    assert findings(comparison)[0].startswith(opening)
    assert [row[0] for row in comparison_table(comparison)[1]] == names


def test_a_few_patients_confirm_nothing():
    few = {name: random_verdict(positives=5) for name in "ab"}
    assert findings(contest(0.8, (0.1, 0.2), few))[0].startswith("The hold-out cannot confirm")


def test_the_report_has_the_paired_difference_and_each_threshold_with_its_bound():
    page = comparison_page(contest(0.8, (-0.1, 0.2)), VERDICTS, [], is_brief=True)
    text = Reading(page.html()).text
    difference = VERDICTS["a"].assessment.auc - VERDICTS["b"].assessment.auc
    assert f"{difference:.3f} (-0.100 to 0.200)" in text
    assert text.count("at least 90.4%") == 2  # 0.05 ** (1 / 30)
    assert all(f"{each.threshold.value:f}"[:5] in text for each in VERDICTS.values())
