"""The outer decomposition on partitions in this process, with a working set of 256 rows."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers import decomposition
from svmcore.solvers.changes import Change, Products
from svmcore.solvers.decomposition import Effort, Problem, solve_partitioned
from svmcore.solvers.dual import DualProblems, Outcome, Start
from svmcore.solvers.handover import solve
from svmcore.solvers.partition import Certify, Partition, Sweep, advance
from svmcore.solvers.smo import Settings

N = 2400
RBF = Kernel("rbf", 0.3)


@pytest.fixture(autouse=True)
def small_working_set(monkeypatch):
    monkeypatch.setattr(decomposition, "WORKING_SET", 256)


class LocalPartitions:
    def __init__(self, X, problem, products, cuts):
        def part(start, stop):
            parts = (values[start:stop] for values in (problem.target, problem.low, problem.high))
            mine = DualProblems.of(np.arange(stop - start), *parts, tol=1, epsilon=problem.epsilon)
            return start, X[start:stop], lambda number: mine, products

        self.partitions = [Partition(k, *part(*run)) for k, run in enumerate(pairwise(cuts))]
        self.states = [{} for _ in self.partitions]
        self.largest_offer = 0

    def exchange(self, requests):
        answers = map(advance, self.partitions, self.states, [requests] * len(self.states))
        self.states, replies = zip(*answers, strict=True)
        offered = sum(len(reply[0].offer.row) for reply in replies if reply[0].offer)
        self.largest_offer = max(self.largest_offer, offered)
        return replies


def generated(n=N, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n)


def classification(y, C=1.0, tol=1e-3, cut=0.0):
    sign = np.where(y > cut, 1.0, -1.0)
    bounds = np.minimum(C * sign, 0), np.maximum(C * sign, 0)
    return DualProblems.of(np.arange(len(y)), sign, *bounds, tol=tol)


def regression(y, C=1.0, epsilon=0.2):
    bound = np.full(len(y), C)
    return DualProblems.of(np.arange(len(y)), y, -bound, bound, tol=1e-3, epsilon=epsilon)


def decomposed(X, problem, kernel=RBF, cuts=None, **settings):
    products, n = Products(kernel), X.shape[0]
    partitions = LocalPartitions(X, problem, products, cuts or [0, n // 3, n // 3 + 1, n])
    stated, effort = [Problem(n, problem.epsilon[0], problem.tol[0])], Effort()
    [(_, solution)] = solve_partitioned(partitions, stated, products, Settings(**settings), effort)
    assert partitions.largest_offer <= 256 + 4 * len(partitions.partitions)
    return solution, effort


def true_gap(X, problem, kernel, solution):
    """Check feasibility, and return the KKT gap from scikit-learn's kernel."""
    parameters = kernel._asdict()
    beta, epsilon = np.zeros(X.shape[0]), problem.epsilon[0]
    beta[solution.model.row] = solution.model.after
    K = pairwise_kernels(X, solution.model.X, kernel.name, filter_params=True, **parameters)
    residual = problem.target - K @ solution.model.after
    assert ((problem.low <= beta) & (beta <= problem.high)).all()
    assert abs(beta.sum()) <= 1e-11 * np.abs(beta).sum()
    rise = (residual - np.where(beta >= 0, epsilon, -epsilon))[beta < problem.high].max()
    fall = (residual - np.where(beta > 0, epsilon, -epsilon))[beta > problem.low].min()
    assert min(rise, fall) - 1e-9 <= solution.multiplier <= max(rise, fall) + 1e-9
    return max(rise - fall, 0.0)


def assert_optimal(X, problem, kernel=RBF, **options):
    solution, effort = decomposed(X, problem, kernel, **options)
    assert solution.outcome == Outcome.OPTIMAL
    assert solution.gap <= problem.tol[0]
    assert solution.gap == pytest.approx(true_gap(X, problem, kernel, solution), abs=1e-9)
    return solution, effort


@pytest.mark.parametrize("state", [classification, regression])
@pytest.mark.parametrize(
    "kernel",
    [RBF, Kernel("rbf", 5.0), Kernel("linear"), Kernel("poly", 0.2, 3, 1), Kernel("sigmoid", 0.05)],
    ids=str,
)
def test_the_reported_gap_is_the_true_one(state, kernel):
    X, y = generated()
    assert_optimal(X, state(y), kernel)


