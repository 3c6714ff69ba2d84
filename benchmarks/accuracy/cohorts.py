"""The public cohorts in CADSEARCH_TEST_DATA, read without cadsearch, and their patient splits."""

import os
from collections.abc import Callable
from functools import cache
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff
from sklearn.model_selection import train_test_split

TEST_SHARE = 0.3
ONE_ROW_EACH = ("heart", "thyroid", "mammographic-masses")
SEPSIS_PATIENTS, SEPSIS_HOURS = 2000, 12


def split_cohort(name: str, seed: int) -> tuple[pd.DataFrame, dict[str, str]]:
    """A cohort with a ``split`` column, and the options that tell cadsearch its columns' roles.

    Beside ``patient_id``, ``split`` and one of ``label`` and ``patient_label``, every column is a
    feature. Categories are text, and gaps are NaN.
    """
    frame = whole_cohort(name)
    if name == "sepsis":
        frame = frame[frame["patient_id"].isin(draw(frame, SEPSIS_PATIENTS, seed))]
    roles = {"patient_column": "patient_id", "label_column": "label"}
    if "patient_label" in frame:
        roles |= {"label_column": "none", "patient_label_column": "patient_label"}
    return with_split(frame.reset_index(drop=True), seed), roles


@cache
def whole_cohort(name: str) -> pd.DataFrame:
    return COHORTS[name](Path(os.environ["CADSEARCH_TEST_DATA"]) / name)


def with_split(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    is_test = frame["patient_id"].isin(draw(frame, TEST_SHARE, seed))
    return frame.assign(split=np.where(is_test, "test", "train"))


def patient_labels(frame: pd.DataFrame) -> pd.Series:
    return frame.groupby("patient_id")["label" if "label" in frame else "patient_label"].max()


def draw(frame: pd.DataFrame, size: float, seed: int) -> pd.Index:
    """That many patients, or that share of them, with the cohort's share of positives."""
    labels = patient_labels(frame)
    return train_test_split(labels, test_size=size, stratify=labels, random_state=seed)[1].index


def _table(
    features: pd.DataFrame, patients: pd.Series | pd.Index, sick: pd.Series, level: str = "label"
) -> pd.DataFrame:
    roles = pd.DataFrame({"patient_id": patients.astype(str), level: sick.astype(int)})
    return pd.concat([roles, features], axis="columns").copy()  # in a few blocks, not hundreds


def _heart(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(
        folder / "heart_disease_uci.csv", na_values={"chol": [0]}, dtype={"fbs": str, "exang": str}
    )
    return _table(rows.drop(columns=["id", "dataset", "num"]), rows["id"], rows["num"] != 0)


def _thyroid(folder: Path) -> pd.DataFrame:
    rows = pd.DataFrame(arff.loadarff(folder / "sick.arff")[0])
    for name in rows.select_dtypes(exclude="number"):
        rows[name] = rows[name].str.decode("ascii").replace("?", np.nan)
    return _table(rows.drop(columns="Class"), rows.index, rows["Class"] == "sick")


def _cbis_ddsm(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "cases.csv")
    others = ["patient_id", "pathology", "abnormality id", "split", *rows.filter(like="file path")]
    return _table(rows.drop(columns=others), rows["patient_id"], rows["pathology"] == "MALIGNANT")


def _ctg(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "ctg.csv")
    # The columns after Tendency are diagnoses, which give the label away.
    features = rows.loc[:, "LB":"Tendency"].drop(columns="DR")
    return _table(features, rows["FileName"], rows["NSP"] != 1)


def _mammographic_masses(folder: Path) -> pd.DataFrame:
    names = ["bi_rads", "age", "shape", "margin", "density", "severity"]
    rows = pd.read_csv(folder / "mammographic_masses.data", names=names, na_values="?")
    return _table(rows.drop(columns="severity"), rows.index, rows["severity"])


def _musk(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "clean1.data", header=None)
    return _table(rows.iloc[:, 2:-1].add_prefix("f"), rows[0], rows.iloc[:, -1], "patient_label")


def _elephant(folder: Path) -> pd.DataFrame:
    body = (folder / "ImageElephant.arff").read_text().partition("@data")[2]
    bags = pd.read_csv(StringIO(body), names=["bag", "row", "class"])
    rows = bags.assign(row=bags["row"].str.split(r"\n", regex=False)).explode("row")
    rows = rows.reset_index(drop=True)
    features = rows["row"].str.split(",", expand=True).astype(float).add_prefix("f")
    return _table(features, rows["bag"], rows["class"], "patient_label")


def _mias(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "candidates.csv")
    features = rows.drop(columns=["patient_id", "image_id", "lesion_id", "label"])
    return _table(features, rows["patient_id"], rows["label"])


def _sepsis(folder: Path) -> pd.DataFrame:
    rows = pd.concat(map(pd.read_parquet, sorted(folder.glob("*.parquet"))), ignore_index=True)
    # The length of a stay tells who is sick, so every patient gets the same last few hours.
    rows = rows[rows.groupby("patient_id")["ICULOS"].transform("size") >= SEPSIS_HOURS]
    rows = rows.groupby("patient_id").tail(SEPSIS_HOURS).reset_index(drop=True)
    features = rows.drop(columns=["patient_id", "hospital", "ICULOS", "SepsisLabel"])
    return _table(features, rows["patient_id"], rows["SepsisLabel"])


COHORTS: dict[str, Callable[[Path], pd.DataFrame]] = {
    "heart": _heart,
    "thyroid": _thyroid,
    "cbis-ddsm": _cbis_ddsm,
    "ctg": _ctg,
    "mammographic-masses": _mammographic_masses,
    "musk": _musk,
    "elephant": _elephant,
    "mias": _mias,
    "sepsis": _sepsis,
}
