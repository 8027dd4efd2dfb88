"""The parts of the linear solvers against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from svmcore._native import core
from svmcore.kernels.pairwise import dense
from svmcore.solvers import l1, linear, newton, newton_system
from svmcore.solvers.design import Design, compressed_if_empty
from svmcore.solvers.l1_interior import solve_interior, solve_near_rows
from svmcore.solvers.l1_saddle import saddle_rounds
from svmcore.solvers.linear import descend
from svmcore.solvers.linear_problem import Goal, LinearProblem, unwatched
from svmcore.solvers.newton import solve_newton


def design_and_matrix(n_rows, n_features, layout=np.asarray, dtype=np.float64, density=0.3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < density)
    X, index, split = X.astype(dtype), rng.integers(n_rows, size=n_rows), n_rows // 3
    offsets = 2.5 * np.eye(2)[(np.arange(n_rows) >= split).astype(int)]
    return Design(layout(X)).select(index, 2, 2.5, split), np.hstack([X[index], offsets])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("shape", "density"), [((3, 1), 1), ((9000, 27), 0.5), ((700, 200), 0.02)])
def test_design_operations(shape, density, layout, dtype, instruction_set):
    design, Z = design_and_matrix(*shape, layout, dtype, density)
    rng = np.random.default_rng(1)
    w, factor = rng.normal(size=Z.shape[1]), rng.normal(size=len(Z)) * (rng.random(len(Z)) < 0.4)
    rows, gram = np.arange(0, len(Z), 2), np.zeros((design.width,) * 2, order="F")
    design.add_gram(factor, gram, signed=True)
    some = np.r_[0 : design.n_features : 3, design.width - 2, design.width - 1]
    for found, expected in [
        (design.product(w), Z @ w),
        (design.norms, (Z**2).sum(axis=1)),
        (design.sum_rows(factor), factor @ Z),
        (design.native.sum_squares(factor), factor @ Z**2),
        (design.native.sum_normal(factor, w), factor * (Z @ w) @ Z),
        (np.tril(gram), np.tril(Z.T * factor @ Z)),
        (design.take(rows, factor[rows]), (factor[:, None] * Z)[rows]),
        (design.take_sparse(rows, factor[rows]).toarray(), (factor[:, None] * Z)[rows]),
        (dense(design.take_columns(rows, factor[rows], some)), (Z.T * factor)[some][:, rows]),
        (design.restrict(rows).product(w), Z[rows] @ w),
    ]:
        assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("softness", [1.0, 1e-15])
@pytest.mark.parametrize("shape", [(400, 20), (10, 40), (30, 500)])
def test_newton_system_follows_changing_rows(shape, softness, layout):
    design, Z = design_and_matrix(*shape, layout, density=0.3 if shape[1] < 100 else 0.01)
    system, rng = (
        newton_system.NewtonSystem(design, np.ones(design.width)),
        np.random.default_rng(1),
    )
    curvature, right = rng.uniform(1, 2, len(Z)), rng.normal(size=design.width)
    for _ in range(3):
        curvature[rng.integers(len(Z), size=2)] = 0
        _, values, vectors = np.linalg.svd(np.sqrt(curvature)[:, None] * Z)
        values = np.pad(values, (0, design.width - len(values)))
        expected = vectors.T @ (vectors @ right / (1 + values**2 / softness))
        assert_allclose(system.solve(curvature, softness, right), expected, atol=1e-6)


@pytest.mark.parametrize(("softness", "least", "most"), [(1.0, 1e-6, 0.1), (1e-7, 0.0, 1e-6)])
def test_rough_systems_are_iterated_unless_a_factor_is_quicker(softness, least, most):
    design, Z = design_and_matrix(1500, 1000, sparse.csr_array, density=0.004)
    right = np.random.default_rng(1).normal(size=design.width)
    system = newton_system.NewtonSystem(design, np.ones(design.width), rough=True)
    found = system.solve(np.ones(design.size), softness, right)
    residual = right - found - Z.T @ (Z @ found) / softness
    assert least <= np.linalg.norm(residual) / np.linalg.norm(right) <= most


def test_simplex_projection_is_the_nearest_point():
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=2000).astype(np.int32)
    values = rng.normal(size=(5, 2000)).round(1) * 10.0 ** rng.integers(-20, 3, 2000)
    shares = core.JointLoss(np.ones(2000), labels, 5).project(values)
    above, scale = shares + (labels == np.arange(5)[:, None]), np.abs(values).max(axis=0)
    assert above.min() == 0
    assert np.all(np.abs(shares.sum(axis=0)) <= 1e-14 * scale)
    cuts = values - shares
    assert np.all((cuts.max(axis=0) - cuts) * (above > 0) <= 1e-14 * scale)


@pytest.mark.parametrize("largest_order", [3000, 10], ids=["direct", "iterative"])
@pytest.mark.parametrize("sums", [None, (3.0, -1.0)], ids=["penalised", "free"])
@pytest.mark.parametrize("softness", [0.0, 0.5])
def test_both_methods_find_one_solution(softness, sums, largest_order, monkeypatch):
    monkeypatch.setattr(newton_system, "LARGEST_ORDER", largest_order)
    design, Z = design_and_matrix(150, 300, sparse.csr_array, density=0.03)
    rng = np.random.default_rng(1)
    weight, target = rng.uniform(0.1, 0.3, 150), rng.normal(size=150)
    problem = LinearProblem(design, target, weight, -weight, 2 * weight, 0.1, softness, sums)
    goal = Goal(1e-8, max_steps=10**5)
    newton, (descent,) = solve_newton(problem, goal), descend([problem], goal, [None], [1e9], None)
    assert newton.converged
    assert descent.converged
    assert_allclose(newton.coef, descent.coef, atol=1e-6)
    expected = newton.coef if sums is None else np.append(newton.coef[:-2], 2.5 * np.array(sums))
    assert_allclose(newton.beta @ Z, expected, atol=1e-6)


@pytest.mark.parametrize("sums", [None, (3.0, -1.0)], ids=["penalised", "free"])
@pytest.mark.parametrize("epsilon", [0.0, 0.1])
def test_long_descents_meet_the_kkt_conditions(epsilon, sums):
    design, Z = design_and_matrix(400, 260, sparse.csr_array, density=0.05)
    weight, target = np.full(400, 10.0), np.random.default_rng(1).normal(size=400)
    problem = LinearProblem(design, target, weight, -weight, weight, epsilon, 0.0, sums)
    (found,) = descend([problem], Goal(1e-6, max_steps=10**5), [None], [1e9], None)
    assert found.converged
    assert_allclose(found.beta @ Z[:, :-2], found.coef[:-2], atol=1e-9)
    residual = target - Z @ found.coef
    wanted = found.beta + residual
    best = np.clip(wanted - np.clip(wanted, -epsilon, epsilon), -weight, weight)
    assert_allclose(found.beta, best, atol=2e-6)


def test_descent_gains_momentum():
    """Without it, this ridge regression takes over 2,000 epochs."""
    design, Z = design_and_matrix(400, 260, sparse.csr_array, density=0.05)
    target, unbounded = np.random.default_rng(1).normal(size=400), np.full(400, np.inf)
    problem = LinearProblem(design, target, np.full(400, 10.0), -unbounded, unbounded, 0.0, 0.5)
    (found,) = descend([problem], Goal(1e-6, max_steps=10**5), [None], [1e9], None)
    assert found.steps < 900
    expected = np.linalg.solve(Z.T @ Z + np.eye(262) / 20, Z.T @ target)
    assert_allclose(found.coef, expected, atol=1e-4)


def test_further_epochs_stand_in_for_conjugate_gradients(monkeypatch):
    monkeypatch.setattr(linear, "LARGEST_ORDER", 10)
    monkeypatch.setattr(linear, "solve_newton", None)
    design, _ = design_and_matrix(150, 300, sparse.csr_array, density=0.03)
    weight, target = np.ones(150), np.random.default_rng(1).normal(size=150)
    problem = LinearProblem(design, target, weight, -weight, weight)
    (free,) = linear.solve_linear([problem], Goal(1e-8, 1e-8, max_steps=10**5), [None])
    limit = free.steps // 2
    (found,) = linear.solve_linear([problem], Goal(1e-8, 1e-8, max_steps=limit), [None])
    assert_array_equal(found.coef, free.coef)
    assert found.steps == np.ceil((free.steps - limit) / 10)


def test_wrong_sizes_are_refused():
    design, _ = design_and_matrix(10, 3)
    with pytest.raises(ValueError, match="wrong length"):
        design.product(np.ones(3))
    with pytest.raises(ValueError, match="outside"):
        design.select(np.array([10]))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_weights_of_large_features_keep_their_digits(layout):
    rng = np.random.default_rng(0)
    column, beta = 1e6 * rng.random(3000), rng.random(3000)
    X, beta = np.r_[column, 1.0, column][:, None], np.r_[beta, 1e-7, -beta]
    assert Design(layout(X)).weights_of(beta)[0] == pytest.approx(1e-7, rel=1e-9, abs=0)


@pytest.mark.parametrize("order", ["C", "F"])
def test_wide_arrays_of_zeros_are_compressed_unchanged(order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(2000, 500)) * (rng.random((2000, 500)) < 0.1), order=order)
    X[[0, 7, -1]] = 0
    compressed = compressed_if_empty(X)
    assert compressed.nnz == np.count_nonzero(X)
    assert np.array_equal(compressed.toarray(), X)
    assert isinstance(compressed_if_empty(X + 1), np.ndarray)


def l1_problem(n_rows, n_features, layout=np.asarray):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) * 10 ** rng.uniform(-1, 1, n_features)
    X[:, 0], y, weight = 0, rng.choice([-1.0, 1.0], n_rows), rng.uniform(0.5, 5, n_rows)
    bounds = np.where(y < 0, -np.inf, 0), np.where(y > 0, np.inf, 0)
    problem = LinearProblem(Design(layout(X)).select(None, 1), y, weight, *bounds, softness=0.5)
    return problem, np.column_stack([X, np.ones(n_rows)])


def assert_l1_optimal(problem, Z, coef, rows=slice(None)):
    y, Z = problem.target[rows], Z[rows]
    pull = 2 * problem.weight[rows] * y * np.maximum(0, 1 - y * (Z @ coef)) @ Z
    assert_allclose(pull[coef != 0], np.sign(coef[coef != 0]), atol=1e-3)
    assert np.abs(pull).max() <= 1 + 1e-3


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(2, 3), (90, 20), (90, 100), (60, 1000)])
def test_saddle_rounds_meet_the_kkt_conditions(shape, layout):
    problem, Z = l1_problem(*shape, layout)
    start = np.full(Z.shape[1], 1e-3) * Z.any(axis=0)
    rounds = saddle_rounds(problem, start, problem.derivative(start), lambda: None)
    last = next(at for at in rounds if at.iterations > 20_000)
    assert_l1_optimal(problem, Z, last.coef)
    assert_allclose(last.beta, problem.derivative(last.coef), atol=1e-4)
    assert_array_equal(start, 1e-3 * Z.any(axis=0))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(2, 3), (90, 20), (90, 100), (60, 1000)])
def test_interior_point_method_meets_the_kkt_conditions(shape, layout):
    problem, Z = l1_problem(*shape, layout)
    rows = np.flatnonzero(np.arange(len(Z)) % 7 != 3)
    assert_l1_optimal(problem, Z, solve_interior(problem, rows, unwatched), rows)


def test_interior_point_method_takes_in_the_rows_that_it_missed():
    problem, Z = l1_problem(200, 300)
    all_outside = -problem.target
    assert_l1_optimal(problem, Z, solve_near_rows(problem, all_outside, unwatched))


def test_saddle_rounds_need_a_start_other_than_zero():
    problem, _ = l1_problem(20, 30)
    assert not list(saddle_rounds(problem, np.zeros(31), problem.target, lambda: None))


def test_saddle_rounds_can_be_stopped_from_within():
    problem, _ = l1_problem(400, 2000)
    start = np.full(2001, 1e-3)
    with pytest.raises(ZeroDivisionError):
        next(saddle_rounds(problem, start, problem.target, lambda: 1 / 0))


@pytest.mark.parametrize("C", [3, 100])
def test_l1_on_separable_word_counts_takes_few_steps(C):
    rng = np.random.default_rng(0)
    words = (1500 * rng.random(6000) ** 3).astype(int)
    X = sparse.csr_array((np.ones(6000), (np.repeat(np.arange(500), 12), words)), (500, 1500))
    y = np.sign(X @ rng.normal(size=1500))
    bounds = np.where(y < 0, -np.inf, 0), np.where(y > 0, np.inf, 0)
    problem = LinearProblem(Design(X), y, np.full(500, float(C)), *bounds, softness=0.5)
    found = l1.solve_l1(problem, Goal(1e-4, 1e-4), None, unwatched)
    assert found.converged
    assert found.steps <= 15
    assert_l1_optimal(problem, X.toarray(), found.coef)


def test_l1_with_a_feature_for_each_row_takes_few_steps():
    problem, Z = l1_problem(200, 2000)
    found = l1.solve_l1(problem, Goal(1e-4, 1e-4), None, unwatched)
    assert found.converged
    assert found.steps <= 12
    assert_l1_optimal(problem, Z, found.coef)


def tall_problem(epsilon, n_rows=16_000):
    """One-hot columns of falling frequency, so that a sample or a part of the rows lacks some."""
    rng = np.random.default_rng(0)
    levels = np.minimum(rng.geometric(0.3, n_rows), 30) - 1
    X = np.column_stack([rng.standard_t(3, size=(n_rows, 4)), np.eye(30)[levels]])
    target = X @ rng.normal(size=34) + rng.normal(size=n_rows)
    weight = rng.uniform(0.5, 2, n_rows)
    bounds = -weight, weight
    if not epsilon:
        target = np.sign(target)
        bounds = np.minimum(target * weight, 0), np.maximum(target * weight, 0)
    problem = LinearProblem(Design(X).select(None, 1), target, weight, *bounds, epsilon)
    return problem, np.column_stack([X, np.ones(n_rows)])


@pytest.mark.parametrize("epsilon", [0.0, 0.3])
@pytest.mark.parametrize("near_per_curved", [newton.NEAR_PER_CURVED, 0])
def test_rows_left_out_of_a_stage_still_meet_their_conditions(
    monkeypatch, epsilon, near_per_curved
):
    monkeypatch.setattr(newton, "NEAR_PER_CURVED", near_per_curved)
    problem, Z = tall_problem(epsilon)
    found = solve_newton(problem, Goal(1e-6, 1e-8))
    assert found.converged
    assert_allclose(found.coef, found.beta @ Z, atol=1e-6)
    residual = problem.target - Z @ found.coef
    rise = residual - np.where(found.beta >= 0, epsilon, -epsilon)
    fall = residual - np.where(found.beta > 0, epsilon, -epsilon)
    assert rise[found.beta < problem.high].max() <= 1e-6
    assert fall[found.beta > problem.low].min() >= -1e-6


def test_a_stage_that_is_cut_short_reports_its_true_objective():
    problem, Z = tall_problem(0.3)
    for max_steps in range(4, 16):
        found = solve_newton(problem, Goal(1e-9, 1e-9, max_steps))
        losses = np.maximum(np.abs(problem.target - Z @ found.coef) - 0.3, 0)
        objective = found.coef @ found.coef / 2 + problem.weight @ losses
        assert found.objective == pytest.approx(objective, rel=1e-12)


def test_gram_matrix_is_the_same_from_several_threads():
    rng = np.random.default_rng(0)
    X, factor = rng.normal(size=(9000, 120)), rng.normal(size=9000)
    gram = np.zeros((120, 120), order="F")
    with threadpool_limits(3, "svmcore"):
        Design(X).add_gram(factor, gram, signed=True)
    assert_allclose(gram, np.tril(X.T * factor @ X), atol=1e-9)
