"""What the applicability guard costs on honest patients, and what damage it stops.

Run with: python -m benchmarks.guard FOLDER, where FOLDER holds the public data sets.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import cadsearch
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort
from cadsearch.data.splits import stratified_share
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.guard.stops import Cause, Stops, count_by_cause
from cadsearch.screening.rows import Rows
from tests.data.test_public_data import CBIS, CTG, HEADERLESS, HEART, NEWSGROUPS, SEPSIS, THYROID

SPLITS = 5
COHORTS = {
    "demo": {},
    "wdbc": {},
    "heart/heart_disease_uci.csv": HEART,
    "thyroid/sick.arff": THYROID,
    "cbis-ddsm/cases.csv": CBIS,
    "ctg/ctg.csv": CTG,
    "mammographic-masses/mammographic_masses.data": HEADERLESS,
    "woods/mammography.csv": HEADERLESS,
    "mias/candidates.csv": {},
    "elephant/ImageElephant.arff": {},
    "newsgroups/rec_sport_hockey.txt": NEWSGROUPS,
    "breastmnist/BreastMNIST.npz": {"positive": "0"},
    "sepsis": SEPSIS,
}
HONEST = (
    Cause.OUT_OF_RANGE,
    Cause.UNKNOWN_LEVEL,
    Cause.UNFAMILIAR_GAP,
    Cause.TOO_FEW_ROWS,
    Cause.WRONG_FILE,
)
FACTORS = {"Zeroed": 0.0, "× 10": 10.0, "× 0.1": 0.1}


def shares(cohort: Cohort, seed: int) -> Counter[str]:
    view = FEATURES if cohort.feature_names else PIXELS
    held_out = stratified_share(cohort.patient_ids, cohort.patient_labels, 0.3, f"hold-out {seed}")
    guard, rows = Guard.fit(cohort.select(~held_out), view), Rows.of(cohort.select(held_out), view)
    names = [""] * rows.values.shape[1]
    guard.check(rows, names, honest := Stops(rows))
    found = Counter({cause: n / rows.count for cause, n in count_by_cause(honest.reasons).items()})
    for name, factor in FACTORS.items():
        damaged = replace(
            rows, values=np.where(rows.is_categorical, 1, np.float32(factor)) * rows.values
        )
        guard.patient.check(damaged, names, stops := Stops(rows))  # each patient alone
        found[name] = stops.patients.mean()
        found[name + " as a file"] = (
            bool(guard.check(damaged, names, stops)) or stops.patients.mean()
        )
    return found


def main(folder: Path) -> None:
    print("| Cohort |", " | ".join([*map(str.capitalize, HONEST), *FACTORS]), "|")
    print("|---" * (1 + len(HONEST) + len(FACTORS)) + "|")
    for source, flags in COHORTS.items():
        cohort = cadsearch.load(folder / source if (folder / source).exists() else source, **flags)
        total = sum((shares(cohort, seed) for seed in range(SPLITS)), Counter[str]())
        cells = [f"{total[name] / SPLITS:.1%}" for name in HONEST]
        cells += [
            f"{total[n] / SPLITS:.0%}, {total[n + ' as a file'] / SPLITS:.0%}" for n in FACTORS
        ]
        print(f"| {source.partition('/')[0]} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
