"""Decision values: a kernel against the support vectors, times coefficients, plus intercepts."""

from __future__ import annotations

import copy
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import _num_samples

from svmcore._threads import sparse_product
from svmcore._typing import Array, Input, Matrix
from svmcore.kernels import Kernel, KernelOperator
from svmcore.kernels.operator import prepare_weights
from svmcore.kernels.pairwise import dense
from svmcore.kernels.sources import BATCH_VALUES, Source, call_kernel, densify_small, in_batches
from svmcore.solvers.design import LARGEST_MAGNIFICATION, Design

_MEDIAN_ROWS = 31  # Enough to outvote outliers.
_COEFFICIENT_COST = 12  # Of a stored coefficient, against an entry of dense weights.
_FLOAT32_PROBES = 64  # Support vectors on which float32 is tried against float64.
# The rms error allowed, so that five times as much is a tenth of tol. The largest error of so few
# probes would vary twice as much from fit to fit.
_FLOAT32_SHARE_OF_TOL = 0.02
_LEAST_FLOAT32_VECTORS = 256  # With fewer, float32 saves nothing that a user would notice.


def _compensated_weights(vectors: Matrix, coefficients: Matrix, origin: Array | float) -> Matrix:
    design, by_output = Design(vectors), sparse.csr_array(coefficients).T.tocsr()
    rows = []
    for start, end in pairwise(by_output.indptr):
        chosen, beta = by_output.indices[start:end], by_output.data[start:end]
        sums = design.select(chosen, 1).weights_of(beta)  # The last one is Σβ.
        row = sums[None, :-1] - sums[-1] * origin
        rows.append(sparse.csr_array(row) if design.is_sparse else row)
    return sparse.vstack(rows, format="csr") if design.is_sparse else np.vstack(rows)


