import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

from svmcore import KernelNeighborsClassifier, KernelNeighborsRegressor, LocallyWeightedRegression
from svmcore._native import core
from svmcore.solvers.neighbors import NeighborIndex

REGRESSORS = [
    KernelNeighborsRegressor,
    lambda **params: KernelNeighborsRegressor(5, **params),
    LocallyWeightedRegression,
]


def problem(n_rows, n_features, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 37, n_features))
    X *= rng.random(X.shape) < density
    y = np.sin(X[:, 0]) + X.sum(axis=1) / 4 + 0.1 * rng.normal(size=len(X))
    return X[37:], y[37:], X[:37]


def shares(Z, X, bandwidth, k=None):
    squared = cdist(Z, X, "sqeuclidean")
    if k:
        squared[squared > np.sort(squared)[:, k - 1 : k]] = np.inf
    return softmax(-squared / (2 * bandwidth**2), axis=1)


def local_ridge(X, y, Z, bandwidth, alpha):
    fits = (Ridge(alpha, solver="svd").fit(X, y, w) for w in shares(Z, X, bandwidth))
    return np.array([fit.predict(z[None])[0] for fit, z in zip(fits, Z, strict=True)])


@pytest.mark.parametrize("k", [None, 1, 7, 60])
@pytest.mark.parametrize("bandwidth", [0.02, 1.0])
@pytest.mark.parametrize(("n_features", "density"), [(1, 1), (20, 1), (400, 0.05)])
def test_votes_follow_the_definition(instruction_set, n_features, density, bandwidth, k):
    X, y, Z = problem(1001, n_features, density)
    expected, labels = shares(Z, X, bandwidth, k), np.arange(1001) % 3
    if density < 1:
        X, Z = sparse.csr_array(X), sparse.csr_array(Z)
    regressor = KernelNeighborsRegressor(k, bandwidth=bandwidth).fit(X, np.c_[y, -y])
    assert_allclose(regressor.predict(Z), expected @ np.c_[y, -y], atol=1e-9)
    classifier = KernelNeighborsClassifier(k, bandwidth=bandwidth).fit(X, labels)
    assert_allclose(classifier.predict_proba(Z), expected @ np.eye(3)[labels], atol=1e-9)


def test_nearest_is_sorted_and_ties_go_to_the_earlier_row(instruction_set):
    X = np.random.default_rng(0).integers(0, 2, (300, 12)).astype(float)
    squared = cdist(X[:70], X, "sqeuclidean")
    found = NeighborIndex(X).nearest(X[:70], 1000)
    assert_array_equal(found.rows, np.argsort(squared, kind="stable"))
    assert_array_equal(found.squared, np.sort(squared))
    assert_array_equal(NeighborIndex(X).nearest(X[:70], 9).rows, found.rows[:, :9])


@pytest.mark.parametrize("k", [1, 7, 48, 49, 300])
@pytest.mark.parametrize("kind", ["normal", "grid", "float32", "constant", "clusters"])
@pytest.mark.parametrize(("n_rows", "n_features"), [(1, 2), (32, 1), (33, 3), (5000, 2), (700, 40)])
def test_tree_finds_the_nearest_rows(instruction_set, n_rows, n_features, kind, k):
    rng, k = np.random.default_rng(0), min(k, n_rows)
    both = rng.normal(size=(n_rows + 60, n_features))
    both = {
        "grid": both.round(),
        "float32": both.astype(np.float32),
        "constant": np.ones_like(both),
        "clusters": both + 1e9 * rng.integers(3, size=both.shape),
    }.get(kind, both)
    X, Z = both[:n_rows], np.vstack([both[n_rows:], 1000 * both[-3:], both[:1]])
    squared, rows = core.Tree(X).nearest(Z, k)
    truth = cdist(Z, X, "sqeuclidean")
    assert_allclose(squared, np.sort(truth)[:, :k], rtol=1e-13)
    assert_allclose(squared, np.take_along_axis(truth, rows, 1), rtol=1e-13)
    assert np.diff(np.sort(rows)).all()


