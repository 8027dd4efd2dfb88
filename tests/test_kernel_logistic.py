import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from svmcore import KernelLogisticRegression
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.gram import Gram
from svmcore.solvers.logistic import LogisticSolver


def problem(n_rows, n_features, n_classes, noise=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    score = np.sin(2 * X[:, 0]) + X[:, 1] + noise * rng.normal(size=n_rows)
    return X, np.digitize(score, np.quantile(score, np.linspace(0, 1, n_classes + 1)[1:-1] ** 2))


def assert_optimal(model, X, y, weights=1.0):
    """The minimum has dual_coef = C w (Y − P), with zero sums."""
    misfit = ((y[:, None] == model.classes_) - model.predict_proba(X)).T * weights
    misfit = misfit[1:] if len(misfit) == 2 else misfit
    assert_allclose(model.dual_coef_ / model.C, misfit, atol=1e-4 * np.abs(misfit).max())
    assert_allclose(model.dual_coef_.sum(axis=1), 0, atol=1e-8 * np.abs(model.dual_coef_).sum())


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("C", [1e-6, 1, 1e4])
@pytest.mark.parametrize(("n_rows", "n_features"), [(30, 2), (1200, 3), (500, 70)])
def test_optimality(n_rows, n_features, C, n_classes):
    X, y = problem(n_rows, n_features, n_classes)
    weights = np.arange(1, n_rows + 1) % 4 + 0.5
    assert_optimal(KernelLogisticRegression(C).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_with_a_huge_c(n_classes):
    X, y = problem(200, 2, n_classes, noise=0)
    model = KernelLogisticRegression(1e8).fit(X, y)
    assert_optimal(model, X, y)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_many_classes_with_a_huge_c_take_few_steps(kernel):
    X, y = problem(400, 16, 20)
    model = KernelLogisticRegression(3e5, kernel=kernel, max_iter=15).fit(X, y)
    assert_optimal(model, X, y)


@pytest.mark.parametrize("kernel", ["poly", "cosine", "laplacian"])
def test_other_kernels(kernel):
    X, y = problem(300, 4, 3)
    assert_optimal(KernelLogisticRegression(kernel=kernel).fit(X, y), X, y)


def test_ill_conditioned_features():
    X, y = problem(700, 80, 6)
    X *= 10 ** np.random.default_rng(0).uniform(-2, 2, 80)
    assert_optimal(KernelLogisticRegression(10, kernel="linear").fit(X, y), X, y)


def test_many_classes():
    X, y = problem(600, 3, 2)[0], np.arange(600) % 150
    assert_optimal(KernelLogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_linear_kernel_is_logistic_regression_even_unscaled(load):
    X, y = load(return_X_y=True)
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y).predict_proba(X)
    model = KernelLogisticRegression(kernel="linear").fit(X, y)
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_sparse_precomputed_and_callable_agree():
    X, y = problem(400, 200, 3)
    X[:, 2:] *= X[:, 2:] > 1.5
    expected = KernelLogisticRegression(gamma=0.02).fit(X, y).decision_function(X[:50])
    for params, data in [
        ({"gamma": 0.02}, sparse.csr_array(X)),
        ({"kernel": "precomputed"}, rbf_kernel(X, gamma=0.02)),
        ({"kernel": lambda A, B: rbf_kernel(A, B, gamma=0.02)}, X),
    ]:
        model = KernelLogisticRegression(**params).fit(data, y)
        assert_allclose(model.decision_function(data[:50]), expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("removed", [0, 2])
def test_a_class_without_weight_is_left_out(n_classes, removed):
    X, y = problem(200, 3, n_classes)
    keep = y != removed
    proba = KernelLogisticRegression().fit(X, y, keep * 1.0).predict_proba(X)
    without = KernelLogisticRegression().fit(X[keep], y[keep]).predict_proba(X)
    assert_array_equal(proba[:, removed], 0)
    assert_allclose(np.delete(proba, removed, axis=1), without, atol=1e-6)


def test_a_start_from_another_c_saves_steps():
    X, y = problem(300, 6, 3)
    solver = LogisticSolver(Gram(KernelOperator(Kernel("rbf", 0.5), X)), y)
    cold = solver.solve(np.full(300, 100.0))
    warm = solver.solve(np.full(300, 100.0), solver.solve(np.full(300, 80.0)))
    assert warm.n_iter < cold.n_iter
    assert_allclose(warm.coef, cold.coef, atol=1e-3)


def test_indefinite_kernel_is_refused():
    with pytest.raises(ValueError, match="not positive semi-definite"):
        KernelLogisticRegression(10, kernel="sigmoid", gamma=1.0).fit(*problem(200, 3, 2))


def test_the_refusal_takes_few_products(monkeypatch):
    calls, product = [], Gram.product
    monkeypatch.setattr(Gram, "product", lambda *args: calls.append(0) or product(*args))
    with pytest.raises(ValueError, match="not positive semi-definite"):
        KernelLogisticRegression(10, kernel="sigmoid").fit(*problem(800, 20, 2))
    assert 0 < len(calls) < 20


def test_a_solve_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        KernelLogisticRegression(100, max_iter=1).fit(*problem(100, 3, 2))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_linear_kernel_bears_a_large_offset(n_classes):
    X, y = problem(200, 5, n_classes)
    expected = LogisticRegression(tol=1e-10).fit(X, y).predict_proba(X)
    model = KernelLogisticRegression(kernel="linear", tol=1e-8).fit(X + 1e8, y)
    assert_allclose(model.predict_proba(X + 1e8), expected, atol=1e-5)
