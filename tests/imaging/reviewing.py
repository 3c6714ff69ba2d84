import numpy as np

from cadsearch.data.loading import load_cohort


def cannot_be_cleared(path):
    """Read as predict reads it: patients without a candidate, or with a missing value."""
    cohort = load_cohort(path, need_labels=False)
    ids, owners = np.array(cohort.patient_ids), cohort.candidate_patients
    by_view = [
        set(ids) - set(ids[owners]) | set(ids[owners[np.isnan(view).any(axis=1)]])
        for view in cohort.views.values()
    ]
    assert by_view[0] == by_view[-1]
    return by_view[0]
