"""Many sparse queries, for models whose own rows are few or dense."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import svmcore

WIDTH = 1500
QUERIES = sparse.random(12_000, WIDTH, 0.002, "csr", random_state=np.random.default_rng(0))


def fitted(model, method="predict"):
    return lambda X: getattr(model.fit(X, np.arange(X.shape[0]) % 3), method)


CALLS = {
    "SVR": fitted(svmcore.SVR()),
    "ridge": fitted(svmcore.KernelRidge(kernel="rbf")),
    "Laplacian": fitted(svmcore.KernelRidge(kernel="laplacian")),
    "PCA": fitted(svmcore.KernelPCA(2, kernel="poly"), "transform"),
    "nearest": fitted(svmcore.KernelNeighborsRegressor(3)),
    "all rows": fitted(svmcore.KernelNeighborsRegressor(bandwidth=3.0)),
    "matrix": lambda X: lambda Z: svmcore.kernel_matrix(X, Z, gamma=0.01).T,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("density", [0.01, 1.0])
def test_queries_are_never_all_dense_at_once(name, density):
    call = CALLS[name](sparse.random(9, WIDTH, density, "csr", random_state=1))
    tracemalloc.start()
    try:
        values, peak = call(QUERIES), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * np.prod(QUERIES.shape) / 3
    assert_allclose(values[::100], call(QUERIES[::100].toarray()), atol=1e-10)


def test_a_matrix_from_batches_is_row_major():
    assert svmcore.kernel_matrix(np.ones((3, WIDTH)) + np.eye(3, WIDTH), QUERIES).flags.c_contiguous