def test_tree_reports_distances_that_overflow():
    X = np.random.default_rng(0).normal(size=(500, 1))
    model = KernelNeighborsRegressor(3, bandwidth=1.0).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="Overflow"):
        model.predict([[1e200]])


def test_infinite_bandwidth_is_plain_knn_or_the_mean():
    X, y, Z = problem(300, 4)
    labels = np.digitize(y, [-0.5, 0.5])
    ours = KernelNeighborsClassifier(6, bandwidth=np.inf).fit(X, labels)
    assert_array_equal(ours.predict(Z), KNeighborsClassifier(6).fit(X, labels).predict(Z))
    assert_allclose(KernelNeighborsRegressor(bandwidth=np.inf).fit(X, y).predict(Z), y.mean())


@pytest.mark.parametrize("make", REGRESSORS)
@pytest.mark.parametrize(("reach", "bandwidth"), [(1e6, 0.5), (1, 1e-8), (1, 1e-200)])
def test_far_queries_get_the_nearest_rows_answer(instruction_set, make, reach, bandwidth):
    X, y, Z = problem(200, 3)
    predicted = make(bandwidth=bandwidth).fit(X, y).predict(reach * Z)
    assert_allclose(predicted, y[cdist(reach * Z, X).argmin(axis=1)], atol=1e-6)


@pytest.mark.parametrize("make", REGRESSORS)
@pytest.mark.parametrize("n_features", [2, 12])
def test_clusters_far_apart_do_not_disturb_each_other(make, n_features):
    X, y, Z = problem(150, n_features)
    X, Z = np.round(X * 2**16) / 2**16, np.round(Z * 2**16) / 2**16  # So that shifts are exact.
    alone = make(bandwidth=1.0).fit(X, y).predict(Z)
    both = make(bandwidth=1.0).fit(np.r_[X + 1e9, X - 1e9], np.r_[y, -y])
    assert_allclose(both.predict(np.r_[Z + 1e9, Z - 1e9]), np.r_[alone, -alone], atol=1e-7)


@pytest.mark.parametrize("make", REGRESSORS)
def test_default_bandwidth_follows_the_scale(make):
    X, y, Z = problem(500, 2)
    model = make().fit(X, y)
    assert_allclose(make().fit(1e3 * X + 1e6, y).bandwidth_, 1e3 * model.bandwidth_)
    assert_allclose(
        make().fit(sparse.csr_array(X * (X > 0)), y).bandwidth_,
        make().fit(X * (X > 0), y).bandwidth_,
    )
    assert np.std(model.predict(Z) - np.sin(Z[:, 0]) - Z.sum(axis=1) / 4) < 0.15


@pytest.mark.parametrize("seed", range(5))
def test_a_light_zero_in_a_far_sparse_column_leaves_a_bandwidth(seed):
    rng = np.random.default_rng(seed)
    X, weights = 1e9 + rng.normal(size=(300, 1)), rng.random(300)
    X[0], weights[0] = 0, 1e-25
    model = KernelNeighborsRegressor().fit(sparse.csr_array(X), weights, weights)
    assert 0.2 < model.bandwidth_ < 10


def test_fractional_weights_scale_the_votes():
    model = KernelNeighborsRegressor(2, bandwidth=np.inf)
    assert_allclose(model.fit([[0], [1], [2]], [0, 8, 99], [0.1, 0.3, 0.6]).predict([[0]]), 6)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "density", "alpha"),
    [
        (300, 4, 1, 1e-3),
        (300, 4, 1, 0),
        (30, 50, 1, 1e-3),
        (250, 300, 0.05, 1e-3),
        (400, 300, 0.05, 1e-3),
        (300, 40, 0.1, 1e-3),
        (300, 40, 0.1, 0),
    ],
)
def test_local_regression_is_a_weighted_ridge_fit(n_rows, n_features, density, alpha):
    X, y, Z = problem(n_rows, n_features, density)
    y, Z = np.c_[y, y**2], Z[:5]
    expected = local_ridge(X, y, Z, 2.0, alpha)
    if density < 1:
        X, Z = sparse.csr_array(X), sparse.csr_array(Z)
    model = LocallyWeightedRegression(2.0, alpha=alpha).fit(X, y)
    assert_allclose(model.predict(Z), expected, atol=1e-8)


