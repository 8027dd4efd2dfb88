"""Kernel ridge regression: (S K S + α I) z = S y and coef = S z, with S² the weights.

Small systems are factorised. Large ones go to conjugate gradients, preconditioned with F Fᵀ + α I
for a low-rank factor F (Díaz, Epperly, Frangella, Tropp and Webber 2023). Where the iterations
would cost more than the next stronger method, that takes over: twice the rank, a float32 Cholesky
factor of the whole matrix as the preconditioner, and at last the float64 factorisation.

A linear kernel on few features is solved for its slopes, which is quicker, and accurate also where
unscaled features make the sum over rows cancel.

A residual r moves the fitted values by at most ‖r‖, and a prediction at any x by at most
‖r‖ √(k(x, x) / α) / 2. The goal for ‖r‖ follows from those two bounds.
"""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg, sparse

from svmcore._progress import Report
from svmcore._threads import BYTE_COST, sleeping_threads
from svmcore._typing import Array, Matrix
from svmcore.kernels.pairwise import dense, fits_float32, require_finite
from svmcore.solvers.conjugate_gradients import column_norms, conjugate_gradients
from svmcore.solvers.gram import Gram
from svmcore.solvers.ridge_preconditioners import (
    ROUNDING,
    Preconditioner,
    Sketch,
    single_factor,
    single_steps,
)

_ALWAYS_DIRECT = 600  # Rows that factorise in a few milliseconds.
_MATRIX_BYTES = 8 * 12_000**2  # The most for a whole matrix.
_WIDEST_PRIMAL = 4096  # Features whose products are still quicker than iterating.
_USUAL_PRODUCTS = 40  # What an iterative solve costs, preconditioner included.
_SETUP_PRODUCTS, _SETUP_SHARE = 24, 0.15  # What the first preconditioner may cost; of a whole one.
_LOW_RANK_COST = 4  # For each row and squared rank.
_GROWTH_SHARE = 0.25  # A doubling that costs this share of the iterations ahead comes first.
_LEAST_RANK = 128
_ALPHAS_AT_ONCE = 16  # Each holds a rank × rank matrix.
_SHARED_STEPS, _LIKE_ALPHAS = 30, 5  # Beyond so many steps, only alphas within this factor share.
_LEAST_MARGIN = 0.01  # The bound for new points is far from tight where it asks for more.
_ROUGH_GAIN = 1e-4  # The most that float32 products can take off a residual.
_MOST_ROUGH_ERROR = 0.1  # As a share of alpha; the restarts then cost as much as float64.


class RidgeSolution(NamedTuple):
    """`coef` has a column for each target; a factorisation counts as one iteration.

    `slopes`, if not None, is Xᵀ coef without its rounding errors.
    """

    coef: Array
    n_iter: int
    converged: bool
    slopes: Array | None = None


