"""Learners that label an unlabelled pool: self-training, co-training and Co-Forest."""

import math
import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import DecisionTreeClassifier

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Indices, Labels, Matrix
from cadsearch.models.base import State
from cadsearch.models.classifiers import EMPTY_POOL, PoolLearner
from cadsearch.models.forests import WeightedRows, pruned
from cadsearch.models.linear.algebra import Linear
from cadsearch.models.training_set import SYNTHETIC, TrainingSet
from cadsearch.models.trees import LEAF, Forest, Tree

_MOST_ITERATIONS = 200


class _LogisticPoolLearner(PoolLearner):
    """A learner that ends as one linear model of the log odds."""

    stored = ("classes_", "n_features_in_", "coef_", "intercept_")
    coef_: Floats
    intercept_: float

    @property
    def formula(self) -> Linear:
        return Linear(self.coef_, self.intercept_)


@dataclass(eq=False, repr=False)
class SelfTraining(_LogisticPoolLearner):
    """scikit-learn's self-training around logistic regression. A score is the log odds.

    Args:
        C: The inverse of the logistic regression's penalty.
        confidence: A pool row is labelled once a class is more probable than this.
        rounds: The most rounds of labelling.
    """

    C: float = 1.0
    confidence: float = 0.75
    rounds: int = 10

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        in_pool = training.in_pool
        base = _CostedLogistic(self.C, _class_costs(training.labels, costs))
        table = np.column_stack([training.rows, np.where(in_pool, -1, costs).astype(np.float32)])
        if in_pool.any():
            wrapper = SelfTrainingClassifier(base, threshold=self.confidence, max_iter=self.rounds)
            model = wrapper.fit(table, training.labels).estimator_.model_
        else:
            model = base.fit(table, training.labels).model_
        self.coef_ = model.coef_[0].astype(np.float64)
        self.intercept_ = float(model.intercept_[0])
        return _notes(training, model)


class _CostedLogistic(ClassifierMixin, BaseEstimator):
    """A logistic regression that reads each row's cost from the last column.

    SelfTrainingClassifier chooses rows for each round, but not the weights that go with them. A
    cost of -1 marks a row from the pool.
    """

    def __init__(self, C: float, class_costs: Floats) -> None:
        self.C = C
        self.class_costs = class_costs

    def fit(self, X: Matrix, y: Labels) -> Self:
        if not hasattr(self, "model_"):
            self.model_ = _new_logistic(self.C)
        costs = np.where(X[:, -1] < 0, self.class_costs[y], X[:, -1])
        _refit(self.model_, X[:, :-1], y, costs)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X: Matrix) -> Floats:
        return self.model_.predict_proba(X[:, :-1])


@dataclass(eq=False, repr=False)
class CoTraining(_LogisticPoolLearner):
    """Logistic regressions on two random halves of the columns. A score is their joint log odds.

    Args:
        C: The inverse of each logistic regression's penalty.
        pool_share: The share of the pool that has been labelled by the end.
        rounds: The rounds over which that is spread.
    """

    C: float = 1.0
    pool_share: float = 0.3
    rounds: int = 5
    random_state: int | None = 0

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        columns = np.random.default_rng(self.random_state).permutation(training.rows.shape[1])
        self.views_ = [np.sort(half) for half in np.array_split(columns, min(2, len(columns)))]
        tables = [training.rows.take(view, axis=1) for view in self.views_]
        models = [_new_logistic(self.C) for _ in tables]
        labels = training.labels.copy()
        in_pool = training.in_pool
        cost_of_class = _class_costs(labels, costs)

        def refit_both() -> float:
            """Fit on the labels so far, and return their prior log odds."""
            known = labels != UNLABELLED
            weights = np.where(in_pool, cost_of_class[labels], costs)[known]
            for model, table in zip(models, tables, strict=True):
                _refit(model, table[known], labels[known], weights)
            negative, positive = np.bincount(labels[known], weights)
            return math.log(positive / negative)

        prior = refit_both()
        for quotas in self._quotas(training, len(models)):
            for model, table, quota in zip(models, tables, quotas, strict=True):
                _label_most_confident(labels, model.decision_function(table), *quota)
            prior = refit_both()

        # Views that are independent given the class add their evidence; the prior counts once.
        self.coef_ = np.zeros(len(columns))
        for view, model in zip(self.views_, models, strict=True):
            self.coef_[view] = model.coef_[0]
        self.intercept_ = prior + sum(float(model.intercept_[0]) - prior for model in models)
        self.transduction_ = labels
        return _notes(training, *models)

    def _quotas(self, training: TrainingSet, learners: int) -> list[list[list[int]]]:
        """Negatives and positives to label, by round and learner, in the real rows' proportion."""
        in_pool = training.in_pool
        if not in_pool.any():
            return []
        prevalence = training.labels[~in_pool & (training.patients != SYNTHETIC)].mean()
        so_far = np.linspace(0, self.pool_share * in_pool.sum(), self.rounds * learners + 1)
        by_class = np.outer(so_far, [1 - prevalence, prevalence]).round().astype(int)
        return np.diff(by_class, axis=0).reshape(self.rounds, learners, 2).tolist()