def _centred(vectors: Matrix, sums_to_zero: bool) -> tuple[Matrix, Array | float]:
    """Return the vectors less an origin that changes only the rounding, and that origin."""
    if sums_to_zero and not sparse.issparse(vectors) and len(vectors):
        sample = np.sort(vectors[:: -(-len(vectors) // _MEDIAN_ROWS)], axis=0)
        lengths, middle = row_norms(sample), len(sample) // 2
        if 2 * lengths[middle] > np.median(lengths):  # Otherwise zero is amid the data.
            return vectors - sample[middle], sample[middle]
    return vectors, 0.0


def _cancels(vectors: Matrix, coefficients: Matrix) -> bool:
    """Whether a large feature's terms may cancel to a small weight, whose error it magnifies."""
    sizes = abs(coefficients).T @ row_norms(vectors, squared=True)
    return bool(sizes.max() > LARGEST_MAGNIFICATION)


def linear_weights(vectors: Matrix, coefficients: Matrix, sums_to_zero: bool) -> Matrix:
    """Return Σ β·x for each column of coefficients; sparse if the vectors are many and sparse."""
    vectors = densify_small(vectors)
    centred, origin = _centred(vectors, sums_to_zero)
    if _cancels(centred, coefficients):
        return _compensated_weights(vectors, coefficients, origin)
    if sparse.issparse(vectors):
        return sparse.csr_array(coefficients).T.tocsr() @ vectors
    return coefficients.T @ centred


def linear_form(
    vectors: Matrix, coefficients: Matrix, sums_to_zero: bool
) -> tuple[Matrix, Matrix | None]:
    """Return the vectors and weights for an `Expansion`.

    Hundreds of small classes have far more pairs than vectors, and then do without weights.
    """
    (n_vectors, n_outputs), width = coefficients.shape, vectors.shape[1]
    spared = (n_outputs - n_vectors) * width
    if isinstance(vectors, np.ndarray) and spared > _COEFFICIENT_COST * coefficients.size > 0:
        centred = _centred(vectors, sums_to_zero)[0]
        if not _cancels(centred, coefficients):
            return centred, None
    return vectors, linear_weights(vectors, coefficients, sums_to_zero)


class Expansion:
    """f(x) = Σⱼ K(x, vⱼ)·coefficients[j] + intercept, ready for many queries from many threads.

    For a precomputed kernel `vectors` holds column numbers. For a linear one, see `linear_form`.
    """

    def __init__(
        self,
        kernel: Kernel,
        vectors: Input,
        coefficients: Matrix,
        intercept: Array,
        tol: float,
        weights: Matrix | None = None,
    ) -> None:
        self._kernel, self._vectors, self._coefficients = kernel, vectors, coefficients
        self._intercept, self._tol = intercept, tol
        self._weights = None if weights is None else weights.T
        self._accurate: dict[Source, bool] = {}
        n_vectors, n_outputs = coefficients.shape
        self._values_per_row = n_outputs + (n_vectors if callable(kernel.name) else 0)
        self._has_operator = weights is None and not callable(kernel.name) and n_vectors > 0
        if self._has_operator:
            if kernel.name == "precomputed":  # Only the queries' rows of the table are ever read.
                vectors = np.broadcast_to(0.0, (np.max(vectors) + 1,) * 2)
            self._operator = KernelOperator(kernel, vectors)
            self._prepared = prepare_weights(coefficients)
        elif weights is not None and n_outputs * weights.shape[1] <= BATCH_VALUES:
            self._weights = np.ascontiguousarray(dense(self._weights))
        elif sparse.issparse(weights):
            self._weights = sparse.csr_array(self._weights)

    def _float32_is_accurate(self, crossed: KernelOperator) -> bool:
        """Try float32 on some support vectors, in the layout that these queries have met."""
        n_vectors, source = self._coefficients.shape[0], crossed.source
        # Centred vectors say nothing of the errors at queries that lie far from zero.
        if n_vectors < _LEAST_FLOAT32_VECTORS or self._kernel.name == "linear":
            return False
        if source not in self._accurate:
            square = copy.copy(crossed)
            square.points = source.points
            probes = np.linspace(0, n_vectors - 1, _FLOAT32_PROBES).astype(int)
            exact = square.apply(self._prepared, probes)
            rounded = square.apply(self._prepared, probes, dtype=np.float32)
            allowed = _FLOAT32_SHARE_OF_TOL * self._tol * min(1.0, np.ptp(exact))
            error = row_norms((rounded - exact).T).max() / np.sqrt(_FLOAT32_PROBES)
            self._accurate[source] = bool(error <= allowed)
        return self._accurate[source]

    def _sums(self, X: Input) -> Array:
        name, coefficients = self._kernel.name, self._coefficients
        if coefficients.shape[0] == 0:
            return np.zeros((_num_samples(X), coefficients.shape[1]))
        if isinstance(self._weights, np.ndarray) and sparse.issparse(X):
            return sparse_product(X, self._weights)
        if self._weights is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                return dense(X @ self._weights)
        if callable(name):
            return call_kernel(name, X, self._vectors) @ coefficients
        if name == "precomputed":
            return self._operator.against(X).apply(self._prepared, columns=self._vectors)
        crossed = self._operator.against(X)
        if getattr(X, "dtype", None) == np.float32 and self._float32_is_accurate(crossed):
            sums = crossed.apply(self._prepared, dtype=np.float32)
            if np.isfinite(sums).all():
                return sums
        return crossed.apply(self._prepared)

    def _values(self, X: Input) -> Array:
        values = np.ascontiguousarray(self._sums(X))
        values += self._intercept
        if not np.isfinite(values).all():
            raise ValueError(
                "The decision values overflow float64. Scale X as the training data was scaled."
            )
        return values

    def evaluate(self, X: Input, finish: Callable[[Array], Array]) -> Array:
        """Return ``finish(values)``, working through X in batches of rows."""
        width = self._values_per_row + (self._operator.fill_of(X) if self._has_operator else 0)
        return in_batches(lambda batch: finish(self._values(batch)), X, width)
