import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from svmcore import KernelRidge
from svmcore.kernels.pairwise import KERNEL_NAMES
from svmcore.solvers import gram, ridge, ridge_preconditioners


def problem(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 100, n_features))
    y = np.sin(X[:, 0]) + X[:, -1] ** 2 + 0.1 * rng.normal(size=len(X))
    return X[100:], y[100:], X[:100]


@pytest.fixture
def iterative(monkeypatch):
    """Treat small problems as too large to factorise."""
    monkeypatch.setattr(ridge, "_ALWAYS_DIRECT", 0)
    monkeypatch.setattr(ridge, "_MATRIX_BYTES", 0)


def assert_like_scikit_learn(X, y, Z, weights=None, within=1e-4, **params):
    ours = KernelRidge(**params).fit(X, y, weights)
    expected = kernel_ridge.KernelRidge(**params).fit(X, y, weights).predict(Z)
    assert (np.abs(ours.predict(Z) - expected) <= within * y.std(axis=0)).all()
    return ours


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize("method", ["direct", "iterative"])
@pytest.mark.parametrize("kernel", sorted(KERNEL_NAMES - {"precomputed"}))
def test_every_kernel(kernel, method, request):
    if method == "iterative":
        request.getfixturevalue("iterative")
    X, y, Z = problem(400, 4)
    within = 1e-4 if method == "iterative" else 1e-8
    model = assert_like_scikit_learn(abs(X), y, abs(Z), within=within, kernel=kernel, gamma=0.3)
    assert method == "iterative" or model.n_iter_ == 1


def test_fractional_degree():
    X, y, Z = problem(60, 3)
    assert_like_scikit_learn(abs(X), y, abs(Z), kernel="poly", degree=1.5, alpha=5, within=1e-9)


def test_function_takes_single_rows_and_its_parameters():
    def kernel(a, b, width):
        assert a.shape == b.shape == (3,)
        return np.exp(-np.abs(a - b).sum() / width)

    X, y, Z = problem(40, 3)
    assert_like_scikit_learn(X, y, Z, kernel=kernel, kernel_params={"width": 2}, within=1e-10)


@pytest.mark.parametrize("method", ["direct", "iterative"])
def test_targets_with_their_own_alphas_scales_and_weights(method, request):
    if method == "iterative":
        request.getfixturevalue("iterative")
    X, y, Z = problem(500, 5)
    rng = np.random.default_rng(1)
    Y = (y[:, None] + rng.normal(size=(500, 20))) * np.logspace(-30, 30, 20)
    weights = rng.integers(0, 4, 500) * 1e3
    assert_like_scikit_learn(X, Y, Z, weights, kernel="rbf", alpha=np.logspace(0, 4, 20))


@pytest.mark.parametrize(
    ("n_features", "params"),
    [
        (3, {"kernel": "rbf", "alpha": 1e-7}),
        (6, {"kernel": "rbf", "alpha": 1e-3}),
        (6, {"kernel": "rbf", "alpha": 1e-2, "gamma": 5.0}),
        (80, {"kernel": "rbf", "alpha": 1e-2}),
        (700, {"kernel": "linear", "alpha": 1e-2}),
        (6, {"kernel": "poly", "alpha": 1e-3}),
    ],
)
def test_hard_problems_iteratively(iterative, n_features, params):
    X, y, Z = problem(1200, n_features)
    assert_like_scikit_learn(X, y + 1000, 2 * Z, **params)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_linear_kernel_is_ridge_regression_even_unscaled(form):
    X, y, Z = problem(20_000, 4)
    scales, weights = [1e7, 1, 1e-2, 1e4], np.arange(20_000) % 3
    X, Z = (X + 3) * scales, (Z + 3) * scales
    expected = Ridge(fit_intercept=False, solver="svd").fit(X, y, weights).predict(Z)
    assert_allclose(KernelRidge().fit(form(X), y, weights).predict(form(Z)), expected, atol=1e-7)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_linear_kernel_has_dual_coefficients(alpha):
    X, y, _ = problem(40, 3)
    expected = np.linalg.pinv(X @ X.T + alpha * np.eye(40), 1e-12) @ y
    assert_allclose(KernelRidge(alpha).fit(X, y).dual_coef_, expected, atol=1e-10)


