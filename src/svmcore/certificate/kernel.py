"""The certificate of a kernel SVM, from its fitted attributes and the definitions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing, check_array, column_or_1d
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import _num_samples

from svmcore._typing import Array, Input, Matrix
from svmcore.certificate.result import Certificate, stack

_BLOCK_ROWS = 1024  # A block of kernel values is at most this squared.
_ROUNDING = 1e-10  # The relative error allowed in a bound or a sum.
_NARROW = 256  # Sparse blocks of up to this many features are made dense, and so can be centred.
_FAR = 100.0  # Beyond gamma·|x|² of this, expanding |x − z|² would lose digits.


def _dense(M: Any) -> Array:
    return np.asarray(M.toarray() if sparse.issparse(M) else M, dtype=np.float64)


def _squared_norms(M: Any) -> Array:
    return np.asarray((M.multiply(M) if sparse.issparse(M) else M * M).sum(axis=1)).ravel()


def _rbf(A: Any, B: Any, gamma: float) -> tuple[Array, float]:
    """Return the kernel's values, and the size of the terms whose rounding shows in them."""
    if not sparse.issparse(A) or A.shape[1] <= _NARROW:
        A, B = (M.toarray() if sparse.issparse(M) else M for M in (A, B))
        centre = B.mean(axis=0)
        if gamma * np.square(B - centre).sum(axis=1).max() > _FAR:
            return np.exp(-gamma * cdist(A, B, "sqeuclidean").astype(A.dtype)), 1.0
        A, B = A - centre, B - centre
    a, b = (gamma * _squared_norms(M) for M in (A, B))
    exponents = 2 * gamma * safe_sparse_dot(A, B.T, dense_output=True) - a[:, None] - b
    return np.exp(np.minimum(exponents, 0)), 1 + float(b.max())


def _kernel_block(
    model: Any, X: Input, rows: Array, columns: Array, dtype: Any
) -> tuple[Array, float]:
    """Return a block of K, and the size of the terms whose rounding shows in it."""
    if model.kernel == "precomputed":
        K = _dense(X[np.ix_(rows, columns)])
    elif callable(model.kernel):
        K = _dense(model.kernel(_safe_indexing(X, rows), _safe_indexing(X, columns)))
    elif model.kernel == "rbf":
        return _rbf(X[rows].astype(dtype), X[columns].astype(dtype), model._gamma)
    else:
        A, B = X[rows].astype(dtype), X[columns].astype(dtype)
        inner = model._gamma * safe_sparse_dot(A, B.T, dense_output=True) + model.coef0
        K = np.tanh(inner) if model.kernel == "sigmoid" else inner**model.degree
    return K, float(max(K.max(), -K.min()))


def _product(
    model: Any, X: Input, parts: list[Array], support: Array, coefficients: Array, dtype: Any
) -> tuple[Array, float]:
    """Return Kβ over the parts' rows, and the size of the terms whose rounding shows in it."""
    sums, size = [np.zeros(len(part), dtype) for part in parts], 0.0
    for start in range(0, len(support), _BLOCK_ROWS):
        some = slice(start, start + _BLOCK_ROWS)
        for part, total in zip(parts, sums, strict=True):
            K, largest = _kernel_block(model, X, part, support[some], dtype)
            total += K @ coefficients[some].astype(dtype)
            size = max(size, largest)
    return np.concatenate(sums).astype(np.float64), size * np.abs(coefficients).sum()