@pytest.mark.parametrize("one_hot", [False, True])
def test_weighted_local_regression_of_one_row_equals_that_of_many(one_hot):
    X, y, Z = problem(2500, 30, 0.1 if one_hot else 1)
    X, Z, weights = X + 3, Z + 3, np.arange(2500) % 3
    model = LocallyWeightedRegression(2.0).fit(X, y, weights)
    expected = local_ridge(X.repeat(weights, axis=0), y.repeat(weights)[:, None], Z[:4], 2.0, 1e-3)
    assert_allclose(model.predict(Z[:4]), np.ravel(expected), atol=1e-9)
    assert_allclose(model.predict(Z[:1]), np.ravel(expected)[:1], atol=1e-9)


def test_local_regression_on_dependent_features_takes_the_smallest_slopes():
    X, y, Z = problem(100, 2)
    X, Z = np.c_[X, X.sum(axis=1), np.ones(100)], np.c_[Z, Z]
    predicted = LocallyWeightedRegression(np.inf, alpha=0).fit(X, y).predict(Z)
    assert_allclose(predicted, LinearRegression().fit(X, y).predict(Z), atol=1e-9)


def test_local_regression_recovers_a_plane_far_from_the_origin():
    X, _, Z = problem(200, 3)
    X, Z = X + 1e8, Z + 1e8
    model = LocallyWeightedRegression(0.3, alpha=0).fit(X, (X - 1e8) @ [1, 2, 3] + 1e6)
    assert_allclose(model.predict(Z) - 1e6, (Z - 1e8) @ [1, 2, 3], atol=1e-6)


@pytest.mark.parametrize("k", [3, 2000])
def test_few_queries_on_much_data(k):
    half = np.random.default_rng(0).normal(size=(1500, 800))
    X, queries = np.vstack([half, half]), half[[7, 1400]] + 0.01
    squared = cdist(queries, X, "sqeuclidean")
    found = NeighborIndex(X).nearest(queries, k)
    assert_array_equal(found.rows, np.argsort(squared, axis=1, kind="stable")[:, :k])
    assert_allclose(found.squared, np.sort(squared, axis=1)[:, :k])
    model = KernelNeighborsRegressor().fit(X, X[:, 0], np.arange(3000) >= 1500)
    assert_array_equal(model.X_fit_, half)
    assert_allclose(model.bandwidth_, np.sqrt(half.var(axis=0).mean()) * 1500 ** (-1 / 804))


def long_rows(kind):
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(6000, 150)), rng.normal(size=(1100, 150))
    if kind == "near ties":  # Float32 cannot tell the rows of a clump apart.
        X = X[rng.integers(1000, size=6000)] + 1e-7 * X
    elif kind == "far cluster":
        X[:2000] += 1e4
        Z[::3] += 1e4
    elif kind == "counts":
        X, Z = np.sign(X), np.sign(Z)
    scale = {"huge": 1e30, "tiny": 1e-30}.get(kind, 1)
    dtype = np.float32 if kind == "float32" else np.float64
    return (scale * X).astype(dtype), (scale * Z).astype(dtype)


@pytest.mark.parametrize(
    "kind", ["plain", "float32", "near ties", "far cluster", "counts", "huge", "tiny"]
)
def test_a_search_that_begins_in_float32_is_exact(instruction_set, kind):
    X, Z = long_rows(kind)
    index, checked = NeighborIndex(X), slice(None, None, 11)
    assert index._screening_pays(Z, 12)
    found, squared = index.nearest(Z, 5), cdist(Z[checked], X, "sqeuclidean")
    assert_array_equal(found.rows[checked], np.argsort(squared, kind="stable")[:, :5])
    assert_allclose(found.squared[checked], np.sort(squared)[:, :5], rtol=1e-9)
