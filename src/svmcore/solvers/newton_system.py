"""The Newton system  (P + Zᵀ diag(c) Z) x = b,  where P is diagonal and most of c may be zero.

With m rows of nonzero c and d columns, it is solved by the cheapest of

- a Cholesky factor of the d×d matrix, which is kept and updated by the rows that changed;
- one of the m×m matrix of the Woodbury identity;
- conjugate gradients, if both are too large, or if they find a rough solution sooner.

Squaring Z squares its condition. Where that leaves too few digits, a QR factor takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
from scipy.linalg import lapack

from svmcore._native import core
from svmcore._typing import Array
from svmcore.solvers.conjugate_gradients import Iterate, conjugate_gradients
from svmcore.solvers.design import BLAS_ADVANTAGE, Design
from svmcore.solvers.linear_problem import inner

#: The order of the largest matrix that is factorised: 72 MB, of which a few copies are held.
LARGEST_ORDER = 3000
#: Below this order a factorisation takes microseconds, and the d×d form is the more accurate.
SMALL_ORDER = 128
#: A squared pivot this far below its diagonal entry has kept about three digits.
LEAST_PIVOT = 1e-13
#: The Woodbury form subtracts numbers that are larger than their difference by c·‖z‖².
LARGEST_CANCELLATION = 1e11
#: Taking rows out of the matrix may cancel this much of its diagonal before it is built afresh.
LARGEST_DOWNDATE = 1e4
#: With fewer multiplications than this, building the matrix is quicker than finding what changed.
LEAST_UPDATE_COST = 3e5
#: The columns that LAPACK eliminates together, as in its own default.
QR_PANEL = 32
#: An inexact direction still descends, and the rows of the next system will differ anyway.
CG_PRECISION, MOST_CG_STEPS = 0.1, 1000
#: They may try for this share of a factor's cost, if that pays for so many steps.
TRIAL_SHARE, LEAST_TRIAL_STEPS = 0.5, 10
#: In multiplications at BLAS speed: Python's calls in such a step, and what a factor spends on
#: copying each entry, pivoting on it and solving with it.
CG_CALL_COST, FACTOR_ENTRY_COST = 1.5e6, 150
#: The full diagonal would spread the many eigenvalues that equal P (Hsia, Chiang and Lin 2018).
DIAGONAL_SHARE = 0.01
#: With so many rows for each column, few of those are left.
TALL, TALL_DIAGONAL_SHARE = 3, 0.3


def factor_cost(order: int) -> float:
    """Return the multiplications at BLAS speed in which a system is solved by its factor."""
    return order**2 * (order / 4 + FACTOR_ENTRY_COST)


def cholesky(matrix: Array, diagonal: Array) -> Array | None:
    """Overwrite a column-major lower triangle with the factor of itself plus a diagonal.

    Returns None if rounding has made that factor unreliable.
    """
    return matrix if core.cholesky(matrix, diagonal, LEAST_PIVOT) else None


def _stable_factor(blocks: Iterable[Array], diagonal: Array) -> Array:
    """Return the Cholesky factor of Σ BᵀB + diag(diagonal) by QR, which never forms that sum."""
    upper = np.diag(np.sqrt(diagonal)).T
    for block in blocks:
        upper = lapack.dtpqrt(0, min(len(diagonal), QR_PANEL), upper, block, overwrite_a=True)[0]
    return upper.T


def solve_factored(factor: Array, right: Array) -> Array:
    """Solve L Lᵀ x = right."""
    return lapack.dpotrs(factor, right, lower=True)[0]


def solve_inexactly(
    multiply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    precision: float = CG_PRECISION,
    max_steps: int = MOST_CG_STEPS,
) -> Iterate:
    """Solve a positive definite system, by default as far as a Newton step needs."""
    found = conjugate_gradients(
        lambda column: multiply(column[:, 0])[:, None],
        lambda column: precondition(column[:, 0])[:, None],
        right[:, None],
        precision * inner(right, right) ** 0.5,
        max_steps,
    )
    return found._replace(solution=found.solution[:, 0])


class Gram:
    """The lower triangle of Zᵀ diag(c) Z, for a c that changes in few places at a time."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._curvature: Array | None = None
        self._least_updated = LEAST_UPDATE_COST / max(design.outer_cost, 1)

    def update(self, curvature: Array, floor: Array | float) -> Array:
        """Return the matrix, with rounding errors that are small beside its diagonal + `floor`."""
        count = np.count_nonzero(curvature != 0) if len(curvature) > self._least_updated else 0
        if count <= self._least_updated:
            self._curvature = None
        elif self._curvature is not None:
            change = curvature - self._curvature
            if np.count_nonzero(change != 0) < count:
                self._design.add_gram(change, self._matrix, signed=True)
                self._curvature[:] = curvature
                diagonal = self._matrix.diagonal()
                np.maximum(self._peak, diagonal, out=self._peak)
                if (self._peak <= LARGEST_DOWNDATE * (diagonal + floor)).all():
                    return self._matrix
        self._matrix: Array = np.zeros((self._design.width,) * 2, order="F")
        self._design.add_gram(curvature, self._matrix)
        if count > self._least_updated:
            self._curvature = curvature.copy()
            self._peak: Array = self._matrix.diagonal().copy()
        return self._matrix


