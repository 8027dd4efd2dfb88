"""Rough inverses of S K S + α I, with S² the weights: from a low-rank factor, or a float32 one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import linalg

from svmcore._threads import combinations, inner_products
from svmcore._typing import Array
from svmcore.solvers.conjugate_gradients import column_norms
from svmcore.solvers.gram import Gram

ROUNDING = 1e-14
_STEPS_PER_ROOT = 10  # Of the condition number that a preconditioner leaves.
# In alphas. The remainder's norm, a small share of its trace, is then near alpha.
_TRACE_LEFT = 100
_SINGLE = 1e-5  # A shift of this share of the trace outweighs a low-rank factor's float32 errors.
_SINGLE_NOISE = 1e-6  # What float32 takes off an eigenvalue of K, as a share of √n K(x, x).
_LEAST_SINGLE_STEPS = 4  # With the check of the residual.
_BACKGROUND = 1e-10  # Added to all entries, so that a float32 factor has no slow subnormals.
_FEW_COLUMNS = 5  # LAPACK packs a factor in the time of so many solves without packing.

Preconditioner: TypeAlias = Callable[[Array], Array]


def _solve_factored(factor: Array, right: Array) -> Array:
    """Solve L Lᵀ z = right for a column-major L, in its precision."""
    if right.shape[1] > _FEW_COLUMNS:
        return linalg.get_lapack_funcs("potrs", [factor])(factor, right, lower=1)[0]
    triangular = functools.partial(linalg.get_blas_funcs("trsv", [factor]), factor, lower=1)
    return np.column_stack([triangular(triangular(r), trans=1) for r in right.T])


class Sketch:
    """S K S ≈ F Fᵀ, close enough for alphas from `least_alpha` up unless `max_rank` is reached.

    Any shift s between α and the norm of the remainder gives F Fᵀ + s I the same condition number
    as a preconditioner, and a large one lets F be float32.
    """

    def __init__(self, gram: Gram, weights: Array, least_alpha: float, max_rank: int) -> None:
        self._trace = trace = float(weights @ np.abs(gram.diagonal)) or 1.0
        F, remainder = gram.low_rank(max_rank, _TRACE_LEFT * least_alpha / trace, weights)
        F *= np.sqrt(weights)[:, None]
        self.rank, self.least_alpha = F.shape[1], least_alpha
        self.can_grow = max_rank == self.rank < gram.largest_rank
        self._left = 0.0
        if self.rank:  # The last columns are a little smaller than what the next would remove.
            self._left = min(np.median(column_norms(F[:, -16:])) ** 2, remainder * trace)
        single = gram.rough_error and self._shift(least_alpha) >= _SINGLE * trace
        self._features = F.T.astype(np.float32) if single else F.T
        self._inner = inner_products(self._features, self._features)

    def _shift(self, alpha: float) -> float:
        return max(alpha, min(self._left, _SINGLE * self._trace), ROUNDING * self._trace)

    def steps(self, alpha: float) -> float:
        """Forecast the steps of conjugate gradients."""
        return _STEPS_PER_ROOT * math.sqrt(1 + self._left / max(alpha, ROUNDING * self._trace))

    def preconditioner(self, groups: list[tuple[float, Array]]) -> Preconditioner:
        """Return R ↦ s (F Fᵀ + s I)⁻¹ R by Woodbury's identity, for alphas and their columns."""
        if not self.rank:
            return np.copy
        features, identity = self._features, np.eye(self.rank)
        shifted = (self._inner + self._shift(alpha) * identity for alpha, _ in groups)
        factors = [np.asfortranarray(linalg.cholesky(A, True, check_finite=False)) for A in shifted]

        def precondition(R: Array) -> Array:
            small = inner_products(R.T.astype(features.dtype, copy=False), features)
            for factor, (_, columns) in zip(factors, groups, strict=True):
                small[columns] = _solve_factored(factor, small[columns].T).T
            return R - combinations(small, features).T

        return precondition


def _single_noise(diagonal: Array) -> Array:
    return _SINGLE_NOISE * math.sqrt(len(diagonal)) * np.abs(diagonal)


def single_steps(diagonal: Array, alpha: float) -> float:
    """Forecast the steps with `single_factor`, for a matrix of this diagonal."""
    return _LEAST_SINGLE_STEPS + _STEPS_PER_ROOT * math.sqrt(_single_noise(diagonal).mean() / alpha)


def single_factor(A: Array, alpha: float) -> Preconditioner | None:
    """Overwrite the float32 matrix S K S with a Cholesky factor; return None if it has none."""
    np.fill_diagonal(A, A.diagonal() + np.maximum(_single_noise(A.diagonal()), alpha))
    A += _BACKGROUND * np.abs(A.diagonal()).min()
    factor, failed = linalg.lapack.spotrf(A, lower=1, clean=0, overwrite_a=1)

    def precondition(R: Array) -> Array:
        units = np.abs(R).max(axis=0) + np.finfo(float).tiny
        return units * _solve_factored(factor, (R / units).astype(np.float32))

    return None if failed else precondition
