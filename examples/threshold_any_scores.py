"""A threshold with a promised sensitivity, for scores from anywhere. Needs no store."""

import numpy as np

from cadsearch.metrics import osps, place_threshold

random = np.random.default_rng(0)
sick = random.random(2000) < 0.1
scores = random.normal(3 * sick)

threshold = place_threshold(scores[sick], sensitivity=0.95)
print(f"OSPS {osps(sick, scores):.2f}")
print(f"Below {threshold.value:.2f}, {threshold.clears(scores[~sick]).mean():.0%} are cleared.")