def _label_most_confident(labels: Labels, scores: Floats, negatives: int, positives: int) -> None:
    pool = np.flatnonzero(labels == UNLABELLED)
    ranked = pool[np.argsort(scores[pool], kind="stable")]
    labels[ranked[:negatives]] = NEGATIVE
    labels[ranked[::-1][:positives]] = POSITIVE


@dataclass(frozen=True)
class PseudoLabels:
    """The pool rows that the other trees labelled for one tree.

    Attributes:
        confidences: The share of those trees that agreed on each label.
    """

    rows: Indices
    labels: Labels
    confidences: Floats


class _Member(NamedTuple):
    """One tree of the forest, and the weight that each row had in growing it."""

    grown: DecisionTreeClassifier
    weights: Floats

    def pruned(self, training: TrainingSet) -> Tree:
        used = np.flatnonzero(self.weights)
        tree = Tree.from_scikit_learn(self.grown.tree_)
        return pruned(tree, WeightedRows.of(training, used, self.weights[used]))


@dataclass(eq=False, repr=False)
class CoForest(PoolLearner):
    """A random forest whose trees label pool rows for each other.

    A score is the trees' mean probability of the positive class, less one half.

    Args:
        trees: The size of the forest.
        leaf_size: The fewest rows in a leaf. Larger leaves rank rare positives more finely.
            A stored leaf holds five patients or more.
        confidence: A pool row is labelled when more than this share of the other trees agree.
        rounds: The most rounds of labelling.
    """

    stored = (
        *("classes_", "n_features_in_"),
        *("roots_", "children_", "features_", "thresholds_", "probabilities_"),
    )

    trees: int = 12
    leaf_size: int = 10
    confidence: float = 0.75
    rounds: int = 10
    random_state: int | None = 0

    @property
    def formula(self) -> Forest:
        is_leaf = self.children_ == np.arange(len(self.children_))[:, None]
        children = np.where(is_leaf, LEAF, self.children_)
        no_gaps = np.zeros(len(children), bool)
        nodes = Tree(children, self.features_, self.thresholds_, no_gaps, self.probabilities_)
        return Forest(self.roots_, nodes, lambda sums: sums / len(self.roots_) - 0.5)

    def restore(self, state: State) -> Self:
        super().restore(state)
        self.formula.require_sound(self.n_features_in_)
        return self

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        generator = np.random.default_rng(self.random_state)
        counted = np.flatnonzero(costs)
        drawn = generator.choice(counted, (self.trees, len(counted)))
        bags = np.array([np.bincount(bag, minlength=len(costs)) for bag in drawn])
        forest = [self._grown(training, training.labels, bag * costs, generator) for bag in bags]
        if training.in_pool.any():
            self._label_and_regrow(forest, bags, training, costs, generator)
        self._keep(forest, training)
        return _notes(training)

    def _label_and_regrow(
        self,
        forest: list[_Member],
        bags: Indices,
        training: TrainingSet,
        costs: Floats,
        generator: np.random.Generator,
    ) -> None:
        """Regrow trees, in place, for as long as the others' error × added weight falls."""
        pool = np.flatnonzero(training.in_pool)
        cost_of_class = _class_costs(training.labels, costs)
        real_costs = costs * (training.patients != SYNTHETIC)
        # The paper starts the weight at 0, from which it could never fall.
        last = [(0.5, min(len(pool) / 10, 100.0)) for _ in forest]
        for _ in range(self.rounds):
            votes = np.array(
                [each.grown.predict(training.rows, check_input=False) for each in forest]
            )
            before = list(last)
            for index, bag in enumerate(bags):
                others = np.arange(self.trees) != index
                error = out_of_bag_error(votes[others], bags[others], training.labels, real_costs)
                shares = votes[others][:, pool].mean(0)
                added = pseudo_labels(shares, error, *last[index], self.confidence, generator)
                if added is None:
                    continue
                # Each round starts again from the tree's own bag: labels do not accumulate.
                labels = training.labels.copy()
                weights = bag * costs
                labels[pool[added.rows]] = added.labels
                weights[pool[added.rows]] = added.confidences * cost_of_class[added.labels]
                forest[index] = self._grown(training, labels, weights, generator)
                last[index] = (error, added.confidences.sum())
            if last == before:
                break

    def _grown(
        self, training: TrainingSet, labels: Labels, weights: Floats, generator: np.random.Generator
    ) -> _Member:
        rows = training.rows
        tree = DecisionTreeClassifier(
            max_features=int(math.log2(rows.shape[1])) + 1,
            min_samples_leaf=self.leaf_size,
            random_state=generator.integers(2**32),
        )
        # Rows without weight take no part, so the pool's label is immaterial.
        is_positive = (labels == POSITIVE).astype(np.int8)
        tree.fit(rows, is_positive, sample_weight=weights, check_input=False)
        return _Member(tree, weights)

    def _keep(self, forest: list[_Member], training: TrainingSet) -> None:
        """Store all the nodes in one table, in which a leaf is its own child."""
        self.roots_, nodes, _ = Forest.of([member.pruned(training) for member in forest])
        own_numbers = np.arange(len(nodes.children))[:, None]
        self.children_ = np.where(nodes.children == LEAF, own_numbers, nodes.children)
        self.features_ = nodes.features
        self.thresholds_ = nodes.thresholds
        self.probabilities_ = nodes.values


