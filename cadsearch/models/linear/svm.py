"""A linear support vector machine with a cost per row, and its two solvers.

``liblinear`` is the SVM of the OSPS paper's experiment, with costs turned into copies of rows.

``exact`` minimises that paper's objective, |w|² / 2 + Σ cost × hinge(y (w·x + b)), with a free
bias. The hinge's corner is rounded over a width, which makes the problem piecewise quadratic, and
Newton's method solves that. The width then shrinks until the duality gap of the true problem
proves the answer.
"""

from ctypes import POINTER, c_double

import numpy as np
from liblinear.liblinear import feature_node, liblinear, parameter, problem, toPyModel
from numba import njit
from numpy.typing import NDArray
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.models.classifiers import Classifier
from cadsearch.models.linear.algebra import VECTORISED, Linear, combine, project
from cadsearch.models.training_set import Cache, TrainingSet, systematic_sample
from cadsearch.spec.methods import Solver

TOLERANCE = 0.01  # LIBLINEAR's default
_MOST_COPIES = 32
_SAMPLE_SIZE = 10_000  # a smaller class may be up-sampled to this many rows

RELATIVE_GAP = 1e-6
MOST_STEPS = 1000
_FIRST_WIDTH = 2.0
_LEAST_WIDTH = 1e-12
_SHRINK = 0.2
_HESSIAN_CHUNK = 4096


class LinearSVM(Classifier):
    """A score is w·x + b. Standardise the features first, as a sweep does.

    Args:
        C: Multiplies every row's cost.
        solver: ``liblinear`` minimises the squared hinge on rows re-sampled by cost, as in the
            OSPS paper's experiment. ``exact`` minimises that paper's own objective.
        random_state: Seeds the re-sampling.
    """

    stored = ("classes_", "n_features_in_", "coef_", "intercept_")

    def __init__(self, C: float = 1.0, solver: Solver = "liblinear", random_state: int = 0) -> None:
        self.C = C
        self.solver = solver
        self.random_state = random_state

    @property
    def formula(self) -> Linear:
        return Linear(self.coef_[0], self.intercept_[0])

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        rows = training.rows
        signs = np.where(training.is_positive, 1.0, -1.0)
        costs = self.C * costs
        if self.solver == "liblinear":
            rng = np.random.default_rng(self.random_state)
            weights, bias, converged = solve_liblinear(rows, signs, costs, rng, training.cache)
        else:
            with threadpool_limits(1):  # BLAS rounds differently on more threads
                weights, bias, converged = solve_exact(rows, signs, costs)
        self.coef_ = weights[np.newaxis]
        self.intercept_ = np.array([bias])
        return [] if converged else [f"The {self.solver} SVM did not converge. Try a smaller C."]


def solve_liblinear(
    rows: Matrix, signs: Floats, costs: Floats, rng: np.random.Generator, cache: Cache
) -> tuple[Floats, float, bool]:
    """The weights and bias of the primal squared-hinge solver, and whether it converged."""
    copies = np.zeros(len(rows), np.intp)
    cost_per_copy = {}
    for sign in (1, -1):
        members = signs == sign
        copies[members] = resample(costs[members], rng)
        cost_per_copy[sign] = float(costs[members].sum() / copies[members].sum())

    nodes = cache.get("liblinear rows", lambda: _as_nodes(rows))
    options = f"-q -s 2 -c 1 -e {TOLERANCE} -w1 {cost_per_copy[1]!r} -w-1 {cost_per_copy[-1]!r}"
    weights, bias = _train(nodes, signs, np.repeat(np.arange(len(rows)), copies), options)

    # LIBLINEAR only prints that it gave up. It may stop once the gradient has shrunk, or when
    # the objective has next to nothing left to lose, which is at most |gradient|² / 2.
    sampled_costs = copies.astype(float) * np.where(signs > 0, cost_per_copy[1], cost_per_copy[-1])
    first = _gradient_norm(rows, signs, sampled_costs, np.zeros_like(weights), 0.0)
    last = _gradient_norm(rows, signs, sampled_costs, weights, bias)
    return weights, bias, last <= TOLERANCE * first or last**2 <= 1e-12 * float(costs.sum())


