"""A split in a few hundred numbers, from which its overlap with another can be estimated."""

from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cadsearch.data.cohort import Cohort, identifying_view
from cadsearch.data.likeness import exact_fingerprints
from cadsearch.data.rows import Rows
from cadsearch.spec.specification import short_hash

_SIZE = 128
_NOTABLE_OVERLAP = 0.02


class SplitMinHash(BaseModel, frozen=True):
    """A MinHash of a cohort's patients, and one of its hold-out.

    The lowest fingerprints are a random sample, and the same one in every cohort.

    Attributes:
        roll: One hash of everyone's ids and labels, which a change of features leaves alone.
        everyone, held_out: The lowest of the patients' fingerprints, cut to 32 bits. They are
            empty in MLflow, and whole in the private folder.
        digest: One hash of them all, by which the two are matched.
    """

    roll: str
    everyone: list[int]
    held_out: list[int]
    digest: str = ""

    @classmethod
    def of(cls, search: Cohort, holdout: Cohort, view: str) -> Self:
        sides = (search.by_person, holdout.by_person)
        view = identifying_view(view)
        labelled = (zip(x.patient_ids, x.patient_labels.tolist(), strict=True) for x in sides)
        roll = sorted(dict.fromkeys(chain(*labelled)))
        keys = [exact_fingerprints(Rows.of(side, view), side.row_fingerprints) for side in sides]
        everyone = _lowest(np.concatenate(keys))
        held_out = _lowest(keys[1])
        return cls(roll=short_hash(roll), everyone=everyone, held_out=held_out).with_digest()

    def with_digest(self) -> Self:
        return self.model_copy(update={"digest": short_hash([self.everyone, self.held_out])})

    def without_patients(self) -> Self:
        return self.model_copy(update={"everyone": [], "held_out": []})

    def is_of_same_cohort(self, other: Self) -> bool:
        """Whether both splits are of one cohort, which may have gained or lost patients."""
        shares = _overlap(self.everyone, other.everyone), _overlap(self.held_out, other.held_out)
        return self.roll == other.roll or max(shares) > 0.5

    def overlaps(self, other: Self) -> bool:
        """Whether two hold-outs from one cohort share patients.

        An overlap is assumed if their features differ.
        """
        is_disguised = not _overlap(self.everyone, other.everyone)
        return is_disguised or _overlap(self.held_out, other.held_out) > _NOTABLE_OVERLAP


def _lowest(keys: np.ndarray) -> list[int]:
    return np.sort(pd.unique(keys[keys != 0] >> np.uint64(32)))[:_SIZE].tolist()


def _overlap(first: list[int], second: list[int]) -> float:
    """The share of the smaller set that is in the other."""
    limit = min(each[-1] if len(each) == _SIZE else 2**32 for each in (first, second))
    ours, theirs = ({key for key in each if key <= limit} for each in (first, second))
    return len(ours & theirs) / max(min(len(ours), len(theirs)), 1)