@pytest.mark.parametrize(
    "options",
    [{"C": 300.0}, {"C": 1e-4}, {"tol": 1e-9}, {"cut": 3.5}, {"cut": 3.5, "C": 1e6}],
    ids=str,
)
def test_problems_that_strain_float32_or_the_selection(options):
    X, y = generated()
    assert_optimal(X, classification(y, **options))


def test_partitions_that_each_hold_one_class():
    X, y = generated()
    order = np.argsort(y)
    cuts = [0, *np.searchsorted(y[order], [-2, -1, 0, 0.1, 2]).tolist(), N]
    assert_optimal(X[order], classification(y[order]), cuts=cuts)


def test_sparse_rows_and_a_far_outlier():
    X, y = generated(d=40)
    X[np.abs(X) < 1.5] = 0
    X[7, 3] = 1e25
    assert_optimal(sparse.csr_array(X), classification(y), Kernel("rbf", 0.03))


def test_objective_equals_the_in_process_one_after_few_kernel_passes():
    X, y = generated(12_000)
    problem = classification(y)
    solution, effort = assert_optimal(X, problem)
    whole = solve(KernelOperator(RBF, X), problem, Start.at(problem), Settings())
    model = solution.model
    outputs = KernelOperator(RBF, model.X).apply(model.after)
    objective = model.after @ (outputs / 2 - problem.target[model.row])
    assert objective == pytest.approx(whole.beta @ (whole.outputs / 2 - problem.target), rel=1e-7)
    assert effort.entries < 5 * len(X) * len(model.row)


def test_a_wide_tube_needs_no_support_vector():
    X, y = generated()
    solution, effort = decomposed(X, regression(y, epsilon=100.0))
    assert (len(solution.model.row), effort.rounds, solution.gap) == (0, 0, 0.0)
    assert solution.multiplier == pytest.approx((y.max() + y.min()) / 2)


def test_a_step_limit_leaves_a_feasible_model_with_its_true_gap():
    X, y = generated()
    problem = classification(y)
    solution, _ = decomposed(X, problem, max_iter=300)
    assert (solution.outcome, solution.steps) == (Outcome.STEP_LIMIT, 300)
    assert solution.gap == pytest.approx(true_gap(X, problem, RBF, solution))


def test_a_tolerance_below_rounding_ends_as_a_stall():
    X, y = generated(800)
    solution, _ = decomposed(X, classification(y, tol=1e-18))
    assert solution.outcome == Outcome.STALLED
    assert solution.gap < 1e-10


def test_an_error_beyond_its_bound_has_every_row_recomputed():
    X, y = generated(200)
    problem = regression(y)
    [partition] = LocalPartitions(X, problem, Products(RBF), [0, 200]).partitions
    none = Change.none()
    states, replies = advance(partition, {}, {0: Sweep(none, 1.0, none, 0.0, 0.0)})
    wrong = states[0].admitted._replace(residual=y + 0.1)
    survey = replies[0].survey
    request = Certify(none, 0.0, survey.sure_rise, survey.sure_fall, slack=1e-3)
    after, _ = advance(partition, {0: states[0]._replace(admitted=wrong)}, {0: request})
    np.testing.assert_array_equal(after[0].admitted.residual, y)
    np.testing.assert_array_equal(wrong.residual, y + 0.1)  # The old state is left as it was.


@pytest.mark.parametrize(
    ("d", "gamma", "signed"), [(3, 0.3, True), (3, 1e-3, False), (200, 0.02, True)]
)
def test_float32_errors_stay_within_half_their_bound(d, gamma, signed):
    X, y = generated(d=d)
    change = Change(np.arange(N), np.zeros(N), y if signed else np.abs(y), X)
    products, rows = Products(Kernel("rbf", gamma)), np.arange(N)
    rough, bound = products.of(X, rows, change, allowed_error=1.0)
    exact, no_bound = products.of(X, rows, change, allowed_error=0.0)
    assert no_bound == 0 < np.abs(rough - exact).max() < bound / 2


def test_net_change_keeps_first_and_last_values_and_drops_round_trips():
    X = np.arange(10.0)[:, None]

    def change(row, before, after):
        return Change(np.array(row), np.array(before, float), np.array(after, float), X[row])

    net = Change.net(
        [change([2, 5], [0, 1], [3, 0]), Change.none(), change([1, 2, 5], [0, 3, 0], [7, 4, 1])]
    )
    assert [field.tolist() for field in net] == [[1, 2], [0, 0], [7, 4], [[1], [2]]]
