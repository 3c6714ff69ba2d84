"""How much each feature moved a row's score, found by asking the model itself.

A feature's weight is the score, less the score that the row gets when all of its patient's rows
have that feature's training mean. For a category it is less the mean score over the common levels.
That is exact for a linear model, and depends on no other patient.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.cohort import EMBEDDING_PREFIX
from cadsearch.screening.cross_fitting import CrossFitted
from cadsearch.screening.rows import Rows
from cadsearch.screening.scorer import Model, Scorer

_MOST_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Part:
    """A feature, or all of a backbone's. ``usual`` has each set of values that stands in for it."""

    name: str
    columns: Indices
    usual: Matrix


def parts_of(scorer: Scorer) -> list[Part]:
    """Empty for a model of pixels, where one column means nothing."""
    names, means = scorer.columns.names, scorer.scaler.mean.astype(np.float32)
    encoder = scorer.model.chains()[0].preprocessor
    parts, block = [], []
    for column, name in enumerate(names):
        if name.startswith(EMBEDDING_PREFIX):
            block.append(column)
        elif name in scorer.columns.categorical:
            codes = encoder.level_codes[encoder.level_columns == column]
            common = codes[np.isfinite(codes)][:_MOST_LEVELS].astype(np.float32)
            parts.append(Part(name, np.array([column]), common[:, np.newaxis]))
        else:
            parts.append(Part(name, np.array([column]), means[np.newaxis, [column]]))
    embedding = Part(f"{EMBEDDING_PREFIX}*", np.array(block, np.intp), means[np.newaxis, block])
    return parts + [embedding] * bool(block)


def contexts_of(model: Model) -> set[object]:
    return {chain.ranker.params.get("context.name", "none") for chain in model.chains()}


def row_scores(model: Model, rows: Rows) -> Floats:
    """A nested model's score is a count, which moves in steps, so its folds' log odds stand in."""
    models = model.models if isinstance(model, CrossFitted) else (model,)
    return np.asarray(np.mean([each.score(rows).candidates for each in models], axis=0))


def weights(model: Model, rows: Rows, chosen: Indices, parts: list[Part]) -> Floats:
    """For each chosen row and each part. Positive where it raised the score."""
    found = np.zeros((len(chosen), len(parts)))
    if not found.size:
        return found
    needed = np.unique(chosen)
    if contexts_of(model) != {"none"}:
        needed = np.flatnonzero(np.isin(rows.patients, rows.patients[chosen]))
    rows = replace(rows, values=rows.values[needed], patients=rows.patients[needed])
    chosen = np.searchsorted(needed, chosen)
    scores = row_scores(model, rows)[chosen]
    for number, part in enumerate(parts):
        if others := [row_scores(model, each)[chosen] for each in _with_usual(rows, part)]:
            found[:, number] = scores - np.mean(others, axis=0)
    return np.where(np.isfinite(found), found, 0.0)


def _with_usual(rows: Rows, part: Part) -> Iterator[Rows]:
    """In place, since a cohort can be large."""
    own = rows.values[:, part.columns]
    for usual in part.usual:
        rows.values[:, part.columns] = usual
        yield rows
    rows.values[:, part.columns] = own
