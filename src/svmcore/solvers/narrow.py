"""Starting points for dual problems with a narrow RBF kernel, whose matrix is nearly sparse.

Nearly every row is then a support vector, and SMO spends many passes on entries that are almost
zero. Here the others are stored once, for any number of problems, and coordinate descent runs on
them alone. The sum of β is held by the method of multipliers (Hestenes 1969), so one variable can
move at a time. Where it has a near neighbour, the two may move against each other as in SMO, which
avoids zigzags. Sweeps skip violations below a threshold that halves.

The result is only a start: it comes with Kβ and a bound on that product's error, from which SMO
finishes and certifies on the true kernel, mostly without computing more than a few rows of it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmcore._native import core
from svmcore._progress import Report
from svmcore._typing import Array, Matrix
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Start, offsets_of

# Entries above these serve as partners, in the descent, and in the final product.
_NEAR, _MIDDLE, _FAINT = 0.5, 1e-6, 1e-10
_ENTRY_BYTES = 24  # At the peak of building, with the copies that the descent uses.
_PROBES = 32  # Columns that tell the density.
_STRIP_ENTRIES = 2**18  # A strip is still in the cache when it is split.
_LEAST_STRIP = 64  # Columns that repay packing the rows.
_PENALTY = 10  # On the sum's error, over the number of variables.
_SHARE_OF_TOL = 0.4  # On either side of the level, which leaves some for the entries left out.
_FINEST = 1e-4  # Below this violation the entries left out matter more.
_MOST_PASSES, _MOST_SWEEPS = 12, 300  # Three times what a descent usually takes.


class Sparsity(NamedTuple):
    row_sum: float  # The median; each near neighbour adds almost 1.
    density: float  # The share of entries that the descent uses.
    entry_bytes: float  # For each entry of K, stored or not.


def probe(operator: KernelOperator) -> Sparsity:
    """Estimate the sparsity from a few columns."""
    sample = operator.block(None, np.linspace(0, operator.shape[1] - 1, _PROBES), np.float32)
    used, kept = (np.count_nonzero(sample > least) / sample.size for least in (_MIDDLE, _FAINT))
    return Sparsity(float(np.median(sample.sum(axis=0))), used, _ENTRY_BYTES * kept)


def _square(values: Array, columns: Array, starts: Array) -> Matrix:
    return sparse.csr_array((values, columns, starts.astype(np.int32)), (len(starts) - 1,) * 2)


def _above(matrix: Matrix, least: float) -> Matrix:
    kept = np.flatnonzero(matrix.data > least)
    return _square(matrix.data[kept], matrix.indices[kept], np.searchsorted(kept, matrix.indptr))


class NarrowKernel:
    """The entries of an RBF matrix that are not negligible. Raises MemoryError past `n_bytes`."""

    def __init__(
        self, operator: KernelOperator, n_bytes: float, report: Report | None = None
    ) -> None:
        n = self._size = operator.shape[0]
        width, room = max(_STRIP_ENTRIES // n, _LEAST_STRIP), min(n_bytes / _ENTRY_BYTES, 2**31 - 1)
        strips = []
        for first in range(0, n, width):
            if report:
                report(0, np.nan)
            rows = np.arange(first, n)
            strips.append(core.entries_above(operator.block(rows, rows[:width]), _FAINT, first))
            if (room := room - 2 * len(strips[-1][1])) < 0:
                raise MemoryError("The kernel matrix is not sparse enough for its budget.")
        sizes, columns, values = map(np.concatenate, zip(*strips, strict=True))
        del strips
        self._upper = _square(values, columns, offsets_of(sizes))
        self._lower = self._upper.T
        half = _above(self._upper, _MIDDLE)
        self._used = half + half.T
        self._near = _above(self._used, _NEAR)

    def improve(self, problems: DualProblems, start: Start, levels: Array) -> tuple[Start, bool]:
        """Return a better start, and whether every descent converged.

        The problems have one group and distinct rows. The start's outputs are known, and `levels`
        guesses the multipliers.
        """
        better, converged = Start.at(problems), True
        for k in range(len(problems)):
            own = slice(*problems.offsets[k : k + 2])
            rows, state = problems.index[own], np.zeros((4, self._size))
            low, high, beta, residual = state
            low[rows], high[rows] = problems.low[own], problems.high[own]
            beta[rows], residual[rows] = start.beta[own], problems.target[own] - start.outputs[own]
            total, scale = problems.sums[k, 0], min(1.0, np.ptp(problems.target[own]) or 1.0)
            converged &= core.descend_narrow(
                self._near,
                self._used,
                rows,
                state,
                problems.epsilon[k],
                beta.sum() - total,
                levels[k],
                _PENALTY / len(rows),
                _SHARE_OF_TOL * max(problems.tol[k], _FINEST * scale),
                _MOST_PASSES * (self._used.nnz // self._size + 1) * len(rows),
                _MOST_SWEEPS,
            )
            # Spread thinly, what is left of the sum's error disturbs nothing.
            free = (low < beta) & (beta < high) & (beta != 0)
            beta[free] += (total - beta.sum()) / max(np.count_nonzero(free), 1)
            np.clip(beta, low, high, out=beta)
            better.beta[own] = beta[rows]
            better.outputs[own] = (beta + self._upper @ beta + self._lower @ beta)[rows]
            # The certificate wants errors within half of their bound.
            better.rounding[k] = 2 * _FAINT * np.abs(beta).sum()
        return better, converged
