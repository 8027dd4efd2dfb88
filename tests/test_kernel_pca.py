import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import KernelCenterer

from svmcore import KernelPCA
from svmcore.solvers import eigen


def data(n_rows, n_features, seed=0):
    scales = np.linspace(1.5, 0.5, n_features)
    return np.random.default_rng(seed).normal(size=(n_rows, n_features)) * scales


@pytest.fixture(params=["Lanczos", "Davidson"])
def no_dense(request, monkeypatch):
    if request.param == "Davidson":
        monkeypatch.setattr(eigen, "lanczos_pairs", lambda *arguments: None)
    monkeypatch.setattr(eigen, "LARGEST_DENSE", 0)
    monkeypatch.setattr(eigen, "_DENSE_FALLBACK", 0)


def assert_like_scikit_learn(X, Z, count, **params):
    ours = KernelPCA(count, **params)
    theirs = decomposition.KernelPCA(count, eigen_solver="dense", **params)
    expected = theirs.fit_transform(X)
    atol = 1e-5 * np.abs(expected).max()
    assert_allclose(ours.fit_transform(X), expected, atol=atol)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-7)
    assert_allclose(ours.transform(Z), theirs.transform(Z), atol=atol)
    return ours, theirs


@pytest.mark.parametrize(
    ("n_features", "count", "params"),
    [
        (5, 1, {"kernel": "rbf"}),
        (5, 40, {"kernel": "rbf"}),
        (5, 12, {"kernel": "rbf", "gamma": 1e-4}),
        (5, 4, {"kernel": "rbf", "gamma": 8.0}),
        (90, 6, {"kernel": "rbf"}),
        (3, 5, {"kernel": "sigmoid", "gamma": 0.5}),
        (3, 3, {"kernel": "sigmoid", "gamma": 0.5, "coef0": -1}),
        (9, 6, {"kernel": "poly"}),
        (6, 4, {"kernel": "linear"}),
        (6, None, {"kernel": "linear"}),
        (300, 4, {"kernel": "linear"}),
        (6, 4, {"kernel": "cosine"}),
    ],
)
def test_without_the_matrix(no_dense, n_features, count, params):
    assert_like_scikit_learn(data(700, n_features), data(30, n_features, 1), count, **params)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_input(no_dense, kernel):
    X = data(630, 300)
    X = sparse.csr_array(X * (X > 2))
    assert_like_scikit_learn(X[30:], X[:30], 5, kernel=kernel)


@pytest.mark.parametrize("n_rows", [50, 500])
def test_linear_kernel_ignores_a_large_offset(n_rows):
    X = data(n_rows, 3) + 1e9
    expected = KernelPCA().fit_transform(X - 1e9)
    assert_allclose(KernelPCA().fit(X).transform(X), expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1.0, 1e-40])
@pytest.mark.parametrize("count", [2, 3, 4, 7])
def test_repeated_eigenvalues_are_all_found(no_dense, count, scale):
    X = np.kron(np.eye(5), data(120, 20))  # Permuting the five copies leaves K as it is.
    K = scale * (1 + X @ X.T / 20) ** 2
    expected = np.linalg.eigvalsh(K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean())[::-1]
    assert np.isclose(expected[1:7], expected[2:8], atol=0).any()
    found = KernelPCA(count, kernel="precomputed").fit(K).eigenvalues_
    assert_allclose(found, expected[:count], rtol=1e-9)


def test_graph_with_an_isolated_first_node(no_dense):
    K = np.triu(np.random.default_rng(0).random((400, 400)) < 0.1, 1) * 1.0
    K[0] = 0
    assert_like_scikit_learn(K + K.T, K[:30], 3, kernel="precomputed")


def test_low_rank_gives_the_same_bits_in_every_run():
    fits = [KernelPCA(3, kernel="poly", degree=2).fit(data(500, 2)) for _ in range(3)]
    assert all((fit.eigenvectors_ == fits[0].eigenvectors_).all() for fit in fits)


def test_precomputed(no_dense):
    X = data(430, 4)
    K = np.exp(-np.abs(X[:, None] - X[30:]).sum(axis=2))
    assert_like_scikit_learn(K[30:], K[:30], 5, kernel="precomputed")


def test_finds_a_small_cluster_that_the_start_is_unlikely_to_hold(no_dense):
    X = 100 * data(2000, 5)
    X[1:3], X[4] = X[0], X[3]
    assert_allclose(KernelPCA(2, kernel="rbf", gamma=1).fit(X).eigenvalues_, [3, 2], rtol=1e-2)


