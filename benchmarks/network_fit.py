"""Fine-tunes once, with whichever cadsearch is on the path: network_fit.py TASK.npz SEED.

It prints the AUC of the test patients, each scored by their highest image, and its CPU seconds.
"""

import sys
import time
from pkgutil import resolve_name

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from cadsearch.data.images import Images
from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.methods import find_method

task = np.load(sys.argv[1])
seed = int(sys.argv[2])
torch.set_num_threads(1)

count, each, *sides = task["images"].shape
labels = task["labels"].astype(np.int8)
training = TrainingSet(
    rows=np.empty((count * each, 0), np.float32),
    labels=labels.ravel(),
    patients=np.repeat(np.arange(count), each),
    patient_labels=np.repeat(labels.max(axis=1), each),
    costs=compute_sample_weight("balanced", labels.ravel()),
    images=Images(task["images"].reshape(-1, 1, *sides)),
)
FineTune = resolve_name(find_method("learner", "finetune").implementation)  # it has moved
learner = FineTune(epochs=int(task["epochs"]), size=int(task["size"]), random_state=seed)
started = time.process_time()
learner.learn(training)
spent = time.process_time() - started

tested = Images(task["test_images"][:, np.newaxis])
scores = learner.scores(np.empty((len(tested), 0)), tested)
print(roc_auc_score(task["test_labels"], scores[task["test_bags"]].max(axis=1)), spent)
