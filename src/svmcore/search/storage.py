"""Kernel values that the solves of a search share, and when storing them pays."""

from __future__ import annotations

import enum
from typing import NamedTuple, TypeAlias

from svmcore._progress import Report
from svmcore._typing import Input
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers import narrow
from svmcore.solvers.gram import Gram

# In the units of `Gram.entry_cost`: what a solve pays for each entry of a stored matrix.
_READING_COST = 250
_PASSES_PER_SOLVE = 0.5  # The share of the matrix that an easy solve and its scoring compute.
_MOST_DENSITY = 0.15  # A descent over more of a problem's entries is no quicker than SMO.
_MOST_ROW_SUM = 3  # With more neighbours, few rows may be support vectors, and SMO is quick.
_LEAST_NARROW_ROWS = 600  # SMO keeps a smaller problem in the processor's cache.
_LEAST_NARROW_SOLVES = 4  # Finding the entries costs one or two solves.

Stored: TypeAlias = KernelOperator | narrow.NarrowKernel


class Form(enum.Enum):
    DENSE = enum.auto()  # The whole matrix, for the solver to read.
    NARROW = enum.auto()  # Its few large entries, from which to find starting points.


class Choice(NamedTuple):
    form: Form
    n_bytes: float


class Storage:
    """Builds stored matrices within a budget, and keeps the latest one that several folds use."""

    def __init__(self, n_bytes: float) -> None:
        self._n_bytes = n_bytes
        self._latest: tuple[tuple[Form, Kernel], Stored] | None = None

    def choose(
        self, operator: KernelOperator, n_rows: int, n_solves: int, narrow_size: float
    ) -> Choice | None:
        """Return how to store the kernel of `n_rows` rows for so many solves, if at all.

        `operator` has a sample of the rows. `narrow_size` is the size of a typical problem, or
        zero if the problems cannot use a `NarrowKernel`.
        """
        name = operator.kernel.name
        if name == "rbf" and narrow_size >= _LEAST_NARROW_ROWS and n_solves >= _LEAST_NARROW_SOLVES:
            row_sum, density, entry_bytes = narrow.probe(operator)
            n_bytes = entry_bytes * n_rows**2
            is_sparse = density * n_rows <= _MOST_DENSITY * narrow_size
            if is_sparse and row_sum <= _MOST_ROW_SUM and 2 * n_bytes <= self._n_bytes:
                return Choice(Form.NARROW, n_bytes)
        if name in ("linear", "precomputed") or 8 * n_rows**2 > self._n_bytes:
            return None
        cost = Gram(operator).entry_cost
        pays = n_solves * _PASSES_PER_SOLVE * (cost - _READING_COST) > cost
        return Choice(Form.DENSE, 8 * n_rows**2) if pays else None

    def build(self, form: Form, operator: KernelOperator, report: Report | None) -> Stored:
        if form is Form.NARROW:
            return narrow.NarrowKernel(operator, self._n_bytes, report)
        return KernelOperator(Kernel("precomputed"), Gram(operator).dense())

    def shared(self, form: Form, kernel: Kernel, X: Input) -> Stored:
        """Return the matrix of all rows. X is the same throughout a search."""
        if self._latest is None or self._latest[0] != (form, kernel):
            self._latest = None  # Frees the last one first.
            self._latest = (form, kernel), self.build(form, KernelOperator(kernel, X), None)
        return self._latest[1]
