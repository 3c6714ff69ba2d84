"""SMOTEBoost (Chawla et al., 2003) and RAMOBoost (Chen, He and Garcia, 2010)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.neighbors import NearestNeighbors

from cadsearch.arrays import Floats, Indices, Mask, Matrix
from cadsearch.models.base import CostLearner, State
from cadsearch.models.boosting.adaboost import CHANCE, AdaBoost
from cadsearch.models.classifiers import PoolLearner
from cadsearch.models.oversampling.smote import Segments, even_seeds, synthetic_count
from cadsearch.models.rbm.ssrbm import SSRBM
from cadsearch.models.training_set import TrainingSet
from cadsearch.models.trees import Forest

SeedChooser = Callable[[Floats, int, np.random.Generator], Indices]
"""Given the minority's boosting weights and a count, the minority rows to interpolate from."""

_MEMBER = "member_"


@dataclass(eq=False, repr=False)
class SMOTEBoost(PoolLearner):
    """AdaBoost.M2 for two classes. A score is the members' weighted vote, from -1 to 1.

    A tree votes -1 or 1, which makes this discrete AdaBoost. An SSRBM votes 2 p(y = 1 | x) − 1.

    Args:
        ratio: Synthetic rows in each round, for each real positive.
        neighbours: How many of a positive's nearest positives it may be interpolated towards.
        rounds: The most members to train.
        base: ``tree``, which takes ``depth``, or ``ssrbm``, which takes the remaining arguments.
    """

    stored = ("classes_", "n_features_in_", "says_")

    ratio: float = 2.0
    neighbours: int = 5
    rounds: int = 20
    base: str = "tree"
    depth: int = 2
    hidden: int = 32
    learning_rate: float = 0.05
    epochs: int | None = None
    weight_decay: float = 1e-4
    unlabelled_weight: float = 1e-4
    pixels: bool = False
    random_state: int | None = 0
    device: str = "cpu"

    @property
    def formula(self) -> Forest | None:
        if self.base != "tree" or not self.members_:
            return None
        state = self.state()
        features, thresholds, votes = (
            state[_MEMBER + name][:, 0] for name in ("features_", "thresholds_", "votes_")
        )
        return Forest.of_full_trees(features, thresholds, self.says_[:, np.newaxis] * votes)

    def state(self) -> State:
        """The fitted arrays, with the members' own stacked under names that start ``member_``."""
        states = [member.state() for member in self.members_]
        names = states[0] if states else ()
        stacked = {_MEMBER + name: np.stack([one[name] for one in states]) for name in names}
        return {**super().state(), **stacked}

    def restore(self, state: State) -> Self:
        super().restore(state)
        self.members_ = [self._new_member() for _ in self.says_]
        for index, member in enumerate(self.members_):
            member.restore({name: state[_MEMBER + name][index] for name in member.stored})
        return self

    def _score(self, rows: Matrix) -> Floats:
        scores = np.zeros(len(rows))
        for say, member in zip(self.says_, self.members_, strict=True):
            scores += say * self._vote(member, rows)
        return scores

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        notes = []
        known = ~training.in_pool
        if self.base == "tree" and not known.all():
            notes.append("Trees cannot learn from unlabelled rows, so those were left out.")
            training = training.labelled()
            costs = costs[known]
        notes += self._boost(training, costs > 0, costs[costs > 0])
        if not self.members_:
            return [*notes, "No member was better than chance, so every score is 0."]
        return notes + self.members_[0].notes()

    def _boost(self, training: TrainingSet, counted: Mask, weights: Floats) -> list[str]:
        generator = np.random.default_rng(self.random_state)
        rows = training.rows if counted.all() else training.rows[counted]
        is_positive = training.is_positive[counted]
        segments = Segments(rows[is_positive], self.neighbours)
        count = synthetic_count(self.ratio, len(segments.minority))
        choose_seeds, notes = self._seed_chooser(rows, is_positive)

        self.members_ = []
        says: list[float] = []
        for _ in range(self.rounds):
            weights = weights / weights.mean()
            seeds = choose_seeds(weights[is_positive], count, generator)
            enlarged = _enlarged(training, counted, weights, segments.points(seeds, generator))
            member = self._new_member(int(generator.integers(2**32))).learn(enlarged)
            wrongness = (1 - np.where(is_positive, 1, -1) * self._vote(member, rows)) / 2
            error = np.average(wrongness, weights=weights)  # M2's pseudo-loss, on real rows only
            if error >= CHANCE:
                continue  # the next round's synthetic rows may do better
            self.members_.append(member)
            # A perfect member's say is infinite; outvoting all the others has the same effect.
            says.append(math.log((1 - error) / error) if error else sum(says) + 1)
            if not error:
                break
            weights = np.maximum(weights * np.exp(says[-1] * (wrongness - 1)), 1e-300)
        self.says_: Floats = np.array(says) / sum(says)
        return segments.notes + notes

    def _seed_chooser(self, rows: Matrix, is_positive: Mask) -> tuple[SeedChooser, list[str]]:
        """How each round draws its seeds, and any notes on that."""

        def choose(weights: Floats, count: int, generator: np.random.Generator) -> Indices:
            return even_seeds(len(weights), count, generator)

        return choose, []

    def _new_member(self, seed: int = 0) -> CostLearner:
        if self.base == "tree":
            return AdaBoost(rounds=1, depth=self.depth)  # one tree, whose score is its vote
        shared = {name: getattr(self, name) for name in SSRBM().get_params()}
        return SSRBM(**shared).set_params(random_state=seed)

    def _vote(self, member: CostLearner, rows: Matrix) -> Floats:
        scores = member.scores(rows, None)
        return scores if self.base == "tree" else np.tanh(scores / 2)


