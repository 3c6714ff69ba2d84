import pytest

from cadsearch.evaluation.figures import Baseline
from cadsearch.evaluation.results import Comparison, MethodResult
from cadsearch.reporting import evidence, sentences
from cadsearch.reporting.findings import findings, methods, paired_differences
from cadsearch.reporting.result_pages import comparison_page
from tests.reporting.records import Reading, assessment_of, random_assessment

ASSESSMENTS = {"a": random_assessment(0), "b": random_assessment(1)}


def contest(second_value, gap, assessments=ASSESSMENTS):
    own = {
        "a": {"search_value": 0.9, "is_winner": True},
        "b": {"search_value": second_value, "auc_gap": gap},
    }
    methods = [
        MethodResult(
            method=name,
            condition={},
            model_uri=name,
            holdout=assessment.ranking,
            threshold=assessment.threshold,
            outcome=assessment.outcome,
            **own[name],
        )
        for name, assessment in assessments.items()
    ]
    facts = {"name": "n", "data": "d", "simulated": False, "objective": "osps", "command": ""}
    return Comparison(methods=methods, holdout_scorings=2, **facts)


@pytest.mark.parametrize(
    ("second_value", "gap", "words", "names"),
    [
        (0.8, (0.01, 0.2), "a wins", ["a (winner)", "b"]),
        (0.8, (-0.1, 0.2), "cannot confirm", ["a (unconfirmed lead)", "b"]),
        (0.8, (-0.2, -0.1), "cannot confirm", ["a (unconfirmed lead)", "b"]),
        (0.6 + 0.1 + 0.2, (0.01, 0.2), "a and b tie", ["a (tie)", "b (tie)"]),
    ],
)
def test_only_a_confirmed_lead_is_a_win(second_value, gap, words, names):
    comparison = contest(second_value, gap)
    assert words in findings(comparison)[0]
    assert [row[0] for row in methods(comparison).rows] == names


def test_a_few_patients_confirm_nothing():
    few = {name: random_assessment(positives=5) for name in "ab"}
    assert "cannot confirm" in findings(contest(0.8, (0.1, 0.2), few))[0]


def test_the_report_has_the_paired_difference_and_each_threshold_with_its_bound():
    page = comparison_page(contest(0.8, (-0.1, 0.2)), ASSESSMENTS, [], is_brief=True)
    text = Reading(page.html()).text
    difference = ASSESSMENTS["a"].ranking.auc - ASSESSMENTS["b"].ranking.auc
    assert f"{difference:.3f} (-0.100 to 0.200)" in text
    assert text.count("at least 90.4%") == 2  # 0.05 ** (1 / 30)
    assert all(f"{each.threshold.value:f}"[:5] in text for each in ASSESSMENTS.values())


def test_a_method_without_a_rival_wins_nothing():
    alone = contest(0.8, None, {"a": ASSESSMENTS["a"]})
    assert findings(alone)[0].startswith("Only a gave a model")
    assert methods(alone).rows[0][0] == "a"


def test_a_tie_has_no_leader_and_no_negative_zero():
    tie = contest(0.9, (-1e-9, 1e-9), dict.fromkeys("ab", ASSESSMENTS["a"]))
    text = Reading(comparison_page(tie, dict.fromkeys("ab", ASSESSMENTS["a"]), []).html()).text
    assert not [word for word in ("leader", "wins", "-0.000") if word in text.casefold()]


def test_each_method_has_its_own_count_of_the_unscored():
    stopped = assessment_of([1.0] * 20, [0.0] * 20 + [float("nan")] * 3)
    said = findings(contest(0.8, (0.1, 0.2), {"a": ASSESSMENTS["a"], "b": stopped}))
    assert [text[:18] for text in said if "unscored" in text] == ["With b: 3 patients"]


NEAR_ZERO = [
    ((-0.2, -0.0004), "-0.200 to 0.000", 0),
    ((-0.2, -0.0006), "-0.200 to -0.001", -1),
    ((0.0004, 0.2), "0.000 to 0.200", 0),
    ((0.0006, 0.2), "0.001 to 0.200", 1),
]


@pytest.mark.parametrize(("gap", "printed", "sign"), NEAR_ZERO)
def test_no_method_is_ahead_or_behind_by_an_interval_that_is_printed_with_zero(gap, printed, sign):
    comparison = contest(0.8, gap)
    assert printed in paired_differences(comparison).rows[0][-1]
    said = findings(comparison)[0]
    assert ("is ahead" in said) - ("is behind" in said) == sign
    assert ("wins" in said) == (sign > 0)


@pytest.mark.parametrize(("gap", "printed", "sign"), NEAR_ZERO)
def test_nor_is_a_model_above_or_below_a_baseline(gap, printed, sign):
    gaps = {"auc_difference_interval": gap, "specificity_difference_interval": gap}
    said = evidence.baseline(Baseline(column="reader", positives=30, negatives=90, **gaps))
    assert said.count(printed) == 2
    assert said.count("is above") - said.count("is below") == 2 * sign


@pytest.mark.parametrize(("gap", "sign"), [(gap, sign) for gap, _, sign in NEAR_ZERO])
def test_nor_is_an_auc_better_or_worse_than_chance(gap, sign):
    interval = (0.5 + gap[0], 0.5 + gap[1])
    ranking = ASSESSMENTS["a"].ranking.model_copy(update={"auc_interval": interval})
    alarm = evidence.chance(ranking)
    assert ("0.500" in sentences.span(interval)) == (sign == 0)
    assert (not alarm) - ("worse than" in alarm) == sign
    said = evidence.ranking(ASSESSMENTS["a"].model_copy(update={"ranking": ranking}))
    assert ("no better than chance" in said) == (sign < 1)