class NewtonSystem:
    """The systems of one design and one diagonal `penalty` P; `rough` if a descent will do."""

    def __init__(self, design: Design, penalty: Array, rough: bool = False) -> None:
        self._design, self._penalty = design, penalty
        self._gram = Gram(design)
        self._may_try = rough and design.is_sparse

    def solve(self, curvature: Array, softness: float, right: Array) -> Array:
        """Solve for c = curvature / softness."""
        width = self._design.width
        if width <= SMALL_ORDER:
            return self._by_columns(curvature, softness, right)
        rows = np.flatnonzero(curvature != 0)
        if len(rows) == 0:
            return right / self._penalty
        by_rows = len(rows) ** 3 / 6 + len(rows) ** 2 / 2 * self._row_product_cost()
        if self._may_try and min(len(rows), width) <= LARGEST_ORDER:
            step = 2 * BLAS_ADVANTAGE * len(rows) * self._design.row_entries + CG_CALL_COST
            steps = int(TRIAL_SHARE * min(by_rows, factor_cost(width)) / step)
            if steps >= LEAST_TRIAL_STEPS:
                found = self.iterate(curvature, softness, right, max_steps=steps)
                if found.reached:
                    return found.solution
                self._may_try = False  # Later systems are only harder.
        if len(rows) <= LARGEST_ORDER and (width > LARGEST_ORDER or by_rows < width**3 / 4):
            solution = self._by_rows(rows, curvature[rows] / softness, right)
            if solution is not None:
                return solution
            if len(rows) < width <= LARGEST_ORDER**2 / len(rows):
                return self._by_rotation(rows, curvature[rows] / softness, right)
        if width <= LARGEST_ORDER:
            return self._by_columns(curvature, softness, right)
        return self.iterate(curvature, softness, right).solution

    def _by_columns(self, curvature: Array, softness: float, right: Array) -> Array:
        ridge = softness * self._penalty
        factor = cholesky(self._gram.update(curvature, ridge).copy(order="F"), ridge)
        if factor is None:
            factor = _stable_factor(
                self._design.blocks(np.flatnonzero(curvature), curvature), ridge
            )
        return solve_factored(factor, softness * right)

    def _row_product_cost(self) -> float:
        """The multiplications at BLAS speed in a product of two rows."""
        design = self._design
        return min(design.width, BLAS_ADVANTAGE * design.row_entries)

    def _by_rows(self, rows: Array, curvature: Array, right: Array) -> Array | None:
        """With A = diag(√c) Z P^(−½), the inverse is P^(−½) (I − Aᵀ (I + AAᵀ)⁻¹ A) P^(−½)."""
        design, root, unit = self._design.restrict(rows), np.sqrt(curvature), self._penalty**-0.5
        if not (curvature * design.norms).max() < LARGEST_CANCELLATION:
            return None
        if design.is_sparse and self._row_product_cost() < design.width:
            part = self._design.take_sparse(rows, root)
            part.data *= unit[part.indices]
            matrix = (part @ part.T).toarray().T
        else:
            part = self._design.take(rows, root)
            part[:, design.n_features :] *= unit[design.n_features :]
            matrix = np.zeros((len(rows), len(rows)), order="F")
            core.add_products(part, matrix)
        factor = cholesky(matrix, np.ones(len(rows)))
        if factor is None:
            return None
        shares = solve_factored(factor, root * design.product(right / self._penalty))
        return (right - design.sum_rows(root * shares)) / self._penalty

    def _by_rotation(self, rows: Array, curvature: Array, right: Array) -> Array:
        """With Aᵀ = QR, the system is I + RRᵀ in the span of the rows and I outside it."""
        unit, count = self._penalty**-0.5, len(rows)
        part = self._design.take(rows, np.sqrt(curvature)) * unit
        packed, panels, _ = lapack.dgeqrt(min(count, QR_PANEL), part.T, overwrite_a=True)
        turned = lapack.dgemqrt(packed, panels, (unit * right)[:, None], trans="T")[0]
        factor = _stable_factor([np.triu(packed[:count]).T], np.ones(count))
        turned[:count] = solve_factored(factor, turned[:count])
        return unit * lapack.dgemqrt(packed, panels, turned)[0][:, 0]

    def iterate(
        self,
        curvature: Array,
        softness: float,
        right: Array,
        precision: float = CG_PRECISION,
        max_steps: int = MOST_CG_STEPS,
    ) -> Iterate:
        """Solve by conjugate gradients, to this share of the norm of `right`."""
        rows = np.flatnonzero(curvature != 0)
        native, curvature = self._design.restrict(rows).native, curvature[rows] / softness
        share = TALL_DIAGONAL_SHARE if len(rows) >= TALL * len(right) else DIAGONAL_SHARE
        diagonal = self._penalty + share * native.sum_squares(curvature)
        return solve_inexactly(
            lambda x: native.sum_normal(curvature, x) + self._penalty * x,
            lambda x: x / diagonal,
            right,
            precision,
            max_steps,
        )