def solve_ridge(
    gram: Gram,
    targets: Array,
    alphas: Array,
    weights: Array | None = None,
    *,
    tol: float = 1e-4,
    max_iter: int = 2000,
    report: Report | None = None,
) -> RidgeSolution:
    """Solve for each column of `targets` with its own alpha. Weights are positive.

    Columns share the low-rank factor and, where that pays, the products. So a path of alphas is
    best solved by repeating the target.
    """
    weights = np.ones(gram.size) if weights is None else weights
    alphas, weights = alphas / weights.mean(), weights / weights.mean()
    if gram.is_linear and gram.features.shape[1] <= min(_WIDEST_PRIMAL, gram.size // 2):
        return _solve_primal(gram.features, targets, alphas, weights)
    units = np.abs(targets).max(axis=0)
    units[units == 0] = 1
    coef, n_iter, converged = np.empty(targets.shape), 1, True
    batch = np.unique(alphas, return_inverse=True)[1] // _ALPHAS_AT_ONCE
    for number in range(batch.max() + 1):
        columns = batch == number
        system = _System(gram, targets[:, columns] / units[columns], alphas[columns], weights)
        z, used, solved, _ = system.solve(tol, max_iter, report)
        coef[:, columns] = system.roots * z * units[columns]
        n_iter, converged = max(n_iter, used), converged and solved
    return RidgeSolution(coef, n_iter, converged)


def _solve_primal(X: Matrix, targets: Array, alphas: Array, weights: Array) -> RidgeSolution:
    roots = np.sqrt(weights)[:, None]
    scaled = X if (roots == 1).all() else sparse.diags_array(roots[:, 0]) @ X
    with np.errstate(over="ignore", invalid="ignore"):
        products = functools.partial(np.copy, require_finite(dense(scaled.T @ scaled)), "F")
    right = scaled.T @ (roots * targets)
    slopes, coef = np.empty(right.shape), np.empty(targets.shape)
    for alpha in np.unique(alphas):
        columns = alphas == alpha
        found = slopes[:, columns] = _solve_dense(products, alpha, right[:, columns])
        if alpha:
            coef[:, columns] = weights[:, None] * (targets[:, columns] - X @ found) / alpha
        else:  # The shortest of the solutions.
            coef[:, columns] = weights[:, None] * (X @ _solve_dense(products, alpha, found))
    return RidgeSolution(coef, 1, True, slopes)


class _System:
    """The equations, and their solution `z` so far."""

    def __init__(self, gram: Gram, targets: Array, alphas: Array, weights: Array) -> None:
        self.gram, self.targets, self.alphas, self.weights = gram, targets, alphas, weights
        self.roots = np.sqrt(weights)[:, None]
        self.right = self.roots * targets
        self.groups = [(alpha, alphas == alpha) for alpha in np.unique(alphas)]
        self.z, self.residual, self.n_iter = np.zeros(self.right.shape), self.right.copy(), 0
        self.sketch: Sketch | None = None
        self.direct_cost = gram.size**3 / 2 if 8 * gram.size**2 <= _MATRIX_BYTES else math.inf

    @property
    def product_cost(self) -> float:
        return self.gram.product_cost(len(self.alphas))

    def solve(self, tol: float, max_iter: int, report: Report | None) -> RidgeSolution:
        if (
            self.gram.size <= _ALWAYS_DIRECT
            or len(self.groups) * self.direct_cost <= _USUAL_PRODUCTS * self.product_cost
            or (not self.alphas.all() and self.direct_cost < math.inf)
        ):
            return self._factorise(self.groups)
        goals, acceptable = self._goals(tol)
        costs = {alpha: self._single_cost(alpha, columns) for alpha, columns in self.groups}
        budget = sum(min(cost, self.direct_cost) for cost in costs.values())
        if self.sketch is None:
            self._draw_sketch(self._first_rank(budget / len(self.groups)))
        hardest = self.alphas <= _LIKE_ALPHAS * self.alphas.min()
        if not hardest.all() and self._steps() > _SHARED_STEPS:
            return self._solve_apart(hardest, tol, max_iter, report)
        self._iterate(self._low_rank_stages(budget), goals, max_iter, report)
        further = [
            self._iterate_in_single(columns, goals[columns], max_iter - self.n_iter, report)
            for alpha, columns in self._unsolved(goals, max_iter)
            if costs[alpha] < self.direct_cost
        ]
        self.n_iter += max(further, default=0)
        if left := self._unsolved(goals, max_iter):
            if self.direct_cost < math.inf:
                return self._factorise(left)
            if budget < math.inf:  # The float32 factor has failed.
                self._iterate(self._low_rank_stages(math.inf), goals, max_iter, report)
        converged = bool((np.abs(self.residual).max(axis=0) <= acceptable).all())
        return RidgeSolution(self.z, self.n_iter, converged)

    def _part(self, columns: Array) -> _System:
        return _System(self.gram, self.targets[:, columns], self.alphas[columns], self.weights)

    def _solve_apart(
        self, hardest: Array, tol: float, max_iter: int, report: Report | None
    ) -> RidgeSolution:
        """Solve for these columns apart from the others, handing the sketch along."""
        converged = True
        for columns in (~hardest, hardest):  # The hardest may turn all later products to float64.
            part = self._part(columns)
            part.sketch, self.sketch = self.sketch, None
            self.z[:, columns], n_iter, solved, _ = part.solve(tol, max_iter, report)
            self.sketch, self.n_iter = part.sketch, max(self.n_iter, n_iter)
            converged = converged and solved
        return RidgeSolution(self.z, self.n_iter, converged)

    def _unsolved(self, goals: Array, max_iter: int) -> list[tuple[float, Array]]:
        """Return the groups that may still have work done."""
        short = ~(column_norms(self.residual) <= goals) & (self.n_iter < max_iter)
        return [(alpha, columns) for alpha, columns in self.groups if short[columns].any()]

    def _factorise(self, groups: list[tuple[float, Array]]) -> RidgeSolution:
        shared = self._matrix() if len(groups) > 1 else None
        fresh = self._matrix if shared is None else functools.partial(shared.copy, "F")
        for alpha, columns in groups:
            self.z[:, columns] = _solve_dense(fresh, alpha, self.right[:, columns])
        return RidgeSolution(self.z, self.n_iter + 1, True)

    def _matrix(self, dtype: DTypeLike = np.float64) -> Array:
        K = self.gram.dense(dtype)
        if (self.roots != 1).any():
            roots = self.roots.astype(dtype)
            K *= roots
            K *= roots.T
        return K

    def _single_cost(self, alpha: float, columns: Array) -> float:
        """Estimate the cost of a solve that is preconditioned by a float32 factor."""
        gram, n, width = self.gram, self.gram.size, int(columns.sum())
        if 4 * n**2 > _MATRIX_BYTES or not fits_float32(gram.operator, gram.scale, alpha):
            return math.inf
        steps = single_steps(self.weights * gram.diagonal, alpha)
        return n**3 / 4 + steps * (2 * gram.product_cost(width) + n**2 * (4 * BYTE_COST + width))

    def _iterate_in_single(
        self, columns: Array, goals: Array, max_iter: int, report: Report | None
    ) -> int:
        """Solve for the columns of one alpha, unless float32 has no factor. Returns the steps."""
        part = self._part(columns)
        if not (precondition := single_factor(self._matrix(np.float32), float(part.alphas[0]))):
            return 0
        self.gram.demand_float64()
        patience = self.direct_cost / part.product_cost
        part._iterate([(precondition, patience)], goals, max_iter, report)
        self.z[:, columns], self.residual[:, columns] = part.z, part.residual
        return part.n_iter

    def _multiply(self, Z: Array, rough: bool = True) -> Array:
        return self.roots * self.gram.product(self.roots * Z, rough) + self.alphas * Z

    def _goals(self, tol: float) -> tuple[Array, Array]:
        """Return the residual norms to aim for, and the errors in a fitted value to accept."""
        mean = self.weights @ self.targets / self.gram.size
        spread = column_norms(self.roots * (self.targets - mean)) / math.sqrt(self.gram.size)
        margin = np.clip(2 * np.sqrt(self.alphas / self.gram.scale), _LEAST_MARGIN, 1)
        floor = 100 * ROUNDING * column_norms(self.right) + np.finfo(float).tiny
        return np.maximum(tol * spread * margin, floor), np.maximum(tol * spread, floor)

    def _first_rank(self, budget: float) -> int:
        cost = min(_SETUP_PRODUCTS * self.product_cost, _SETUP_SHARE * budget)
        return max(_LEAST_RANK, int(math.sqrt(cost / (_LOW_RANK_COST * self.gram.size))))

    @sleeping_threads()
    def _draw_sketch(self, max_rank: int) -> None:
        least_alpha = self.sketch.least_alpha if self.sketch else self.alphas.min()
        self.sketch = None  # Frees the last factor before the next one is made.
        self.sketch = Sketch(self.gram, self.weights, least_alpha, max_rank)

    def _steps(self) -> float:
        assert self.sketch
        return self.sketch.steps(self.alphas.min())

    def _low_rank_stages(self, budget: float) -> Iterator[tuple[Preconditioner, float]]:
        """Yield ever stronger preconditioners and their steps, while those may beat the budget."""
        while self.sketch:
            n, rank, steps = self.gram.size, self.sketch.rank, self._steps()
            step_cost = self.product_cost + 16 * BYTE_COST * n * rank
            ahead, doubling = steps * step_cost, _LOW_RANK_COST * n * (2.0 * rank) ** 2
            # Twice the rank at best halves the steps.
            if not (self.sketch.can_grow and doubling + ahead / 2 < budget):
                if ahead <= budget:
                    yield self.sketch.preconditioner(self.groups), budget / step_cost
                return
            if doubling > _GROWTH_SHARE * ahead:
                yield self.sketch.preconditioner(self.groups), max(doubling / step_cost, 2 * steps)
            self._draw_sketch(2 * rank)

    def _reachable_share(self) -> Array | float:
        """Return the share of a residual r that rough products leave: they err on a z of r / α."""
        error = self.gram.rough_error
        return np.maximum(error / (2 * self.alphas), _ROUGH_GAIN) if error else 0.0

    @sleeping_threads()
    def _iterate(
        self,
        stages: Iterable[tuple[Preconditioner, float]],
        goals: Array,
        max_iter: int,
        report: Report | None,
    ) -> None:
        """Go on with each preconditioner until a run of conjugate gradients uses up its steps."""
        gram = self.gram
        if gram.rough_error > _MOST_ROUGH_ERROR * self.alphas.min():
            gram.demand_float64()
        watch = (lambda norms: report(0, float((norms / goals).max()))) if report else None
        for precondition, patience in stages:
            reached = True
            while reached:
                norms = column_norms(self.residual)
                aims = np.maximum(0.9 * goals, self._reachable_share() * norms)
                allowed = int(min(patience, max_iter - self.n_iter))
                move, n_iter, reached = conjugate_gradients(
                    self._multiply, precondition, self.residual, aims, allowed, watch
                )
                self.z, self.n_iter = self.z + move, self.n_iter + n_iter
                self.residual = self.right - self._multiply(self.z, rough=False)
                gap = (column_norms(self.residual) / goals).max()
                if not gap > 1 or self.n_iter == max_iter:
                    return
                if reached and gap > (norms / goals).max() / 4:
                    if not gram.rough_error:
                        return  # Rounding errors are all that is left.
                    gram.demand_float64()
            del precondition


def _solve_dense(fresh: Callable[[], Array], alpha: float, right: Array) -> Array:
    """Solve (K + alpha I) z = right, where `fresh` returns a copy of K to overwrite."""

    def shifted() -> Array:
        K = fresh()
        np.fill_diagonal(K, K.diagonal() + alpha)
        return K

    A = shifted()
    noise = math.sqrt(len(A)) * np.finfo(float).eps * np.abs(A.diagonal())
    A, failed = linalg.lapack.dpotrf(A, lower=1, clean=0, overwrite_a=1)
    if not failed and (A.diagonal() ** 2 > 4 * noise).all():
        return linalg.lapack.dpotrs(A, right, lower=1)[0]
    del A
    if alpha > len(noise) * noise.max():  # Then K is indefinite.
        with contextlib.suppress(linalg.LinAlgError):
            return linalg.solve(shifted(), right, assume_a="sym", overwrite_a=True)
    warnings.warn(
        "Singular matrix in solving dual problem. Using least-squares solution instead. "
        "Raise alpha or scale the data to avoid this.",
        stacklevel=2,
    )
    values, vectors = linalg.eigh(shifted(), driver="evd", overwrite_a=True, check_finite=False)
    kept = np.abs(values) > len(right) * np.finfo(float).eps * np.abs(values).max()
    return vectors @ (vectors.T @ right / np.where(kept, values, np.inf)[:, None])
