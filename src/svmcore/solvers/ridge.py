"""Kernel ridge regression: (S K S + α I) z = S y and coef = S z, with S² the weights.

Small systems are factorised. Large ones go to conjugate gradients, preconditioned with F Fᵀ + α I
for a low-rank factor F (Díaz, Epperly, Frangella, Tropp and Webber 2023). Whenever the iterations
have cost as much as the next stronger method would, that takes over: twice the rank, and at last
the factorisation, if the matrix fits.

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
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from svmcore._progress import Report
from svmcore._threads import BYTE_COST, combinations, inner_products, sleeping_threads
from svmcore._typing import Array, Matrix
from svmcore.kernels.pairwise import dense, require_finite
from svmcore.solvers.conjugate_gradients import column_norms, conjugate_gradients
from svmcore.solvers.gram import Gram

_ALWAYS_DIRECT = 600  # Rows that factorise in a few milliseconds.
_LARGEST_DIRECT = 12_000  # Rows whose matrix takes 1.1 GB.
_WIDEST_PRIMAL = 4096  # Features whose products are still quicker than iterating.
_USUAL_PRODUCTS = 40  # What an iterative solve costs, preconditioner included.
_SETUP_PRODUCTS = 12  # What the first preconditioner may cost.
_STEPS_PER_ROOT = 7  # Of the condition number that the preconditioner leaves.
_LEAST_RANK = 128
# In alphas. The remainder's norm, a small share of its trace, is then near alpha.
_TRACE_LEFT = 100
_ALPHAS_AT_ONCE = 16  # Each holds a rank × rank matrix.
_LEAST_MARGIN = 0.01  # The bound for new points is far from tight where it asks for more.
_ROUGH_GAIN = 1e-4  # What float32 products can take off a residual.
_SINGLE = 1e-5  # A shift of this share of the trace outweighs float32's rounding errors.
_ROUNDING = 1e-14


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

    Columns share the low-rank factor and every product, so a path of alphas is best solved by
    repeating the target.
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
    def __init__(self, gram: Gram, targets: Array, alphas: Array, weights: Array) -> None:
        self.gram, self.targets, self.alphas, self.weights = gram, targets, alphas, weights
        self.roots = np.sqrt(weights)[:, None]
        self.right = self.roots * targets
        self.groups = [(alpha, alphas == alpha) for alpha in np.unique(alphas)]
        n = gram.size
        self.product_cost = gram.product_cost(len(alphas))
        self.direct_cost = len(self.groups) * n**3 / 2 if n <= _LARGEST_DIRECT else math.inf

    def solve(self, tol: float, max_iter: int, report: Report | None) -> RidgeSolution:
        direct = (
            self.gram.size <= _ALWAYS_DIRECT
            or self.direct_cost <= _USUAL_PRODUCTS * self.product_cost
            or (not self.alphas.all() and self.direct_cost < math.inf)
        )
        n_iter = 0
        if not direct:
            found = self._iterate(tol, max_iter, report)
            if found.converged or found.n_iter == max_iter or self.direct_cost == math.inf:
                return found
            n_iter = found.n_iter
        z = np.empty(self.right.shape)
        shared = self._matrix() if len(self.groups) > 1 else None
        fresh = self._matrix if shared is None else functools.partial(shared.copy, "F")
        for alpha, columns in self.groups:
            z[:, columns] = _solve_dense(fresh, alpha, self.right[:, columns])
        return RidgeSolution(z, n_iter + 1, True)

    def _matrix(self) -> Array:
        K = self.gram.dense()
        if (self.roots != 1).any():
            K *= self.roots
            K *= self.roots.T
        return K

    def _multiply(self, Z: Array, rough: bool = True) -> Array:
        return self.roots * self.gram.product(self.roots * Z, rough) + self.alphas * Z

    def _preconditioner(self, max_rank: int) -> tuple[Callable[[Array], Array], int, float]:
        """Return R ↦ s (F Fᵀ + s I)⁻¹ R by Woodbury's identity, F's rank and the steps to expect.

        Any shift s between α and the norm of K − F Fᵀ gives the same condition number, and a large
        one lets F be float32.
        """
        trace = float(self.weights @ np.abs(self.gram.diagonal)) or 1.0
        tolerance = _TRACE_LEFT * self.alphas.min() / trace
        F, remainder = self.gram.low_rank(max_rank, tolerance, self.weights)
        if not F.size:
            return np.copy, 0, 0.0
        F *= self.roots
        # The last columns of F are a little smaller than what the next ones would have removed.
        left = min(np.median(column_norms(F[:, -16:])) ** 2, remainder * trace)
        shifts = [
            max(alpha, min(left, _SINGLE * trace), _ROUNDING * trace) for alpha, _ in self.groups
        ]
        single = self.gram.rough_error and min(shifts) >= _SINGLE * trace
        features = F.T.astype(np.float32) if single else F.T
        inner = inner_products(features, features)
        factors = [
            linalg.cho_factor(inner + shift * np.eye(len(inner)), check_finite=False)
            for shift in shifts
        ]

        def precondition(R: Array) -> Array:
            small = inner_products(R.T.astype(features.dtype, copy=False), features)
            for factor, (_, columns) in zip(factors, self.groups, strict=True):
                small[columns] = linalg.cho_solve(factor, small[columns].T, check_finite=False).T
            return R - combinations(small, features).T

        condition = 1 + left / max(self.alphas.min(), _ROUNDING * trace)
        return precondition, len(features), _STEPS_PER_ROOT * math.sqrt(condition)

    def _goals(self, tol: float) -> tuple[Array, Array]:
        """Return the residual norms to aim for, and the errors in a fitted value to accept."""
        mean = self.weights @ self.targets / self.gram.size
        spread = column_norms(self.roots * (self.targets - mean)) / math.sqrt(self.gram.size)
        margin = np.clip(2 * np.sqrt(self.alphas / self.gram.scale), _LEAST_MARGIN, 1)
        floor = 100 * _ROUNDING * column_norms(self.right) + np.finfo(float).tiny
        return np.maximum(tol * spread * margin, floor), np.maximum(tol * spread, floor)

    @sleeping_threads()
    def _iterate(self, tol: float, max_iter: int, report: Report | None) -> RidgeSolution:
        gram, n = self.gram, self.gram.size
        goals, acceptable = self._goals(tol)
        if gram.rough_error > self.alphas.min() / 4:
            gram.demand_float64()
        watch = (lambda norms: report(0, float((norms / goals).max()))) if report else None

        z, residual, n_iter = np.zeros(self.right.shape), self.right, 0
        max_rank = max(_LEAST_RANK, int(math.sqrt(_SETUP_PRODUCTS * self.product_cost / (2 * n))))
        precondition, rank, expected = self._preconditioner(max_rank)
        while (gap := (column_norms(residual) / goals).max()) > 1 and n_iter < max_iter:
            doubling_cost = 2.0 * n * (2 * rank) ** 2
            can_grow = max_rank == rank < gram.largest_rank and doubling_cost < self.direct_cost / 2
            step_cost = self.product_cost + 16 * BYTE_COST * n * rank
            patience = (doubling_cost if can_grow else self.direct_cost) / step_cost
            if not can_grow and expected > max(patience, _USUAL_PRODUCTS):
                break
            allowed = int(min(max(patience, _USUAL_PRODUCTS), max_iter - n_iter))

            gain = _ROUGH_GAIN if gram.rough_error else 0.0
            aims = np.maximum(0.9 * goals, gain * column_norms(residual))
            step = conjugate_gradients(self._multiply, precondition, residual, aims, allowed, watch)
            z, n_iter = z + step.solution, n_iter + step.n_iter
            residual = self.right - self._multiply(z, rough=False)

            if step.reached and not (column_norms(residual) / goals).max() < max(gap / 4, 1):
                if not gram.rough_error:
                    break  # Rounding errors are all that is left.
                gram.demand_float64()
            elif not step.reached and n_iter < max_iter:
                if not can_grow:
                    break
                del precondition  # Frees the factor before the next one is made.
                max_rank *= 2
                precondition, rank, expected = self._preconditioner(max_rank)
        return RidgeSolution(z, n_iter, bool((np.abs(residual).max(axis=0) <= acceptable).all()))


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
