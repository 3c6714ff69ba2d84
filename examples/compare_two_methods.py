"""Two of the OSPS paper's methods on the same folds, with every patient counted."""

import cadsearch

comparison = cadsearch.compare(["svm", "adaboost"], "wdbc", trials=1, nested=True, in_process=True)
for each in comparison.methods:
    print(each.method, f"AUC {each.holdout.auc:.3f}, OSPS {each.holdout.osps:.3f}")