def _expansion(model: Any, X: Input, rows: Array, beta: Array) -> tuple[Array, Array | None, float]:
    """Return Kβ over the rows, less its value at an origin if there is one; that origin; βᵀKβ."""
    support, coefficients = rows[beta != 0], beta[beta != 0]
    parts = np.array_split(rows, -(-len(rows) // _BLOCK_ROWS))
    if model.kernel == "linear":
        # Where Σβ = 0, any origin gives the same w; one among the data keeps the digits.
        shifted = not sparse.issparse(X) and (is_classifier(model) or is_regressor(model))
        origin = np.median(X[rows[:: len(parts)]].astype(np.float64), axis=0) if shifted else None

        def block(at: Array, dtype: Any = np.float64) -> Any:
            return X[at].astype(dtype) - origin if shifted else X[at].astype(dtype)

        # A large feature's terms cancel to a small weight, so they are summed with more digits.
        precise = np.zeros(X.shape[1], dtype=np.longdouble)
        for start in range(0, len(support), _BLOCK_ROWS):
            some = slice(start, start + _BLOCK_ROWS)
            precise += block(support[some], np.longdouble).T @ coefficients[some]
        w = precise.astype(np.float64)
        outputs = np.concatenate([block(part) @ w for part in parts])
        return outputs, origin, float(w @ w)
    outputs, size = _product(model, X, parts, support, coefficients, np.float64)
    # The real errors are some 20 times smaller than this estimate.
    if np.finfo(np.float64).eps * size > model.tol / 2:
        outputs, _ = _product(model, X, parts, support, coefficients, np.longdouble)
    return outputs, None, float(beta @ outputs)


class _Offset(NamedTuple):
    """A problem's intercept, with its row of `coef_` if the kernel is linear."""

    intercept: float
    coef: Matrix | None

    def at(self, origin: Array | None) -> float:
        """Return the constant that goes with outputs measured from the origin.

        The intercept cancels origin·coef_, with the very rounding errors that `coef_` has.
        """
        return self.intercept + (0.0 if origin is None else float(_dense(self.coef)[0] @ origin))


def _offsets(model: Any, flip: float = 1.0) -> Iterator[_Offset]:
    coef = flip * model.coef_ if model.kernel == "linear" else None
    for k, intercept in enumerate(model.intercept_):
        yield _Offset(flip * intercept, None if coef is None else coef[k : k + 1])


def _gap(
    residual: Array,
    beta: Array,
    low: Any,
    high: Any,
    total: float = 0.0,
    epsilon: float = 0.0,
    cancelled: float = 0.0,
) -> float:
    """Return the KKT gap of one group of variables that must sum to `total`.

    `cancelled` is the size of any terms that met in β, and left their rounding errors there.
    """
    above, below = beta > high * (1 + _ROUNDING), beta < low * (1 + _ROUNDING)
    slack = 1e-8 * np.abs(beta).sum() + 1e-14 * cancelled
    if above.any() or below.any() or not abs(beta.sum() - total) <= slack:
        return np.inf
    rise = (residual - np.where(beta >= 0, epsilon, -epsilon))[beta < high * (1 - _ROUNDING)]
    fall = (residual - np.where(beta > 0, epsilon, -epsilon))[beta > low * (1 - _ROUNDING)]
    return max(0.0, float(rise.max(initial=-np.inf) - fall.min(initial=np.inf)))


def _certificate(quadratic: float, loss: float, linear: float, gap: float) -> Certificate:
    primal, dual = quadratic / 2 + loss, linear - quadratic / 2
    width = 2 / np.sqrt(quadratic) if quadratic > 0 else np.inf
    return Certificate(primal, dual, primal - dual, gap, width)


def _prices(bound: Array, beta: Array) -> Array:
    """Return the price of each row's loss. A hard margin is optimal for any above its largest β."""
    return np.where(np.isinf(bound), np.abs(beta).max(initial=0.0), bound)


def _classification(
    model: Any, X: Input, rows: Array, sign: Array, beta: Array, weights: Array, offset: _Offset
) -> Certificate:
    outputs, origin, quadratic = _expansion(model, X, rows, beta)
    total = np.abs(beta).sum()
    # A solution of NuSVC is that of SVC for the C at which its coefficients have this sum.
    with_nu = "nu" in model.get_params()
    bound = weights * (total / (model.nu * weights.sum()) if with_nu else model.C)
    low, high = np.where(sign < 0, -bound, 0.0), np.where(sign > 0, bound, 0.0)
    groups = [(sign > 0, total / 2), (sign < 0, -total / 2)] if with_nu else [(sign != 0, 0.0)]
    gap = max(_gap((sign - outputs)[g], beta[g], low[g], high[g], each) for g, each in groups)
    hinge = np.maximum(0.0, 1 - sign * (outputs + offset.at(origin)))
    return _certificate(quadratic, float(_prices(bound, beta) @ hinge), total, gap)


def _regression(
    model: Any, X: Input, rows: Array, y: Array, beta: Array, weights: Array
) -> Certificate:
    outputs, origin, quadratic = _expansion(model, X, rows, beta)
    residual, bound = y - y[0] - outputs, model.C * weights
    errors = np.abs(residual - (next(_offsets(model)).at(origin) - y[0]))
    linear = (y - y[0]) @ beta
    if "nu" not in model.get_params():
        loss = _prices(bound, beta) @ np.maximum(0.0, errors - model.epsilon)
        gap = _gap(residual, beta, -bound, bound, epsilon=model.epsilon)
        return _certificate(quadratic, loss, linear - model.epsilon * np.abs(beta).sum(), gap)
    # The best tube leaves a share nu of the weight outside.
    budget, order = model.nu * bound.sum(), np.argsort(-errors)
    epsilon = errors[order][min(np.searchsorted(np.cumsum(bound[order]), budget), len(y) - 1)]
    loss = budget * epsilon + bound @ np.maximum(0.0, errors - epsilon)
    if np.abs(beta).sum() < budget * (1 - 1e-8):  # Unspent budget means that the tube has closed.
        gap = _gap(residual, beta, -bound, bound, cancelled=budget)
    else:
        above = _gap(residual, np.maximum(beta, 0.0), 0.0, bound, budget / 2)
        gap = max(above, _gap(residual, np.minimum(beta, 0.0), -bound, 0.0, -budget / 2))
    return _certificate(quadratic, loss, linear, gap)


def _one_class(model: Any, X: Input, rows: Array, beta: Array, weights: Array) -> Certificate:
    outputs, _, quadratic = _expansion(model, X, rows, beta)
    total, offset = model.nu * weights.sum(), -model.intercept_[0]
    loss = weights @ np.maximum(0.0, offset - outputs) - total * offset
    return _certificate(quadratic, loss, 0.0, _gap(-outputs, beta, 0.0, weights, total))


def _holds_support_vectors(model: Any, X: Input) -> bool:
    """Whether the vectors that the model predicts with are the rows that the proof is about."""
    if callable(model.kernel) or model.kernel == "precomputed":
        return True
    rows, vectors = X[model.support_], model.support_vectors_
    if rows.shape != vectors.shape:
        return False
    if sparse.issparse(rows) or sparse.issparse(vectors):
        return not (sparse.csr_array(rows) != sparse.csr_array(vectors)).nnz
    return np.array_equal(rows, vectors)


def certify_kernel(model: Any, X: Input, y: Input, sample_weight: Input) -> Certificate:
    if not callable(model.kernel):
        X = check_array(X, accept_sparse="csr", dtype=(np.float64, np.float32))
        if sparse.issparse(X):
            X = X.copy()
            X.sum_duplicates()
    n_rows, supervised = _num_samples(X), is_classifier(model) or is_regressor(model)
    weights = np.ones(n_rows) * (1.0 if sample_weight is None else np.asarray(sample_weight, float))
    y = column_or_1d(y) if supervised else weights
    if not n_rows == len(y) == model.shape_fit_[0]:
        raise ValueError(
            f"The model was fitted to {model.shape_fit_[0]} rows, but got {n_rows} rows and "
            f"{len(y)} targets. certify needs the training data."
        )
    if not _holds_support_vectors(model, X):
        raise ValueError(
            "The model's support vectors are not the rows support_ of X. certify needs the "
            "training data, in the same order and after the same preprocessing."
        )
    coefficients = _dense(model.dual_coef_)
    if not is_classifier(model):
        beta = np.zeros(n_rows)
        beta[model.support_] = coefficients[0]
        rows = np.flatnonzero((weights > 0) | (beta != 0))
        if supervised:
            targets = y[rows].astype(np.float64)
            return stack([_regression(model, X, rows, targets, beta[rows], weights[rows])])
        return stack([_one_class(model, X, rows, beta[rows], weights[rows])])

    members = [np.flatnonzero((y == label) & (weights > 0)) for label in model.classes_]
    ends, flip = np.cumsum(model.n_support_), -1.0 if len(members) == 2 else 1.0
    parts = []
    pairs = combinations(range(len(members)), 2)
    for (i, j), offset in zip(pairs, _offsets(model, flip), strict=True):
        beta = np.zeros(n_rows)
        for own, row in ((i, j - 1), (j, i)):
            mine = slice(ends[own] - model.n_support_[own], ends[own])
            beta[model.support_[mine]] = flip * coefficients[row, mine]
        rows, sizes = np.concatenate([members[i], members[j]]), [len(members[i]), len(members[j])]
        if not all(sizes) or np.count_nonzero(beta[rows]) < np.count_nonzero(beta):
            raise ValueError(
                "The model's classes and support vectors do not match these labels and weights. "
                "certify needs the y and sample_weight that fit was given."
            )
        sign = np.repeat([1.0, -1.0], sizes)
        scaled = weights[rows] * np.repeat(model.class_weight_[[i, j]], sizes)
        parts.append(_classification(model, X, rows, sign, beta[rows], scaled, offset))
    return stack(parts)
