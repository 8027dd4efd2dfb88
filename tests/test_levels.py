"""Data on a grid of bytes gives the kernel values of any other data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from test_operator import reference
from threadpoolctl import threadpool_limits

from svmcore import SVC, certify
from svmcore._native import core
from svmcore.kernels import Kernel, KernelOperator

SCALINGS = {
    "raw": (lambda pixels: pixels * 1.0, 64),
    "over 255": (lambda pixels: pixels / 255, 64),
    "float32": (lambda pixels: np.float32(pixels) / 255, 32),
    "widened float32": (lambda pixels: np.float64(np.float32(pixels) / 255), 32),
    "signed": (lambda pixels: pixels / 127.5 - 1, 64),
    "binary": (lambda pixels: 3.0 * (pixels > 100), 64),
}


@pytest.fixture(autouse=True)
def _bytes_on_any_cpu(monkeypatch):
    monkeypatch.setattr(core, "byte_speed", lambda: 4)


def pixels(n_rows, seed=0, n_features=301):
    return np.random.default_rng(seed).integers(256, size=(n_rows, n_features))


def assert_matches(operator, Z):
    K = reference(operator.kernel, Z, operator.data)
    for dtype, error in [(np.float64, 1e-13), (np.float32, 2e-5)]:
        assert_allclose(operator.against(Z).block(dtype=dtype), K, rtol=error)
        sums = operator.against(Z).apply(np.ones(K.shape[1]), dtype=dtype)
        assert_allclose(sums, K.sum(axis=1), rtol=error)


@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_kernel_values(instruction_set, scaling, name):
    scale, precision = SCALINGS[scaling]
    X = scale(pixels(251))
    operator = KernelOperator(Kernel(name, 1 / (301 * float(np.ptp(X)) ** 2), 2, 1.0), X)
    assert operator.points.byte_precision == (precision if name == "rbf" or X.min() == 0 else 0)
    for n_rows in (1, 70):
        Z = scale(pixels(n_rows, seed=1))
        assert operator.against(Z).points.byte_precision == operator.points.byte_precision
        assert_matches(operator, Z)


@pytest.mark.parametrize("stray", [100.5, 100 + 1e-9, -1.0, 256.0, 1e6])
def test_one_entry_off_the_grid(stray):
    X, Z = pixels(300) * 1.0, pixels(300, seed=1) * 1.0
    Z[-1, -1] = stray  # The sample that suggests the grid misses this row.
    kernel = Kernel("rbf", 1e-12 if stray > 256 else 1e-7)
    for columns, rows in [(X, Z), (Z, X), (X, sparse.csr_array(X))]:
        operator = KernelOperator(kernel, columns)
        assert_matches(operator, rows)
        assert_matches(operator, columns)


def test_leaving_the_grid_early_ends_on_any_number_of_threads():
    X = pixels(5000) * 1.0
    X[1, 0] = 0.5
    for threads in (1, 2, 4):
        with threadpool_limits(threads, "svmcore"):
            assert KernelOperator(Kernel("rbf"), X).points.byte_precision == 0


@pytest.mark.parametrize("n_features", [16_384, 16_385])
@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_largest_sums_do_not_overflow(instruction_set, name, n_features):
    X = pixels(5, n_features=n_features) * 1.0
    X[0], X[1] = 0, 255
    operator = KernelOperator(Kernel(name, 1e-9, 1, 1.0), X)
    assert bool(operator.points.byte_precision) == (n_features == 16_384)
    assert_allclose(operator.block(), reference(operator.kernel, X, X), rtol=1e-13)


@pytest.mark.parametrize("scaling", ["over 255", "float32"])
def test_fit_is_optimal(scaling):
    X = SCALINGS[scaling][0](pixels(900, n_features=80))
    y = X[:, :5].sum(axis=1) + np.random.default_rng(0).normal(size=900) / 3 > 2.5
    model = SVC(C=10, tol=1e-7).fit(X, y)
    assert certify(model, X, y).kkt_gap <= 1e-7


@pytest.mark.parametrize("C", [1.0, 1e3])
def test_float32_predictions_are_accurate_on_and_off_the_grid(C):
    X = SCALINGS["float32"][0](pixels(600))
    model = SVC(C=C, gamma=1e-3).fit(X, np.arange(600) % 2)
    for Z in (X, X * np.float32(0.999)):
        K = reference(Kernel("rbf", 1e-3), Z, model.support_vectors_)
        expected = K @ model.dual_coef_[0] + model.intercept_
        assert_allclose(model.decision_function(Z), expected, rtol=0, atol=model.tol / 5)


def ones_and_zeros(n_rows, n_features, seed=0):
    """Rows with 0 to 127 ones, of which two have the most and share none."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_features)).argsort(axis=1) < rng.integers(60, size=(n_rows, 1))
    X[-3:] = False
    X[-1, :127] = X[-2, -127:] = True
    return X


@pytest.mark.parametrize("n_features", [254, 1025, 4096])
@pytest.mark.parametrize(
    "layout",
    [lambda X: 1.0 * X, lambda X: np.float32(2 * X - 1), lambda X: sparse.csr_array(0.1 * X)],
    ids=["dense", "signs", "sparse"],
)
def test_binary_kernel_values(monkeypatch, instruction_set, layout, n_features):
    monkeypatch.setattr(core, "byte_speed", lambda: 1)
    X = layout(ones_and_zeros(301, n_features))
    operator = KernelOperator(Kernel("rbf", 0.05 / float(X.max() - X.min()) ** 2), X)
    assert operator.points.byte_precision == 64
    for Z in (X[-1:], X[-37:], layout(ones_and_zeros(70, n_features, seed=1))):
        assert operator.against(Z).points.byte_precision == 64
        assert_matches(operator, Z)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("stray", [0.5, 2.0, -1.0, 1 + 1e-12, 1.0])
def test_one_entry_that_is_not_binary_or_one_too_many(monkeypatch, layout, stray):
    monkeypatch.setattr(core, "byte_speed", lambda: 1)
    X, Z = 1.0 * ones_and_zeros(400, 300), 1.0 * ones_and_zeros(400, 300, seed=1)
    Z[-1, 127 if stray == 1 else 0] = stray
    for columns, rows in [(X, Z), (Z, X)]:
        operator = KernelOperator(Kernel("rbf", 0.05), layout(columns))
        assert bool(operator.points.byte_precision) == (columns is X)
        assert_matches(operator, layout(rows))


@pytest.mark.parametrize("gamma", [1e-4, 0.1, 1e3])
def test_fit_on_binary_rows_is_optimal(instruction_set, gamma):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[rng.integers(k, size=4500)] for k in (2, 3, 3, 5, 7, 20)])
    y = X @ rng.normal(size=40) + rng.normal(size=4500) > 0
    model = SVC(C=3, gamma=gamma, tol=1e-6).fit(X, y)
    assert certify(model, X, y).kkt_gap <= 1e-6