def test_tiles_beyond_the_budget_are_recomputed(iterative, monkeypatch):
    monkeypatch.setattr(gram, "_TILE_BYTES", 400_000)
    assert_like_scikit_learn(*problem(700, 60), kernel="rbf", alpha=0.1)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "cosine", "laplacian"])
def test_sparse_input(iterative, kernel):
    X, y, Z = problem(600, 200)
    X, Z = (sparse.csr_array(A * (A > 1.5)) for A in (X, Z))
    assert_like_scikit_learn(X, y, Z, np.arange(600) % 3, kernel=kernel)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("weights", [None, np.arange(500) % 3])
def test_precomputed_iteratively(iterative, dtype, weights):
    X, y, _ = problem(500, 4)
    K = np.exp(-0.2 * ((X[:, None] - X) ** 2).sum(axis=2)).astype(dtype)
    ours = KernelRidge(kernel="precomputed").fit(K, y, weights).predict(K)
    theirs = kernel_ridge.KernelRidge(kernel="precomputed").fit(K.astype(float), y, weights)
    assert_allclose(ours, theirs.predict(K), atol=1e-4)


@pytest.mark.parametrize("foreseen", [False, True])
def test_slow_iterations_give_way_to_the_factorisation(monkeypatch, foreseen):
    monkeypatch.setattr(ridge, "_USUAL_PRODUCTS", 3)
    if not foreseen:
        monkeypatch.setattr(ridge_preconditioners, "_STEPS_PER_ROOT", 0)
    model = assert_like_scikit_learn(*problem(1000, 6), kernel="rbf", alpha=1e-6, within=1e-6)
    assert (model.n_iter_ == 1) == foreseen


@pytest.fixture
def single_precision(monkeypatch):
    """Leave room for a float32 matrix of 1,000 rows, but not for a float64 one."""
    monkeypatch.setattr(ridge, "_MATRIX_BYTES", 4 * 1000**2)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("alpha", [1e-3, [1e-4, 1, 1e-3], [1e-3] * 7])
def test_a_float32_factor_needs_few_steps(single_precision, kernel, alpha):
    X, y, Z = problem(1000, 20)
    y = y[:, None] * np.logspace(-40, 40, np.size(alpha))
    X[:50], weights = X[50:100], 1.0 + np.arange(1000) % 3
    model = assert_like_scikit_learn(X, y, Z, weights, kernel=kernel, alpha=np.array(alpha))
    assert model.n_iter_ < 30


def test_iterations_go_on_if_float32_has_no_factor(single_precision, monkeypatch):
    monkeypatch.setattr(ridge.linalg.lapack, "spotrf", lambda A, **_: (A, 1))
    assert assert_like_scikit_learn(*problem(1000, 20), kernel="rbf", alpha=1e-3).n_iter_ > 30


def test_repeated_rows_without_a_penalty_get_their_mean():
    X, y = np.array([[0.0], [0], [1], [2]]), np.array([1.0, 3, 5, 7])
    with pytest.warns(UserWarning, match="least-squares"):
        model = KernelRidge(alpha=0, kernel="rbf").fit(X, y)
    assert_allclose(model.predict(X), [2, 2, 5, 7])


@pytest.mark.parametrize("level", [0.0, 3.0])
def test_constant_target_converges(iterative, level):
    X = problem(400, 3)[0]
    model = KernelRidge(kernel="rbf").fit(X, np.full(400, level))
    assert_allclose(model.predict(X) + model.dual_coef_, level, atol=1e-8)


def test_a_solve_cut_short_warns(iterative):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        KernelRidge(1e-3, kernel="rbf", max_iter=2).fit(*problem(800, 8)[:2])


@pytest.mark.parametrize("alpha", [[1, 2], [-1], [np.nan]])
def test_bad_alphas(alpha):
    with pytest.raises(ValueError, match="one for each of the 3 targets"):
        KernelRidge(alpha).fit(np.eye(3), np.eye(3))
