"""The exact rounds near the margin, alone and as the end of a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from svmcore import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify
from svmcore._native import core
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers import handover, margin, tube
from svmcore.solvers.dual import DualProblems, Solutions, Start
from svmcore.solvers.linear_problem import unwatched
from svmcore.solvers.margin import first_basis, solve_near_margin


def noisy(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=n_rows)


def from_zero(K, target, low, high, epsilon=0.0, budget=np.inf):
    operator = KernelOperator(Kernel("precomputed"), K)
    problem = DualProblems.of(np.arange(len(K)), target, low, high, tol=1e-6, epsilon=epsilon)
    found = Solutions.at_start(Start.at(problem))
    basis = first_basis(operator, problem, found, np.inf)
    return solve_near_margin(operator, problem, found, basis, budget, unwatched)[0]


@pytest.mark.parametrize("epsilon", [0.0, 0.3])
def test_rounds_reach_the_kkt_conditions(epsilon):
    X, y = noisy(500, 3)
    X[:50], bound = X[50:100], np.resize([0.0, 5.0, 300.0], len(X))
    K = rbf_kernel(X, gamma=0.3)
    found = from_zero(K, y, -bound, bound, epsilon)
    beta, residual = found.beta, y - K @ found.beta
    assert_allclose(found.outputs, K @ beta, atol=1e-9)
    assert (np.abs(beta) <= bound).all()
    assert abs(beta.sum()) < 1e-6
    rises = (residual - np.where(beta >= 0, epsilon, -epsilon))[beta < bound]
    falls = (residual - np.where(beta > 0, epsilon, -epsilon))[beta > -bound]
    assert rises.max() - falls.min() <= 1e-6


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("n_groups", [1, 2])
def test_pivots_keep_the_sums_and_the_factor_of_a_singular_block(seed, n_groups):
    rng = np.random.default_rng(seed)
    F = rng.normal(size=(60, rng.integers(1, 30)))
    K = np.asfortranarray(F @ F.T + 1e-10 * np.eye(60))
    group = rng.integers(n_groups, size=60, dtype=np.int32)
    low, high, pull = -rng.random(60), rng.random(60), 3 * rng.normal(size=60)
    start = np.choose(rng.integers(3, size=60), [low, high, np.zeros(60)])
    beta, factor, order, size = start.copy(), np.zeros_like(K), np.arange(60), 0
    levels = np.zeros(2)
    for _ in range(50):
        part, left = beta[order], pull - K @ (beta - start) - levels[group]
        state = group[order], low[order], high[order], left[order], part
        block = np.asfortranarray(K[np.ix_(order, order)])
        members, shifts, *_ = core.pivot(block, factor, size, *state, 1e-9, np.inf, lambda: None)
        beta[order], size, levels = part, len(members), levels + shifts
        order = np.concatenate([order[members], np.delete(order, members)])
    L, excess = np.tril(factor[:size, :size]), pull - K @ (beta - start) - levels[group]
    assert_allclose(L @ L.T, K[np.ix_(order[:size], order[:size])], atol=1e-11)
    assert_allclose(np.bincount(group, beta - start), 0, atol=1e-11)
    assert (np.clip(beta, low, high) == beta).all()
    assert excess[beta < high].max() <= 1e-8
    assert excess[beta > low].min() >= -1e-8


@pytest.mark.parametrize(("sign", "budget"), [(-1, np.inf), (1, 0)])
def test_an_indefinite_kernel_or_a_spent_budget_leaves_the_start(sign, budget):
    X, y = noisy(100, 3)
    bound = np.full(len(X), 100.0)
    assert not from_zero(sign * rbf_kernel(X), y, -bound, bound, budget=budget).beta.any()


@pytest.mark.parametrize(
    "model",
    [SVC(C=1e6), NuSVC(nu=0.6), SVR(C=1e5), NuSVR(C=1e5), OneClassSVM(nu=0.3, gamma=1, tol=1e-11)],
    ids=lambda model: type(model).__name__,
)
def test_fits_without_a_factor_take_few_steps(model, monkeypatch):
    monkeypatch.setattr(handover, "_try_factor", lambda *_: None)
    X, y = noisy(500, 2)
    y = np.digitize(y, [-0.5, 0.5]) if is_classifier(model) else y
    model.fit(X, y)
    assert np.max(certify(model, X, y).kkt_gap) <= 1.02 * model.tol
    assert np.max(model.n_iter_) <= 500_000


def test_rounds_begin_while_smo_has_too_many_variables_free_for_one(monkeypatch):
    monkeypatch.setattr(handover, "_try_factor", lambda *_: None)
    monkeypatch.setattr(margin, "LARGEST_ROUND", 500)
    X, y = noisy(2000, 3)
    model = SVR(C=1e6, gamma=0.1).fit(X, y)
    assert certify(model, X, y).kkt_gap <= model.tol
    assert model.n_iter_ <= 200_000


def test_the_order_of_the_classes_leaves_no_rounding_in_the_gap():
    X, y = noisy(3000, 3)
    model = SVC(C=1e6, gamma=0.05, tol=1e-7).fit(X, y > 0)
    assert certify(model, X, y > 0).kkt_gap <= model.tol


@pytest.mark.parametrize("largest_round", [margin.LARGEST_ROUND, 0])
def test_a_vanished_margin_ends_the_search(monkeypatch, largest_round):
    monkeypatch.setattr(handover, "_try_factor", lambda *_: None)
    monkeypatch.setattr(margin, "LARGEST_ROUND", largest_round)
    X, y = noisy(500, 2)
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        model = NuSVC(nu=0.05).fit(X, y > 0)
    assert model.n_iter_[0] <= 1_000_000


@pytest.mark.parametrize("Model", [SVC, SVR, NuSVR])
def test_rows_of_next_to_no_weight_do_not_disturb_the_rounds(Model, monkeypatch):
    monkeypatch.setattr(handover, "_try_factor", lambda *_: None)
    X, y = noisy(300, 3)
    y, weights = 1.0 * (y > 0), np.resize([1e-160, 1, 1, 1, 1], len(X))
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        model = Model(C=1e6).fit(X, y, weights)
    assert np.max(certify(model, X, y, weights).kkt_gap) <= 1.02 * model.tol
    assert np.max(model.n_iter_) <= 300_000


@pytest.mark.parametrize("Model", [SVC, SVR])
@pytest.mark.parametrize("n_rows", [10, 200])
def test_a_hard_margin_that_fails_within_max_iter_is_refused(Model, n_rows):
    X, y = noisy(n_rows, 5)
    X[0], y[:2] = X[1], [-1, 1]
    with pytest.raises(ValueError, match="not separable"):
        Model(C=np.inf, max_iter=1_000_000).fit(X, 1.0 * (y > 0))


def test_a_closed_tube_is_solved_with_one_variable_a_row(monkeypatch):
    monkeypatch.setattr(handover, "_try_factor", lambda *_: None)
    monkeypatch.setattr(margin, "LARGEST_ROUND", 700)
    X = np.random.default_rng(0).random((500, 4))
    y = np.sin(3 * X[:, 0] * X[:, 1]) + X[:, 2] ** 2
    model, flat = NuSVR(C=1e5, tol=1e-6).fit(X, y), SVR(C=1e5, epsilon=0, tol=1e-6).fit(X, y)
    assert np.abs(flat.dual_coef_).sum() < 1e5 * 500 / 2
    assert certify(model, X, y).kkt_gap <= 1e-6
    assert_allclose(model.predict(X), flat.predict(X), atol=1e-5)


def test_smo_does_not_run_away_along_the_rounding_errors_of_float32(monkeypatch):
    monkeypatch.setattr(handover, "_try_factor", lambda *_: None)
    monkeypatch.setattr(handover, "_try_margin", lambda *_: False)
    X = np.random.default_rng(0).random((1000, 3))
    y = 10 * np.sin(3 * X[:, 0] * X[:, 1]) + 5 * X[:, 2]
    with pytest.warns(ConvergenceWarning, match="terminated early"):
        model = SVR(C=1e4, epsilon=0, tol=1e-5, max_iter=2_000_000).fit(X, y)
    assert certify(model, X, y).kkt_gap <= 0.03


@pytest.mark.parametrize(("C", "closed"), [(2, False), (100, True)])
@pytest.mark.parametrize("weights", [None, np.resize([1.0, 0.0, 2.5], 2000)])
def test_a_tube_that_closes_on_a_sample_may_or_may_not_on_all_rows(monkeypatch, C, closed, weights):
    monkeypatch.setattr(tube, "closes_on_a_sample", lambda *_: True)
    X, y = noisy(2000, 12)
    model = NuSVR(C=C).fit(X, y, weights)
    budget = model.nu * model.C * (len(y) if weights is None else weights.sum())
    assert (np.abs(model.dual_coef_).sum() < 0.99 * budget) == closed
    assert certify(model, X, y, weights).kkt_gap <= model.tol


def test_a_closed_tube_takes_about_the_steps_of_a_tube_of_width_zero():
    X, y = noisy(2000, 40)
    model, flat = NuSVR(C=30).fit(X, y), SVR(C=30, epsilon=0, tol=5e-4).fit(X, y)
    assert model.n_iter_ <= 1.2 * flat.n_iter_
    assert_allclose(model.predict(X), flat.predict(X), atol=model.tol)
