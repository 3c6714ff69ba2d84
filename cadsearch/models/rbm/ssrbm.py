"""SSRBM, section 3 of the RBM paper: a classification RBM that also models unlabelled rows."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cadsearch.arrays import Floats, Matrix
from cadsearch.errors import InputError, require_extra
from cadsearch.models.base import USUAL_EPOCHS, EpochLearner
from cadsearch.models.classifiers import EMPTY_POOL, PoolLearner
from cadsearch.models.training_set import TrainingSet

DEFAULT_UPDATES = 200
_SCORING_BLOCK = 256


class SSRBM(TransformerMixin, PoolLearner, EpochLearner):
    """Minimises −log p(y | x) on labelled rows plus β × −log p(x) on unlabelled ones.

    A score is the log odds of the positive class. Training needs torch; scoring does not.

    Args:
        hidden: The number of hidden units.
        learning_rate: Adam's first step size, which falls linearly to zero.
        epochs: Each is one update per 64 training rows. None is ten epochs of 20 updates.
        weight_decay: The weight of the penalty ‖W‖² / 2.
        unlabelled_weight: β. At 0 the unlabelled rows play no part.
        pixels: Whether ``fit`` gets pixels in [0, 1]. Features may be on any scale.
    """

    stored = (
        *("classes_", "n_features_in_"),
        *("weights_", "hidden_bias_", "label_weights_", "label_bias_"),
    )

    def __init__(
        self,
        hidden: int = 32,
        learning_rate: float = 0.05,
        epochs: int | None = None,
        weight_decay: float = 1e-4,
        unlabelled_weight: float = 1e-4,
        pixels: bool = False,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.weight_decay = weight_decay
        self.unlabelled_weight = unlabelled_weight
        self.pixels = pixels
        self.random_state = random_state
        self.device = device

    def fit_epoch(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> dict[str, float]:
        """Train for one more epoch on the same rows. All the ``epochs`` give what ``fit`` does."""
        done, checkpoint = getattr(self, "_paused", (0, b""))
        if done == self._epoch_count:
            raise InputError(f"All {done} epochs have been trained. Start with a clone for more.")
        self._begin(*self._from_arrays(X, y, sample_weight), checkpoint)
        figures = self.learn_epoch(done)
        is_last = done + 1 == self._epoch_count
        self._paused = (done + 1, b"" if is_last else self.checkpoint())
        self.finish()
        return figures

    def begin(self, training: TrainingSet, checkpoint: bytes = b"") -> int:
        self._begin(training, self._set_up(training), checkpoint)
        return self._epoch_count

    def learn_epoch(self, epoch: int) -> dict[str, float]:
        self._train(until=math.ceil(self._training.updates * (epoch + 1) / self._epoch_count))
        return {"loss": self._training.loss()}

    def checkpoint(self) -> bytes:
        return self._training.checkpoint()

    def finish(self) -> None:
        del self._training

    def transform(self, X: ArrayLike) -> Floats:
        """The hidden activations p(h = 1 | x), one column per unit."""
        check_is_fitted(self)
        hidden_input = self._hidden_input(self._validated(X, reset=False))
        positive = expit(self._log_odds(hidden_input))[:, None]
        if_positive = expit(hidden_input + self.label_weights_)
        return positive * if_positive + (1 - positive) * expit(hidden_input)

    def _score(self, rows: Matrix) -> Floats:
        return self._log_odds(self._hidden_input(rows))

    def _hidden_input(self, rows: Matrix) -> Floats:
        blocks = np.split(rows, range(_SCORING_BLOCK, len(rows), _SCORING_BLOCK))
        products = [block.astype(np.float64) @ self.weights_.T for block in blocks]
        return np.concatenate(products) + self.hidden_bias_

    def _log_odds(self, hidden_input: Floats) -> Floats:
        if_positive = np.logaddexp(0, hidden_input + self.label_weights_)
        return self.label_bias_ + (if_positive - np.logaddexp(0, hidden_input)).sum(1)

    @property
    def _epoch_count(self) -> int:
        return self.epochs or USUAL_EPOCHS

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        self._begin(training, costs, b"")
        self._train(until=self._training.updates)
        self.finish()
        return self.notes_

    def _begin(self, training: TrainingSet, costs: Floats, checkpoint: bytes) -> None:
        require_extra("rbm", "SSRBM")
        from cadsearch.models.rbm.classification import ROWS_PER_CLASS, SSRBMTraining
        from cadsearch.models.rbm.machines import Noise

        pool = np.flatnonzero(training.in_pool & (self.unlabelled_weight > 0))
        self.notes_ = [EMPTY_POOL] if self.unlabelled_weight and not len(pool) else []
        # The pool's rows count, so that hiding labels does not also shorten the training.
        batches = len(training.rows) / (2 * ROWS_PER_CLASS)
        updates = math.ceil(self.epochs * batches) if self.epochs else DEFAULT_UPDATES
        noise = Noise(np.random.default_rng(self.random_state), self.device)
        self._training = SSRBMTraining(training, costs, pool, self.hidden, updates, noise)
        if checkpoint:
            self._training.restore(checkpoint)
            self._take_parameters()

    def _train(self, until: int) -> None:
        from cadsearch.models.rbm.machines import refuse_divergence

        training = self._training
        training.run(until, self.learning_rate, self.unlabelled_weight, self.weight_decay)
        refuse_divergence(training.model.parameters, "learner.learning_rate", self.learning_rate)
        self._take_parameters()

    def _take_parameters(self) -> None:
        """Fold the centring and scaling into the parameters of a textbook RBM on raw rows."""
        training = self._training
        weights, c, u, d = training.model.for_scoring()
        self.weights_ = weights / training.unit
        self.hidden_bias_ = c - self.weights_ @ training.centre - u / 2
        self.label_weights_ = u
        self.label_bias_ = d - u.sum() / 2


class SupervisedRBM(SSRBM):
    """The paper's supervised baseline: SSRBM without the unlabelled term."""

    def __init__(
        self,
        hidden: int = 32,
        learning_rate: float = 0.05,
        epochs: int | None = None,
        weight_decay: float = 1e-4,
        pixels: bool = False,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            hidden,
            learning_rate,
            epochs,
            weight_decay,
            unlabelled_weight=0,
            pixels=pixels,
            random_state=random_state,
            device=device,
        )
