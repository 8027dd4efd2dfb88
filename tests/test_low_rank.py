import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.low_rank import pivoted_cholesky


def data(n_rows, n_features):
    return np.random.default_rng(0).normal(size=(n_rows, n_features))


@pytest.mark.parametrize(
    ("kernel", "X", "rank"),
    [
        (Kernel("linear"), data(900, 7), 7),
        (Kernel("linear"), data(900, 150), 150),
        (Kernel("linear"), data(900, 5) * [1e4, 1e2, 1, 1e-1, 1e3] + 50, 5),
        (Kernel("linear"), sparse.csr_array(data(900, 100) * (data(900, 100) > 1.5)), 100),
        (Kernel("poly", 0.5, 3, 1.0), data(900, 4), 35),
        (Kernel("rbf", 0.5), data(20, 3).repeat(30, axis=0), 20),
        (Kernel(lambda A, B: A @ B.T), data(300, 6), 6),
        (Kernel("precomputed"), data(300, 6) @ data(300, 6).T, 6),
        (Kernel("linear"), np.zeros((10, 2)), 0),
    ],
)
def test_stops_at_the_numerical_rank(kernel, X, rank):
    operator = KernelOperator(kernel, X)
    factor, remainder = pivoted_cholesky(operator, 500, 1e-15)
    K = operator.block()
    assert rank <= factor.shape[1] <= 1.1 * rank + 2
    assert remainder <= 1e-15
    assert_allclose(factor @ factor.T, K, atol=1e-12 * K.max(), rtol=0)


def test_smooth_kernel_is_factored_to_rounding():
    operator = KernelOperator(Kernel("rbf", 0.3), data(1500, 2))
    factor, _ = pivoted_cholesky(operator, 1500, 0.0)
    assert factor.shape[1] < 400
    assert_allclose(factor @ factor.T, operator.block(), atol=1e-11, rtol=0)


def test_remainder_is_the_weighted_trace_left_over_the_chosen_rows():
    operator = KernelOperator(Kernel("rbf", 0.2), data(800, 6))
    rows, weights = np.arange(799, 0, -2), np.linspace(0, 2, 400)
    factor, remainder = pivoted_cholesky(operator, 130, 0.0, rows, weights=weights)
    left = operator.block(rows, rows) - factor @ factor.T
    assert factor.shape == (400, 130)
    assert_allclose(remainder, weights @ left.diagonal() / weights.sum())
    assert np.linalg.eigvalsh(left)[0] > -1e-12
    assert_array_equal(factor, pivoted_cholesky(operator, 130, 0.0, rows, weights=weights).factor)


@pytest.mark.parametrize(
    ("kernel", "X"),
    [
        (Kernel("sigmoid", 0.5, 3, 1.0), data(300, 3)),
        (Kernel("sigmoid", 0.5, 3, -1.0), data(300, 3)),
        (Kernel("precomputed"), 1 - np.eye(5)),
        (Kernel("precomputed"), 2 - np.eye(5)),
    ],
)
def test_indefinite_kernel_is_reported(kernel, X):
    factor, remainder = pivoted_cholesky(KernelOperator(kernel, X), 200, 1e-15)
    assert remainder == np.inf
    assert np.isfinite(factor).all()
