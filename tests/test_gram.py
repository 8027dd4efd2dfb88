import os
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from svmcore._threads import combinations, in_parts, row_major, sleeping_threads
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.gram import Gram


@pytest.mark.parametrize("n_columns", [1, 3, 40])
@pytest.mark.parametrize(
    ("name", "n_features", "form"),
    [
        ("rbf", 5, np.asarray),
        ("poly", 5, np.asarray),
        ("rbf", 200, sparse.csr_array),
        ("rbf", 70, np.asarray),
        ("rbf", 400, np.asarray),
        ("linear", 5, np.asarray),
    ],
)
def test_products(instruction_set, name, n_features, form, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1002, n_features))
    X = form(X if form is np.asarray else X * (X > 2))
    operator, rows = KernelOperator(Kernel(name, 1 / n_features, 2, 1.0), X), np.arange(1001, 0, -1)
    matrix, K = Gram(operator, rows), operator.block(rows, rows)
    V = rng.normal(size=(1001, n_columns))
    V /= np.linalg.norm(V, axis=0)
    assert_allclose(matrix.dense(), K, atol=1e-13)
    assert_allclose(matrix.product(V), K @ V, atol=1e-12)
    for _ in range(2):  # The second product finds the kept tiles.
        error = np.linalg.norm(matrix.product(1e60 * V, rough=True) / 1e60 - K @ V, axis=0)
        assert error.max() <= matrix.rough_error + 1e-11


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_a_narrow_kernel_is_held_sparse_to_rounding_error(instruction_set, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 60)) * (rng.random((700, 60)) < 0.15)
    X = np.float32(X[rng.integers(700, size=2100)] * rng.uniform(1, 1.3, (2100, 1))).astype(float)
    rows = rng.permutation(2100)[:2050]
    K = np.exp(-12 * cdist(X[rows], X[rows], "sqeuclidean"))
    operator, V = KernelOperator(Kernel("rbf", 12.0), form(X)), rng.normal(size=(2050, 2))
    held = operator.sparse_block(rows, 1e9)
    assert held.nnz < 0.05 * K.size
    assert_allclose(held.toarray(), K, rtol=1e-13, atol=2.0**-52)
    assert_allclose(Gram(operator, rows).product(V, rough=True), K @ V, rtol=0, atol=1e-14)
    assert operator.sparse_block(rows, 11 * held.nnz) is None
    assert operator.with_kernel(Kernel("rbf", 0.1)).sparse_block(rows, 1e9) is None


@pytest.mark.parametrize("levels", [2, 256])
def test_a_narrow_kernel_on_a_grid_of_bytes(levels):
    X = np.random.default_rng(0).integers(levels, size=(600, 64)) / (levels - 1)
    X[1::2, 1:] = X[::2, 1:]
    held = KernelOperator(Kernel("rbf", 10.0), X).sparse_block(None, 1e9)
    assert_allclose(held.toarray(), np.exp(-10 * cdist(X, X, "sqeuclidean")), atol=1e-15)


def test_rows_whose_lengths_overflow_get_no_sparse_kernel():
    X = np.random.default_rng(0).normal(size=(600, 4))
    X[:3] *= 1e160
    assert KernelOperator(Kernel("rbf", 100.0), X).sparse_block(None, 1e9) is None


def test_products_leave_the_threads_their_subnormal_numbers():
    tiny = np.full((300, 4000), 1e-160)
    with threadpool_limits(2):
        assert_allclose(combinations(np.ones((300, 300)), tiny), 300 * tiny)
        assert all(in_parts(lambda _: tiny[0, 0] * tiny[0, 0] > 0, 2, 1e12))


@pytest.mark.parametrize("shape", [(3, 50_000), (50_000, 3), (1501, 1003)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_column_major_data_is_copied_by_rows(shape, dtype):
    X = np.random.default_rng(0).random(shape, dtype)
    with threadpool_limits(3):
        copied = row_major(np.asfortranarray(X))
    assert copied.flags.c_contiguous
    assert_array_equal(copied, X, strict=True)
    assert row_major(X) is X


def test_half_product_does_not_depend_on_the_threads():
    X = np.random.default_rng(0).normal(size=(5000, 4))
    matrix = Gram(KernelOperator(Kernel("rbf"), X))
    with threadpool_limits(1):
        alone = matrix.product(X[:, :1], rough=True)
    with threadpool_limits(3):
        assert_array_equal(matrix.product(X[:, :1], rough=True), alone)


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_overlapping_users_leave_blas_as_it_was():
    entered, leave = threading.Event(), threading.Event()

    def other():
        with sleeping_threads():
            entered.set()
            leave.wait()

    with threadpool_limits(2):
        before, thread = blas_threads(), threading.Thread(target=other)
        with sleeping_threads():
            thread.start()
            entered.wait()
            during = blas_threads()
        leave.set()
        thread.join()
        assert (during, blas_threads()) == ([1] * len(before), before)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parts_cover_the_range_also_after_fork():
    def covered():
        parts = in_parts(lambda part: list(range(10))[part], 10, 1e12)
        return parts == [[0, 1, 2], [3, 4, 5], [6, 7, 8, 9]]

    with threadpool_limits(3):
        assert covered()
        if not (child := os.fork()):
            os._exit(not covered())
        assert os.waitpid(child, 0)[1] == 0