def test_components_beyond_the_rank_are_zero_and_orthonormal(no_dense):
    X = data(500, 2)
    model = KernelPCA(5).fit(X)
    assert_allclose(model.eigenvectors_.T @ model.eigenvectors_, np.eye(5), atol=1e-12)
    assert (model.transform(X) != 0).any(axis=0).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_rows", [20, 400])
def test_constant_data_has_no_components(kernel, n_rows):
    X = np.full((n_rows, 3), 0.7)
    assert KernelPCA(kernel=kernel).fit(X).transform(X).shape == (n_rows, 0)


def test_all_components_of_an_indefinite_kernel_are_the_positive_ones():
    X = data(50, 3)
    K = np.tanh(X @ X.T / 3 + 1)
    values = np.linalg.eigvalsh((np.eye(50) - 1 / 50) @ K @ (np.eye(50) - 1 / 50))[::-1]
    assert_allclose(KernelPCA(kernel="sigmoid").fit(X).eigenvalues_, values[values > 1e-10])
    with pytest.raises(ValueError, match="Lower n_components"):
        KernelPCA(50, kernel="sigmoid").fit(X)


def test_inverse_transform():
    X = data(300, 4)
    ours, theirs = assert_like_scikit_learn(X, X, 5, kernel="rbf", fit_inverse_transform=True)
    components = theirs.transform(X)
    assert_allclose(
        ours.inverse_transform(components), theirs.inverse_transform(components), 0, 1e-5
    )
    with pytest.raises(ValueError, match="4 components, not 5"):
        ours.inverse_transform(X)
    with pytest.raises(NotFittedError):
        ours.set_params(fit_inverse_transform=False).fit(X).inverse_transform(components)


def test_a_solve_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        KernelPCA(3, kernel="rbf", max_iter=1).fit(data(600, 10))


def test_all_components_of_too_many_rows_are_refused(no_dense):
    with pytest.raises(ValueError, match="Set n_components"):
        KernelPCA(kernel="rbf").fit(data(600, 10))


@pytest.mark.parametrize("n_rows", [100, 500])
def test_wide_data(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 400))
    H = np.eye(n_rows) - 1 / n_rows
    K = np.exp(-np.array([((X - x) ** 2).sum(axis=1) for x in X]) / 400)
    model = KernelPCA(3, kernel="rbf").fit(X)
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(H @ K @ H)[:-4:-1], rtol=1e-9)


def test_a_kernel_matrix_near_the_identity_takes_few_iterations():
    rng = np.random.default_rng(0)
    X = 100 * rng.normal(size=(2500, 10))
    X[:40] = X[40:80] + np.linspace(2, 5, 40)[:, None] / 10**0.5
    model = KernelPCA(30, kernel="rbf", gamma=1.0).fit(X)
    K = KernelCenterer().fit_transform(np.exp(-cdist(X, X, "sqeuclidean")))
    values, vectors = model.eigenvalues_, model.eigenvectors_
    assert (np.linalg.norm(K @ vectors - values * vectors, axis=0) <= 1e-8 * values).all()
    # The last is 1 + 1.7e-8, and may mix with the eigenvalues at 1 within that residual.
    assert_allclose(values, np.linalg.eigvalsh(K)[:-31:-1], rtol=2e-8)
    assert model.n_iter_ <= 20


@pytest.mark.parametrize(
    ("gaps", "hopeless"),
    [(1e8 * 0.1 ** np.arange(6), False), (1e8 * 0.95 ** np.arange(6), True), ([1e8] * 3, False)],
    ids=["fast", "slow", "too early"],
)
def test_the_rate_decides_whether_lapack_takes_over(gaps, hopeless):
    assert eigen._is_hopeless(list(gaps), patience=20) == hopeless


def test_an_abandoned_iteration_still_gives_the_leading_values(monkeypatch):
    monkeypatch.setattr(eigen, "_patience", lambda gram, count: 20)
    monkeypatch.setattr(eigen, "_ACCELERATION", 0)
    monkeypatch.setattr(eigen, "_LANCZOS_ROWS", 0)
    X = np.random.default_rng(0).normal(size=(1100, 10))
    ours, theirs = (
        cls(5, kernel="rbf", gamma=0.5, **options).fit(X)
        for cls, options in [(KernelPCA, {}), (decomposition.KernelPCA, {"eigen_solver": "dense"})]
    )
    assert ours.n_iter_ == 1
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-10)
