import numpy as np
import pytest

from cadsearch.models.training_set import TrainingSet


@pytest.fixture(scope="session")
def make_training():
    """Builds a read-only training set. By default each row is a patient."""

    def make(rows, labels, patients=None, patient_labels=None, **others):
        labels = np.array(labels, np.int8)
        patients = np.arange(len(labels)) if patients is None else np.array(patients)
        if patient_labels is None:
            patient_labels = [labels[patients == patient].max() for patient in patients]
        arrays = np.array(rows, np.float32), labels, patients, np.array(patient_labels, np.int8)
        for array in arrays:
            array.setflags(write=False)
        return TrainingSet(*arrays, **others)

    return make
