"""From a DataFrame to a decision for each new patient."""

from sklearn.datasets import load_breast_cancer

import cadsearch

wisconsin = load_breast_cancer(as_frame=True)
table = wisconsin.data.assign(label=1 - wisconsin.target).sample(frac=1, random_state=0)
table["patient_id"] = range(len(table))
known, new = table[:500], table[500:].drop(columns="label")

result = cadsearch.sweep("screen", known, trials=3, sensitivity=0.9, in_process=True)
print(f"Specificity {result.outcome.specificity:.2f}", end=" ")
print(f"at a sensitivity of at least {result.threshold.sensitivity_bound:.2f}")

decisions = cadsearch.predict(result.model_uri, new)
print(decisions["reason"].value_counts())
