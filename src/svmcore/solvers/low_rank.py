"""K ≈ F Fᵀ by randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber 2022).

The remainder K − F Fᵀ stays positive semi-definite, so its trace bounds its norm. Each round draws
candidates in proportion to the remainder's diagonal, keeps those that are far from dependent on
each other, and eliminates them together with two matrix products.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from svmcore._threads import combinations, sleeping_threads
from svmcore._typing import Array
from svmcore.kernels import KernelOperator
from svmcore.kernels.pairwise import require_finite

_CANDIDATES = 96  # Enough for matrix products at full speed; more would mostly be dependent.
_LEAST_PIVOT = 1e-3  # Of a round's first pivot. Bounds the growth of rounding errors.
_ROUNDING = 16 * np.finfo(float).eps  # A remainder below this share of K(x, x) is noise.
_NEGATIVE = 1e-7  # A remainder this far below zero, as a share of K(x, x), is no rounding error.
_DIAGONAL_ROWS = 128  # Balances the cost of a call against the entries that it wastes.


class LowRank(NamedTuple):
    """`factor` is F, n × rank and column-major; `remainder` is trace(K − F Fᵀ) / trace(K).

    The remainder is infinite if K proved indefinite, for then it bounds nothing.
    """

    factor: Array
    remainder: float


def kernel_diagonal(operator: KernelOperator, rows: Array) -> Array:
    """Return K(i, i) for each of the rows."""
    if operator.kernel.name in ("rbf", "laplacian", "chi2"):
        return np.ones(len(rows))
    diagonal = np.empty(len(rows))
    for start in range(0, len(rows), _DIAGONAL_ROWS):
        part = slice(start, start + _DIAGONAL_ROWS)
        diagonal[part] = operator.block(rows[part], rows[part]).diagonal()
    return diagonal


def _independent(block: Array, limit: int) -> tuple[Array, Array]:
    """Return up to `limit` greedy pivots of a block, and the inverse of their Cholesky factor."""
    floor = _LEAST_PIVOT * max(block.diagonal().max(), 0.0)
    triangle, order, rank, _ = lapack.dpstrf(block, tol=floor, lower=1)
    rank = min(rank, limit)
    return order[:rank] - 1, np.tril(lapack.dtrtri(triangle[:rank, :rank], lower=1)[0])


@sleeping_threads()
def pivoted_cholesky(
    operator: KernelOperator,
    max_rank: int,
    tolerance: float,
    rows: Array | None = None,
    *,
    weights: Array | None = None,
    diagonal: Array | None = None,
    seed: int = 0,
) -> LowRank:
    """Factor ``K[rows][:, rows]`` until the remainder is within `tolerance` or mere rounding.

    Row i counts `weights[i]` times in the traces and in the draw; F itself is not scaled. Pass
    `diagonal` if `kernel_diagonal` is at hand. Memory is touched only for the rank reached.
    """
    rows = np.arange(operator.shape[0], dtype=np.int32) if rows is None else np.asarray(rows)
    diagonal = require_finite(kernel_diagonal(operator, rows) if diagonal is None else diagonal)
    weights = np.ones(len(rows)) if weights is None else weights
    factor = np.empty((min(max_rank, len(rows)), len(rows)))  # Fᵀ, so that it grows at the end.
    if diagonal.min() < 0 or not diagonal.any():
        sample = rows[:_CANDIDATES]
        vanishes = not diagonal.any() and not operator.block(sample, sample).any()
        return LowRank(factor[:0].T, 0.0 if vanishes else np.inf)

    rng = np.random.default_rng(seed)
    trace, left, rank = (weights * diagonal).sum(), diagonal.copy(), 0
    while True:
        left[left <= _ROUNDING * diagonal] = 0
        shares = np.cumsum(weights * left)
        if rank == len(factor) or shares[-1] <= max(tolerance, 0.0) * trace:
            return LowRank(factor[:rank].T, float(shares[-1] / trace) if trace else 0.0)
        drawn = np.unique(np.searchsorted(shares, (1 - rng.random(_CANDIDATES)) * shares[-1]))
        known = factor[:rank, drawn]
        block = operator.block(rows[drawn], rows[drawn]) - known.T @ known
        # A candidate whose remainder does not survive recomputing it held only rounding errors.
        real = np.abs(block.diagonal() - left[drawn]) < left[drawn] / 4
        left[drawn[~real]] = 0
        if not real.any():
            continue
        drawn, known = drawn[real], known[:, real]
        kept, inverse = _independent(block[np.ix_(real, real)], len(factor) - rank)

        new = factor[rank : rank + len(kept)]
        columns = operator.block(rows, rows[drawn[kept]]).T
        if rank:
            columns -= combinations(known[:, kept].T, factor[:rank], out=new)
        combinations(inverse, columns, out=new)
        left -= np.einsum("ji,ji->i", new, new)
        if not (left >= -_NEGATIVE * np.maximum(diagonal, diagonal.mean())).all():
            return LowRank(factor[:rank].T, np.inf)
        left[drawn[kept]] = 0
        rank += len(kept)
