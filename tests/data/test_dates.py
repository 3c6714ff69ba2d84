import numpy as np
import pandas as pd
import pytest

import cadsearch
from cadsearch import InputError
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.spec.options import SplitOptions
from cadsearch.workflows.sweeping.partition import partition
from tests.tables import ward

DAYS = pd.Series(np.random.default_rng(0).permutation(pd.date_range("2018-11-01", periods=200)))


def visits(dates=DAYS):
    return ward(200).assign(seen=dates)


def divided(data, **options):
    return partition(data, TableLayout(), SplitOptions(holdout_latest="Seen", **options))


def latest(count):
    return sorted(visits().nlargest(count, "seen")["patient_id"])


@pytest.mark.parametrize(
    "dates",
    [
        *map(DAYS.dt.strftime, ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S+02:00", "%Y%m%d"]),
        *map(DAYS.dt.strftime, ["%d/%m/%Y", "%d.%m.%Y", "%m/%d/%Y %I:%M %p", "%m/%d/%y"]),
        *map(DAYS.dt.strftime, ["%d%b%Y:%H:%M:%S", "%d %B %Y", "%b %d, %Y", "%d-%b-%y"]),
        (DAYS - pd.Timestamp("1899-12-30")).dt.days + 0.5,
        (DAYS - pd.Timestamp("2019-01-01")).dt.days,
    ],
    ids=lambda dates: str(dates[0]),
)
def test_every_way_of_writing_the_dates_holds_out_the_same_latest_patients(tmp_path, dates):
    visits(dates).to_csv(tmp_path / "visits.csv", index=False)
    sides = divided(tmp_path / "visits.csv")
    assert sides.holdout.patient_ids == latest(60)
    assert sides.search.feature_names == ("age", "weight", "marker", "size", "pain")


def test_typed_dates_and_cohorts_that_were_read_before_give_the_same(tmp_path):
    visits().to_excel(tmp_path / "visits.xlsx", index=False)
    cadsearch.inspect(visits(), holdout_latest="seen", save_split=tmp_path / "split.parquet")
    for data in (visits(), tmp_path / "visits.xlsx", cadsearch.load(visits(), keep="seen")):
        assert divided(data, holdout=0.2).holdout.patient_ids == latest(40)
    saved = cadsearch.load(tmp_path / "split.parquet").patients
    assert list(saved.index[saved["split"] == "test"]) == latest(60)


def test_a_patient_who_comes_back_stays_on_the_side_of_their_first_date():
    again = visits().assign(seen=pd.Timestamp("2024-01-01"), age=lambda table: table["age"] + 5)
    sides = divided(pd.concat([again[:150], visits()]))
    assert sides.holdout.patient_ids == latest(60)
    assert any("150 patients have several dates" in str(each) for each in sides.caveats)


def test_one_days_patients_stay_together_and_undated_ones_join_the_search():
    years = pd.Series([2021] * 50 + [2020] * 50 + [2019] * 90 + [None] * 10)
    sides = divided(visits(years))
    assert sides.holdout.patient_ids == sorted(visits()["patient_id"][:50])
    assert any("10 patients have no date" in str(each) for each in sides.caveats)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2020", "03/04/2020"], "row 2.*may be 3 April 2020 or 4 March 2020.*YYYY-MM-DD"),
        (["15/03/19", "16/03/19"], "may be 15 March 2019 or 19 March 2015"),
        (["13/01/2020", "14/01/2020", "01/15/2020"], "'01/15/2020' is not a date in the form"),
        (["2020-01-05", "unknown", "2020-02-30"], "row 2.*'unknown' is not a date"),
        (["31012020", "01022020"], "is not a date"),
        (["310120", "010220"], "is not a date"),
    ],
)
def test_dates_that_could_be_misread_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        load_cohort(ward(len(cells)).assign(seen=cells, pain=1), date_column="seen")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (ward(200), {}, "no column 'Seen'.*Check --holdout-latest"),
        (visits("2020-01-01"), {}, "two dates or more"),
        (visits(None), {}, "two dates or more"),
        (visits().assign(split="train"), {}, "add --ignore split"),
        (visits(), {"test": ward(seed=1)}, "Both --holdout-latest and --test"),
        (visits(), {"nested": True}, "Both --holdout-latest and --nested"),
    ],
)
def test_a_split_by_date_that_cannot_be_made_says_why(table, options, message):
    with pytest.raises(InputError, match=message):
        divided(table, **options)
