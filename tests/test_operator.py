"""Each build of the kernel operator against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from svmcore.kernels import Kernel, KernelOperator, resolve_gamma

KERNELS = [
    Kernel("linear"),
    Kernel("poly", 0.1, 3, 1.0),
    Kernel("poly", 0.1, 0, 1.0),
    Kernel("poly", 0.05, 6, -0.5),
    Kernel("rbf", 0.1),
    Kernel("sigmoid", 0.1, coef0=-0.3),
]


def reference(kernel, A, B):
    A, B = (M.toarray() if sparse.issparse(M) else np.asarray(M, float) for M in (A, B))
    if kernel.name == "rbf":
        return np.exp(-kernel.gamma * cdist(A, B, "sqeuclidean"))
    if kernel.name == "linear":
        return A @ B.T
    inner = kernel.gamma * A @ B.T + kernel.coef0
    return np.tanh(inner) if kernel.name == "sigmoid" else inner**kernel.degree


def make_rows(layout, n_rows, seed):
    rng = np.random.default_rng(seed)
    if layout == "dense":
        return rng.normal(size=(n_rows, 7))
    if layout == "float32":
        return np.asfortranarray(rng.normal(size=(n_rows, 37)), dtype=np.float32)
    if layout == "one-hot":
        return (rng.random((n_rows, 400)) < 0.02) * np.linspace(0.75, 1.25, 400) - 0.125
    width = {"sparse": 900, "very wide": 3000}[layout]
    X = sparse.random(n_rows, width, density=9 / width, random_state=rng, format="lil")
    X[:, 3] = 1 + rng.random((n_rows, 1))
    X[n_rows // 2] = 0
    return X.tocsr()


@pytest.mark.parametrize("layout", ["dense", "float32", "one-hot", "sparse", "very wide"])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 2e-5)])
def test_block_and_apply_match_numpy(instruction_set, layout, dtype, error):
    X = make_rows(layout, 203, 0)
    rng = np.random.default_rng(1)
    V = rng.normal(size=(203, 9)) * (rng.random((203, 9)) < 0.4)
    queries = [make_rows(layout, n_rows, 2) for n_rows in (1, 21, 150)]
    for kernel in KERNELS:
        operator = KernelOperator(kernel, X)
        assert operator.source.compressed == (layout not in ("dense", "float32")) or (
            kernel.name != "rbf" and layout == "one-hot"
        )
        for Z in queries:
            K, crossed = reference(kernel, Z, X), operator.against(Z)
            atol = error * np.abs(K).max()
            assert_allclose(crossed.block(dtype=dtype), K, rtol=0, atol=atol)
            for weights in (V, sparse.csr_array(V), V[:, 0]):
                product = crossed.apply(weights, dtype=dtype)
                assert_allclose(product, K @ weights, rtol=0, atol=20 * atol)


@pytest.mark.parametrize("layout", ["dense", "float32", "one-hot", "sparse", "very wide"])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-12), (np.float32, 2e-4)])
def test_symmetric_apply_matches_numpy(instruction_set, layout, dtype, error):
    """One to four blocks of rows, whole and ragged, with rows in any order and repeated."""
    X, rng = make_rows(layout, 210, 0), np.random.default_rng(1)
    for kernel in (KERNELS[1], KERNELS[4]):
        K, operator = reference(kernel, X, X), KernelOperator(kernel, X)
        for count, n_outputs in [(1, 2), (192, 1), (193, 9), (401, 1), (700, 4)]:
            rows, V = rng.integers(210, size=count), rng.normal(size=(count, n_outputs))
            found = operator.symmetric_apply(V, rows, dtype)
            assert_allclose(found, K[np.ix_(rows, rows)] @ V, rtol=0, atol=error * np.abs(K).max())


def test_symmetric_apply_with_large_blocks_is_identical_for_any_number_of_threads():
    X = make_rows("dense", 9500, 0)
    operator, V = KernelOperator(Kernel("rbf", 0.1), X), X[:, :2]
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads, "svmcore"):
            results.append(operator.symmetric_apply(V))
    assert_array_equal(*results)
    expected = reference(operator.kernel, X[::37], X) @ V
    assert_allclose(results[0][::37], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("n_rows", "n_features"), [(1, 64), (1, 1100), (70, 2100)])
def test_long_rows(instruction_set, n_rows, n_features):
    rng = np.random.default_rng(0)
    X, z = rng.normal(size=(70, n_features)), rng.normal(size=(n_rows, n_features))
    X[60] *= 1e3  # So far from the centre that its tile takes differences.
    for kernel in (Kernel("rbf", 1 / n_features), Kernel("linear")):
        K, crossed = reference(kernel, z, X), KernelOperator(kernel, X).against(z)
        atol = np.abs(K).max(axis=0)
        assert (np.abs(crossed.block() - K) <= 1e-12 * atol).all()
        assert (np.abs(crossed.block(dtype=np.float32) - K) <= 1e-3 * atol).all()
        assert_allclose(crossed.apply(np.ones(70)), K.sum(axis=1), rtol=1e-10)


@pytest.mark.parametrize("kind", ["rbf", "precomputed", "function"])
def test_chosen_rows_and_columns(kind):
    X, rbf = make_rows("dense", 300, 0), Kernel("rbf", 0.1)
    K = reference(rbf, X, X)
    operator = {
        "rbf": KernelOperator(rbf, X),
        "precomputed": KernelOperator(Kernel("precomputed"), K),
        "function": KernelOperator(Kernel(lambda A, B: reference(rbf, A, B)), X),
    }[kind]
    rows, columns = np.random.default_rng(0).integers(300, size=(2, 101))
    assert_allclose(operator.block(rows, columns), K[np.ix_(rows, columns)], atol=1e-14)
    assert_allclose(operator.apply(X[columns], rows, columns), K[rows][:, columns] @ X[columns])
    assert_array_equal(operator.apply(np.ones(0), rows, columns[:0]), 0)
    with pytest.raises(ValueError, match="outside"):
        operator.block(np.array([300]))


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-15), (np.float32, 4e-7)])
def test_elementary_functions_keep_their_relative_accuracy(instruction_set, dtype, error):
    x = np.geomspace(1e-12, 30, 2000).astype(dtype)[:, None]
    x, one = np.r_[x, -x], np.ones((1, 1))
    values = KernelOperator(Kernel("sigmoid"), one).against(x).block(dtype=dtype)
    assert_allclose(values, np.tanh(x.astype(float)), rtol=20 * error)
    x = np.linspace(0, 1, 2000, dtype=dtype)[:, None]
    values = KernelOperator(Kernel("rbf"), 0 * one).against(x).block(dtype=dtype)
    assert_allclose(values, np.exp(-(x.astype(float) ** 2)), rtol=error)
    assert KernelOperator(Kernel("rbf"), one).against(1e15 * one).block(dtype=dtype) == 0


@pytest.mark.parametrize("layout", ["dense", "one-hot"])
def test_rbf_is_accurate_among_distant_clusters(instruction_set, layout):
    X = make_rows(layout, 200, 0)
    X[::7, 0] += 1e7
    X += 1e8
    kernel = Kernel("rbf", 0.1)
    assert_allclose(KernelOperator(kernel, X).block(), reference(kernel, X, X), rtol=0, atol=1e-13)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_apply_is_identical_for_any_number_of_threads(layout):
    X = make_rows(layout, 1500, 0)
    results = []
    for threads in (1, 2, 5):
        with threadpool_limits(threads, "svmcore"):
            results.append(KernelOperator(Kernel("rbf"), X).apply(np.ones(1500), dtype=np.float32))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_gamma_scale_counts_weighted_rows(container, offset):
    rng = np.random.default_rng(0)
    X, count = rng.poisson(0.5, size=(50, 6)) + float(offset), rng.integers(4, size=50)
    expected = 1 / (6 * X.repeat(count, axis=0).var())
    assert resolve_gamma("scale", container(X), count * 1.0) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gamma", [2.0, 30.0, 1e4, 1e7])
@pytest.mark.parametrize("n_features", [250, 5000])
def test_narrow_kernels_on_sparse_rows_keep_their_digits(n_features, gamma, dtype):
    """Each row has twins at distances from zero to many kernel widths."""
    rng = np.random.default_rng(0)
    X = np.repeat(
        rng.random((15, n_features)) * (rng.random((15, n_features)) < 20 / n_features), 20, 0
    )
    X += (X != 0) * rng.normal(size=X.shape) * rng.uniform(0, 1.5, (len(X), 1)) / np.sqrt(gamma)
    X = rng.permutation(X).astype(np.float32).astype(np.float64)
    operator = KernelOperator(Kernel("rbf", gamma), sparse.csr_array(X))
    assert operator.source.compressed
    expected = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    assert_allclose(operator.block(dtype=dtype), expected, rtol=0, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n_features", [15, 16, 17, 57, 1024, 1030, 1041, 2055])
@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_lone_row_against_near_and_far_columns(instruction_set, name, n_features):
    X = np.random.default_rng(0).normal(size=(110, n_features))
    X[[3, 60]] += 30
    operator = KernelOperator(Kernel(name, 0.5 / n_features, 2, 1.0), X)
    V = np.linspace(1, 2, 220).reshape(110, 2)
    for z in (X[:1] + 0.1, X[3:4] + 0.1):
        K, crossed = reference(operator.kernel, z, X), operator.against(z)
        for dtype, error in [(np.float64, 1e-12), (np.float32, 2e-5)]:
            assert_allclose(crossed.block(dtype=dtype), K, atol=error * K.max())
            assert_allclose(crossed.apply(V, dtype=dtype), K @ V, rtol=error)
            assert_allclose(crossed.apply(V[:, 0], dtype=dtype), K @ V[:, 0], rtol=error)