def out_of_bag_error(votes: Labels, bags: Indices, labels: Labels, costs: Floats) -> float:
    """The cost-weighted error when each row is judged by the trees that never saw it."""
    judges = bags == 0
    weights = costs * judges.any(0)
    if not weights.any():
        return 0.5
    right = (judges & (votes == labels)).sum(0)
    total = judges.sum(0)
    return float(np.average(2 * right <= total, weights=weights))


def pseudo_labels(
    positive_shares: Floats,
    error: float,
    last_error: float,
    last_weight: float,
    confidence: float,
    generator: np.random.Generator,
) -> PseudoLabels | None:
    """The confident rows of a subsample of the pool, if error × their weight is below the last."""
    if error >= last_error:
        return None
    rows = generator.permutation(len(positive_shares))
    confidences = np.maximum(positive_shares, 1 - positive_shares)[rows]
    within_budget = error * np.cumsum(confidences) < last_error * last_weight
    chosen = within_budget & (confidences > confidence)
    if not chosen.any():
        return None
    labels = (positive_shares[rows[chosen]] > 0.5).astype(np.int8)
    return PseudoLabels(rows[chosen], labels, confidences[chosen])


def _class_costs(labels: Labels, costs: Floats) -> Floats:
    """The mean cost of a negative and of a positive: what a pool row costs once it is labelled."""
    return np.array([costs[labels == label].mean() for label in (NEGATIVE, POSITIVE)])


def _new_logistic(C: float) -> LogisticRegression:
    """A logistic regression with a warm start, since a round changes few of the labels."""
    return LogisticRegression(C=C, max_iter=_MOST_ITERATIONS, warm_start=True)


def _refit(model: LogisticRegression, rows: Matrix, labels: Labels, costs: Floats) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows, labels, sample_weight=costs)


def _notes(training: TrainingSet, *models: LogisticRegression) -> list[str]:
    notes = []
    if any(model.n_iter_[0] >= _MOST_ITERATIONS for model in models):
        notes.append("Logistic regression stopped before it converged. A lower C converges sooner.")
    if not training.in_pool.any():
        notes.append(EMPTY_POOL)
    return notes