def _enlarged(training: TrainingSet, counted: Mask, weights: Floats, added: Matrix) -> TrainingSet:
    """One round's rows. Each synthetic row weighs as much as the average real one."""
    costs = np.zeros(len(counted))
    costs[counted] = weights
    enlarged = replace(training, costs=None).with_synthetic_positives(added)
    return replace(enlarged, costs=np.append(costs, np.ones(len(added))))


@dataclass(eq=False, repr=False)
class RAMOBoost(SMOTEBoost):
    """SMOTEBoost that starts its synthetic rows from the hard minority rows.

    It draws seeds by boosting weight × sigmoid(α × negatives among the k₁ nearest rows).

    Args:
        hardness_neighbours: k₁. ``neighbours`` is k₂.
        alpha: α. At 0 the boosting weights alone choose the seeds.
    """

    hardness_neighbours: int = 5
    alpha: float = 0.3

    def _seed_chooser(self, rows: Matrix, is_positive: Mask) -> tuple[SeedChooser, list[str]]:
        asked = self.hardness_neighbours
        used = min(self.hardness_neighbours, len(rows) - 1)
        hardness = expit(self.alpha * _negatives_nearby(rows, is_positive, used))

        def choose(weights: Floats, count: int, generator: np.random.Generator) -> Indices:
            odds = weights * hardness
            return generator.choice(len(odds), count, p=odds / odds.sum())

        lowered = f"Too few labelled rows for {asked} hardness neighbours: used {used}."
        return choose, [lowered] if used < asked else []


def _negatives_nearby(rows: Matrix, is_positive: Mask, neighbours: int) -> Indices:
    """For each positive, the negatives among its nearest other rows."""
    # One more is fetched for the row itself, which is positive and so adds nothing to the count.
    search = NearestNeighbors(n_neighbors=neighbours + 1).fit(rows)
    nearest = search.kneighbors(rows[is_positive], return_distance=False)
    return np.minimum((~is_positive[nearest]).sum(1), neighbours)