def resample(costs: Floats, rng: np.random.Generator) -> Indices:
    """How many copies of each row of one class stand for its cost."""
    shares = costs / costs.max()
    if np.isin(shares, (0, 1)).all():
        return shares.astype(np.intp)
    most = min(max(len(costs), _SAMPLE_SIZE) // shares.sum(), _MOST_COPIES)
    return systematic_sample(np.cumsum(shares * most), rng)


def _as_nodes(rows: Matrix) -> NDArray[np.void]:
    """LIBLINEAR's own layout, which its wrapper takes many times longer to build."""
    count, features = rows.shape
    nodes = np.empty((count, features + 2), feature_node)
    nodes["index"] = [*range(1, features + 2), -1]  # the features, the bias, the end of the row
    nodes["value"][:, :features] = rows
    nodes["value"][:, features:] = 1
    return nodes


def _train(
    nodes: NDArray[np.void], signs: Floats, sample: Indices, options: str
) -> tuple[Floats, float]:
    # A row's copies are pointers to the same nodes. These arrays must outlive the call.
    addresses = (nodes.ctypes.data + sample * nodes.strides[0]).astype(np.uintp)
    labels = signs[sample]
    task = problem.__new__(problem)
    task.l = len(sample)
    task.n = nodes.shape[1] - 1
    task.bias = 1
    task.x = addresses.ctypes.data_as(POINTER(POINTER(feature_node)))
    task.y = labels.ctypes.data_as(POINTER(c_double))
    model = toPyModel(liblinear.train(task, parameter(options)))
    weights, bias = model.get_decfun(model.get_labels().index(1))
    return np.array(weights), bias


def _gradient_norm(
    rows: Matrix, signs: Floats, costs: Floats, weights: Floats, bias: float
) -> float:
    pulls = 2 * costs * signs * np.maximum(1 - signs * (project(rows, weights) + bias), 0)
    return float(np.linalg.norm(np.append(weights - combine(pulls, rows), bias - pulls.sum())))


def solve_exact(rows: Matrix, signs: Floats, costs: Floats) -> tuple[Floats, float, bool]:
    """The weights, the bias, and whether they are proven within RELATIVE_GAP of the optimum."""
    hinge = _RoundedHinge(rows, signs, costs)
    for _ in range(MOST_STEPS):
        rounding_gap, gap = hinge.relative_gaps()
        if gap <= RELATIVE_GAP:
            return hinge.weights, hinge.bias, True
        if gap > 1.1 * rounding_gap:
            hinge.descend()
        elif hinge.width > _LEAST_WIDTH:
            hinge.sharpen()
        else:
            break
    return hinge.weights, hinge.bias, False


class _RoundedHinge:
    """The solver's state: the current solution of the problem with a rounded hinge.

    Attributes:
        shortfalls: 1 - y (w·x + b), for each row.
        duals: Each row's cost times its loss's slope, which estimates its dual variable.
        pull: Σ dual × y × x, which equals the weights at the optimum.
    """

    def __init__(self, rows: Matrix, signs: Floats, costs: Floats) -> None:
        self.rows = rows
        self.signs = signs
        self.costs = costs
        self.weights = np.zeros(rows.shape[1])
        self.bias = 0.0
        self.width = _FIRST_WIDTH
        self.shortfalls = np.ones(len(rows))
        self.duals = np.zeros(len(rows))
        self.pull = np.zeros(rows.shape[1])
        self._set_duals(self._slopes())

    def relative_gaps(self) -> tuple[float, float]:
        """The part of the duality gap that is due to the rounded corner, and all of it."""
        loss = self.costs @ np.maximum(self.shortfalls, 0)
        objective = self.weights @ self.weights / 2 + loss
        of_rounding = loss - self.duals @ self.shortfalls
        residual = self.weights - self.pull
        # The duals bound the optimum once the classes' sums agree, so that is required as well.
        imbalance = abs(self.duals @ self.signs) * (1 + abs(self.bias))
        gap = of_rounding + residual @ residual / 2 + imbalance
        # The weights' error is within √(2 gap), and at a small C they are little of the objective.
        scale = np.clip(self.weights @ self.weights, 1e-4 * objective, objective)
        return float(of_rounding / scale), float(gap / scale)

    def descend(self) -> None:
        """Take a Newton step, of the best length."""
        self._move(*self._newton_direction(self._rows_in_corner()))

    def sharpen(self) -> None:
        """Narrow the corner, and aim for the point at which the same rows are still in it."""
        corner = self._rows_in_corner()
        self.width *= _SHRINK
        duals = self.duals.copy()
        duals[corner] /= _SHRINK
        self._set_duals(duals)
        self._move(*self._newton_direction(corner))

    def _slopes(self) -> Floats:
        return self.costs * np.clip(self.shortfalls / self.width, 0, 1)

    def _set_duals(self, duals: Floats) -> None:
        self.pull += combine((duals - self.duals) * self.signs, self.rows)  # few of them change
        self.duals = duals

    def _rows_in_corner(self) -> Indices:
        return np.flatnonzero((self.duals > 0) & (self.duals < self.costs))

    def _newton_direction(self, corner: Indices) -> tuple[Floats, float]:
        descent = self.pull - self.weights
        bias_descent = float(self.duals @ self.signs)
        if not len(corner):  # the objective is linear in the bias: settle that first, by itself
            if abs(bias_descent) > 1e-12 * self.duals.sum():
                return np.zeros_like(descent), np.sign(bias_descent)
            return descent, 0.0
        curvatures = np.zeros(len(self.rows))
        curvatures[corner] = self.costs[corner] / self.width
        # Centring the rows takes the bias out of the linear system.
        centre = combine(curvatures, self.rows) / curvatures.sum()
        direction = _solve_ridge(
            self.rows, corner, centre, np.sqrt(curvatures), descent - centre * bias_descent
        )
        return direction, bias_descent / curvatures.sum() - centre @ direction

    def _move(self, direction: Floats, bias_direction: float) -> None:
        gains = self.signs * (project(self.rows, direction) + bias_direction)
        along = self.weights @ direction
        squared = direction @ direction

        def slope(length: float) -> float:
            relief = _loss_relief(self.shortfalls, gains, self.costs, self.width, length)
            return float(along + length * squared - relief)

        if slope(0.0) < 0:
            longest = 1.0
            while slope(longest) < 0:
                longest *= 2
            length = brentq(slope, 0, longest, xtol=1e-15, rtol=1e-9, disp=False)
            self.weights += length * direction
            self.bias += length * bias_direction
            self.shortfalls -= length * gains
        self._set_duals(self._slopes())


def _solve_ridge(
    rows: Matrix, chosen: Indices, centre: Floats, scales: Floats, target: Floats
) -> Floats:
    """Solve (I + ZᵀZ) x = target, where Z is the chosen rows, centred and then scaled."""

    def part_of_z(part: Indices) -> Floats:
        return (rows[part] - centre) * scales[part, None]

    if len(chosen) < len(centre):  # Woodbury's identity gives a smaller system
        z = part_of_z(chosen)
        return target - z.T @ np.linalg.solve(np.eye(len(z)) + z @ z.T, z @ target)
    hessian = np.eye(len(centre))
    for start in range(0, len(chosen), _HESSIAN_CHUNK):
        z = part_of_z(chosen[start : start + _HESSIAN_CHUNK])
        hessian += z.T @ z
    return np.asarray(np.linalg.solve(hessian, target), np.float64)


@njit(cache=True, nogil=True, fastmath=VECTORISED | {"arcp"}, error_model="numpy")
def _loss_relief(
    shortfalls: Floats, gains: Floats, costs: Floats, width: float, length: float
) -> float:
    """How fast the loss is falling, this far along a step."""
    total = 0.0
    for row in range(len(costs)):
        slope = min(max((shortfalls[row] - length * gains[row]) / width, 0.0), 1.0)
        total += costs[row] * slope * gains[row]
    return total
