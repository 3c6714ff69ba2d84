"""cadsearch inspect"""

from pathlib import Path

import numpy as np

from cadsearch.data.audit.leaks import audit
from cadsearch.data.cohort import PIXELS
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import NoKnownLabel, load_cohort
from cadsearch.data.splits import held_out_patients
from cadsearch.data.writing import write_cohort
from cadsearch.errors import InputError
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import HoldoutOptions
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.results import Inspection
from cadsearch.workflows.signatures import public


@public(HoldoutOptions, TableLayout)
def inspect(data: Data, *, save_split: str | Path | None = None, options: Arguments) -> Inspection:
    """Read a cohort as a sweep would, and audit it for leaks.

    Args:
        save_split: Write the cohort here with a ``split`` column, which later sweeps obey.
    """
    try:
        cohort, unlabelled = load_cohort(data, options[TableLayout]), []
    except NoKnownLabel as error:
        cohort = load_cohort(data, options[TableLayout], need_labels=False)
        unlabelled = [str(error)]
    split = options[HoldoutOptions]
    held_out = held_out_patients(cohort, split.holdout, split.split_seed)
    if save_split:
        _require_another_file(data, Path(save_split))
        write_cohort(cohort, save_split, split=held_out)
    sides = {"search": ~held_out, "holdout": held_out}
    return Inspection(
        name=cohort.name,
        simulated=cohort.simulated,
        fingerprint=cohort.fingerprint,
        **cohort.counts(),
        features=len(cohort.feature_names),
        feature_names=list(cohort.feature_names),
        pixels=cohort.views[PIXELS].shape[1] if PIXELS in cohort.views else 0,
        missing_values=sum(int(np.sum(~np.isfinite(view))) for view in cohort.views.values()),
        split={side: cohort.select(chosen).counts() for side, chosen in sides.items()},
        warnings=[*unlabelled, *cohort.notes, *audit(cohort, held_out)],
    )


def _require_another_file(data: Data, target: Path) -> None:
    if isinstance(data, str | Path) and Path(data).resolve() == target.resolve():
        raise InputError(
            f"--save-split would overwrite {target} and lose its ignored columns. Name a new file."
        )
