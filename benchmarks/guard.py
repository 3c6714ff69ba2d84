"""What the guard costs on honest patients, and how many sick ones it saves from damaged rows.

Run with: python -m benchmarks.guard FOLDER, where FOLDER holds the public data sets.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import cadsearch
from cadsearch.arrays import POSITIVE, Floats, Matrix
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort
from cadsearch.data.splits import stratified_share
from cadsearch.evaluation.cross_validation import Trainer
from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.metrics import auc
from cadsearch.metrics.threshold import place_threshold
from cadsearch.screening.file_guard import FileGuard
from cadsearch.screening.screener import Screener
from tests.data.test_public_data import CBIS, CTG, HEADERLESS, HEART, NEWSGROUPS, SEPSIS, THYROID
from tests.records import specification

SPLITS, MOST_PATIENTS, MAIN_FEATURES = 3, 12_000, 6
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
FACTORS = {"Zeroed": 0.0, "× 10": 10.0, "× 0.1": 0.1}
ONE_VALUE = "One feature −99999"


def fitted_behind_its_guard(training: Cohort) -> Screener:
    """LightGBM at its defaults."""
    view = FEATURES if training.feature_names else PIXELS
    search = SearchData.of(training, specification(view=view, missing="learn"))
    params = {"strategy.name": "sil", "learner.name": "lightgbm"}
    model = Trainer(WorkerContext(search, "auc")).fit(params, search.whole)
    return Screener.of(model, training, view, search.taught())


def fitted(training: Cohort) -> Screener:
    """The model behind a guard that judges each patient alone."""
    screener = fitted_behind_its_guard(training)
    unknown = np.full_like(screener.guard.file.magnitudes, np.nan)
    file = FileGuard(unknown, unknown, 0, 1, unknown[0])
    return replace(screener, guard=replace(screener.guard, file=file))


def damaged(screener: Screener, sick: Cohort) -> Iterator[tuple[str, Matrix]]:
    rows = screener.rows_of(sick)
    for name, factor in FACTORS.items():
        yield name, np.where(rows.is_categorical, 1, np.float32(factor)) * rows.values
    [pipeline] = screener.model.pipelines()
    nodes = pipeline.learner.state()
    splits = pipeline.preprocessor.sources[nodes["features_"][nodes["children_"][:, 0] >= 0]]
    numeric = Counter(splits[~rows.is_categorical[splits]].tolist())
    for column, _ in numeric.most_common(MAIN_FEATURES * (not rows.are_pixels)):
        yield ONE_VALUE, np.where(np.arange(rows.values.shape[1]) == column, -99999, rows.values)


def counts(cohort: Cohort, seed: int) -> Counter[str]:
    held_out = stratified_share(cohort.patient_ids, cohort.patient_labels, 0.3, f"hold-out {seed}")
    screener, holdout = fitted(cohort.select(~held_out)), cohort.select(held_out)

    def scores(patients: Cohort) -> dict[str, Floats]:
        return {
            "guarded": screener.screen(patients, sets_threshold=True).patients,
            "bare": screener.model.score(screener.rows_of(patients)).patients,
        }

    screening = screener.screen(holdout, sets_threshold=True)
    found = Counter[str](patients=int(held_out.sum()))
    found.update(doubtful=screening.is_doubtful.sum(), stopped=screening.is_stopped.sum())
    found.update({way: auc(holdout.patient_labels, x) for way, x in scores(holdout).items()})
    sick = holdout.select(holdout.patient_labels == POSITIVE)
    honest = scores(sick)["bare"]
    found_at_90 = honest[honest >= np.quantile(honest, 0.1, method="lower")]
    threshold = place_threshold(found_at_90).value
    for name, values in damaged(screener, sick):
        found[name] += int(np.sum(honest >= threshold))
        for way, each in scores(replace(sick, views={screener.view: values})).items():
            found[f"{name} {way}"] += int(np.sum((honest >= threshold) & (each < threshold)))
    return found


def main(folder: Path) -> None:
    header = ["Cohort", "Doubtful", "Stopped", "AUC lost", ONE_VALUE, *FACTORS]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for source, flags in COHORTS.items():
        cohort = cadsearch.load(folder / source if (folder / source).exists() else source, **flags)
        if (share := MOST_PATIENTS / len(cohort.patients)) < 1:
            ids, labels = cohort.patient_ids, cohort.patient_labels
            cohort = cohort.select(stratified_share(ids, labels, share, "sample"))
        total = Counter[str]()
        for seed in range(SPLITS):
            total.update(counts(cohort, seed))
        cells = [f"{total[name] / total['patients']:.1%}" for name in ("doubtful", "stopped")]
        cells.append(f"{(total['bare'] - total['guarded']) / SPLITS:z.3f}")
        cells += [
            f"{total[f'{name} guarded']:,} ({total[f'{name} bare']:,})" if total[name] else ""
            for name in header[4:]
        ]
        print(f"| {source.partition('/')[0]} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
