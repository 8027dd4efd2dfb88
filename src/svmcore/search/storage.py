"""Kernel matrices that the solves of a search share, and when storing them pays."""

from __future__ import annotations

from svmcore._typing import Input
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.gram import Gram

# In the units of `Gram.entry_cost`: what a solve pays for each entry of a stored matrix.
_READING_COST = 250
_PASSES_PER_SOLVE = 0.5  # The share of the matrix that an easy solve and its scoring compute.


class Storage:
    """Builds stored matrices within a budget, and keeps the latest one that several folds use."""

    def __init__(self, n_bytes: float) -> None:
        self._n_bytes = n_bytes
        self._latest: tuple[Kernel, KernelOperator] | None = None

    def bytes_to_spend(self, operator: KernelOperator, n_rows: int, n_solves: int) -> int:
        """Return the size of this kernel's matrix for `n_rows` rows; 0 if it does not pay."""
        if operator.kernel.name in ("linear", "precomputed") or 8 * n_rows**2 > self._n_bytes:
            return 0
        cost = Gram(operator).entry_cost
        pays = n_solves * _PASSES_PER_SOLVE * (cost - _READING_COST) > cost
        return 8 * n_rows**2 if pays else 0

    def build(self, operator: KernelOperator) -> KernelOperator:
        return KernelOperator(Kernel("precomputed"), Gram(operator).dense())

    def shared(self, kernel: Kernel, X: Input) -> KernelOperator:
        """Return the matrix of all rows. X is the same throughout a search."""
        if self._latest is None or self._latest[0] != kernel:
            self._latest = None  # Frees the last one first.
            self._latest = kernel, self.build(KernelOperator(kernel, X))
        return self._latest[1]
