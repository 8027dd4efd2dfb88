"""Speed and memory targets of the kernel methods, on generated data."""

import subprocess
import sys

import numpy as np
import pytest
from peers import assert_faster
from scipy.special import softmax
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

import svmcore


def problem(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n_rows)


@pytest.mark.parametrize(
    ("peer", "n_rows", "n_features", "ratio"),
    [
        (KernelRidge(0.1, kernel="rbf"), 500, 10, 1.5),
        (KernelRidge(0.1, kernel="rbf"), 6000, 10, 3),
        (KernelRidge(1e-3, kernel="rbf"), 6000, 20, 2.5),
        (KernelRidge(0.1, kernel="rbf"), 4000, 500, 1.5),
        (KernelRidge(0.1, kernel="laplacian"), 3000, 200, 3),
        (KernelPCA(8, kernel="rbf"), 8000, 10, 3),
        (KernelPCA(5, kernel="rbf"), 1000, 784, 0.9),  # Level: both run ARPACK on one matrix.
        (KernelPCA(30, kernel="rbf"), 3000, 200, 1.5),
        (KernelPCA(30, kernel="rbf", gamma=2.0), 3000, 20, 1.5),  # K is nearly the identity.
    ],
    ids=str,
)
def test_fit_against_scikit_learn(benchmark, peer, n_rows, n_features, ratio):
    X, y = problem(n_rows, n_features)
    ours = getattr(svmcore, type(peer).__name__)(**peer.get_params())
    assert_faster(benchmark, lambda: ours.fit(X, y), lambda: clone(peer).fit(X, y), ratio)


@pytest.mark.parametrize(
    ("cuts", "C"),
    [([0], 10), ([0], 1000), ([-1, -0.3, 0.3, 1], 10)],
    ids=["binary", "large C", "five classes"],
)
def test_logistic_against_a_linear_model_on_the_cholesky_factor(benchmark, cuts, C):
    X, y = problem(3000, 10)
    y = np.digitize(y, cuts)

    def peer():
        factor = np.linalg.cholesky(rbf_kernel(X) + 1e-8 * np.eye(len(X)))
        LogisticRegression(C=C, tol=1e-6, max_iter=1000).fit(factor, y)

    model = svmcore.KernelLogisticRegression(C, gamma="auto")
    assert_faster(benchmark, lambda: model.fit(X, y), peer, 3)


@pytest.mark.parametrize("n_features", [3, 10, 100, 400])
def test_nearest_neighbours_against_scikit_learn(benchmark, n_features):
    X, y = problem(30_000, n_features)
    ours = svmcore.KernelNeighborsClassifier(10, bandwidth=np.inf).fit(X[2000:], y[2000:] > 0)
    peer = KNeighborsClassifier(10).fit(X[2000:], y[2000:] > 0)
    assert_faster(benchmark, lambda: ours.predict(X[:2000]), lambda: peer.predict(X[:2000]), 1.2)


@pytest.mark.parametrize(
    ("name", "ratio"), [("KernelNeighborsRegressor", 8), ("LocallyWeightedRegression", 2)]
)
def test_all_rows_against_numpy_weights_alone(benchmark, name, ratio):
    X, y = problem(20_000, 8)
    model = getattr(svmcore, name)(bandwidth=0.5).fit(X, y)

    def peer():
        for queries in np.split(X[:2000], 8):
            softmax(-2 * euclidean_distances(queries, X, squared=True), axis=1)

    assert_faster(benchmark, lambda: model.predict(X[:2000]), peer, ratio)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "model",
    ["KernelRidge(kernel='rbf')", "KernelPCA(5, kernel='rbf')", "KernelLogisticRegression()"],
)
def test_100_000_rows_fit_in_2_gb(benchmark, model):
    script = (
        "import numpy as np, svmcore;"
        "X = np.random.default_rng(0).normal(size=(100_000, 10));"
        f"svmcore.{model}.fit(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] > X[:, 3]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    peak = 1024 * int(benchmark.pedantic(subprocess.check_output, (command,)))
    benchmark.extra_info["peak bytes"] = peak
    assert peak < 2e9
