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

import numpy as np
from scipy import sparse

from svmcore._native import core
from svmcore._typing import Array
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Start, offsets_of

# Entries above these serve as partners, in the descent, and in the final product.
_NEAR, _MIDDLE, _FAINT = 0.5, 1e-6, 1e-10
_ENTRY_BYTES = 24  # A value and its column, twice while the strips are joined.
_PROBES = 32  # Columns that tell the density.
_STRIP_ENTRIES = 2**18  # A strip is still in the cache when it is split.
_LEAST_STRIP = 64  # Columns that repay packing the rows.
_PENALTY = 10  # On the sum's error, over the number of variables.
_SHARE_OF_TOL = 0.4  # On either side of the level, which leaves some for the entries left out.
_FINEST = 1e-4  # Below this violation the entries left out matter more.
_MOST_PASSES, _MOST_SWEEPS = 12, 300  # Three times what a descent usually takes.


def probe(operator: KernelOperator) -> tuple[float, float]:
    """Estimate the share of entries that the descent uses, and the bytes for each entry of K."""
    sample = operator.block(None, np.linspace(0, operator.shape[1] - 1, _PROBES), np.float32)
    used, kept = (np.count_nonzero(sample > least) / sample.size for least in (_MIDDLE, _FAINT))
    return used, _ENTRY_BYTES * kept


class NarrowKernel:
    """The entries of an RBF matrix that are not negligible. Raises MemoryError past `n_bytes`."""

    def __init__(self, operator: KernelOperator, n_bytes: float) -> None:
        n = self._size = operator.shape[0]
        width, room = max(_STRIP_ENTRIES // n, _LEAST_STRIP), min(n_bytes / _ENTRY_BYTES, 2**31 - 1)
        strips = []
        for first in range(0, n, width):
            block = operator.block(None, np.arange(first, min(first + width, n)))
            strips.append(core.split_tiers(block, _NEAR, _MIDDLE, _FAINT))
            if (room := room - len(strips[-1][1])) < 0:
                raise MemoryError("The kernel matrix is not sparse enough for its budget.")
        sizes, columns, values = map(np.concatenate, zip(*strips, strict=True))
        starts = offsets_of(sizes).astype(np.int32)
        self._tiers = sparse.csr_array((values, columns, starts), shape=(3 * n, n))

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
                self._tiers,
                rows,
                state,
                problems.epsilon[k],
                beta.sum() - total,
                levels[k],
                _PENALTY / len(rows),
                _SHARE_OF_TOL * max(problems.tol[k], _FINEST * scale),
                _MOST_PASSES * self._tiers.nnz * len(rows) // self._size,
                _MOST_SWEEPS,
            )
            # Spread thinly, what is left of the sum's error disturbs nothing.
            free = (low < beta) & (beta < high) & (beta != 0)
            beta[free] += (total - beta.sum()) / max(np.count_nonzero(free), 1)
            np.clip(beta, low, high, out=beta)
            better.beta[own] = beta[rows]
            better.outputs[own] = np.einsum("it->i", (self._tiers @ beta).reshape(-1, 3))[rows]
            # The certificate wants errors within half of their bound.
            better.rounding[k] = 2 * _FAINT * np.abs(beta).sum()
        return better, converged
