"""Solve dual problems by whichever method suits them, in bounded time.

SMO usually needs a few steps a variable, but millions where K is nearly singular at the scale of
the bounds: few or unscaled features, a large C, a small nu. The linear solvers do not mind that,
but need K = FFᵀ with few columns or few nonzeros. So SMO gets as much time as they would take, and
the problems that it has not finished by then are handed over. F is X for the linear kernel, the
monomials for a small polynomial one, and otherwise a pivoted Cholesky factor. Where K has no small
factor but few variables will be free, margin.py takes the problem. SMO has the last word, and
gives the certificate.

Times are estimates from shapes, in nanoseconds; only their ratios matter.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmcore._typing import Array
from svmcore.kernels import KernelOperator
from svmcore.kernels.sources import densify_small
from svmcore.solvers import tube
from svmcore.solvers.dual import DualProblems, Outcome, Solutions, Start
from svmcore.solvers.feature_space import FeatureSpace, monomial_count
from svmcore.solvers.linear import KINKED_STEPS, SPARE_BYTES
from svmcore.solvers.linear_problem import unwatched
from svmcore.solvers.low_rank import pivoted_cholesky
from svmcore.solvers.margin import first_basis, outputs_at, solve_near_margin, too_many_are_free
from svmcore.solvers.newton_system import LARGEST_ORDER
from svmcore.solvers.smo import Settings, smo

# SMO's steps for each variable: on an easy problem, on a hard one, and before it is given up.
_EASY_STEPS, _HARD_STEPS, _MOST_STEPS = 5, 50, 2000
# However few the variables, SMO may take this many steps: some seconds.
_LEAST_LIMIT = 20_000_000
# After the other solvers only rounding errors are left, which SMO removes soon or never.
_POLISHING_STEPS, _LEAST_POLISHING = 20, 200_000
# A factor is tried after so many doublings of SMO's steps.
_CHEAP_FACTORS = (0, 2)
# After so many, a factor or the rounds near the margin may cost so many times those steps.
_LAST_TRY, _LAST_RESORT = 5, 30
# After so many doublings, a margin is given up if the gap is so many times as large.
_LOST_MARGIN, _LOST_RATIO = 3, 5
# Rounds near the margin may cost so many times SMO's steps so far. While a doubling of those takes
# the gap to this share, it soon makes the rounds much cheaper; otherwise they may cost more.
_CAUTIOUS, _BRISK_SHARE, _BOLD = 1.3, 0.4, 4
# They end at so many times that.
_OVERRUN = 6
# What a solve with a factor costs, in typical ones: these problems take many more Newton steps.
_SOLVES_PER_FACTOR = 8
# Coordinate descent beats SMO from the start on data with at most this share of nonzeros.
_SPARSE_SHARE = 0.02
# The most monomials, and the rows for each at which they beat the kernel from the start.
_MOST_MONOMIALS, _ROWS_PER_MONOMIAL = 1000, 200

# A Newton step: Python, each entry of F, and each multiplication of BLAS.
_NEWTON_CALLS, _NEWTON_ENTRY, _MULTIPLICATION = 25_000, 0.15, 0.025
# An SMO step: its own loop, and its share of a round for each entry of a row and of all rows.
_SMO_LOOP, _SMO_ROW_ENTRY, _SMO_ENTRY = 100, 2.5, 2e-4
_SMO_KERNEL_VALUE = 0.12
# An entry that the rounds near the margin read.
_FACTOR_ENTRY = 0.12


def _newton_time(sizes: Array, width: float, row_entries: float) -> Array:
    order = np.minimum(np.minimum(sizes, width), LARGEST_ORDER).astype(float)
    step = _NEWTON_CALLS + _NEWTON_ENTRY * sizes * row_entries + _MULTIPLICATION * order**3 / 6
    return KINKED_STEPS * step + _MULTIPLICATION * sizes * order * row_entries


def _explicit_patience(operator: KernelOperator, sizes: Array) -> Array | None:
    """Return SMO's steps before a handover to the kernel's own features; None if it has none."""
    if operator.kernel.name == "linear":
        X = densify_small(operator.data)
        width = X.shape[1]
        entries = X.nnz / X.shape[0] if sparse.issparse(X) else width
        if entries <= _SPARSE_SHARE * width:
            return np.zeros(len(sizes))
        step = _SMO_LOOP + entries * (_SMO_ROW_ENTRY + _SMO_ENTRY * sizes)
        patience = _newton_time(sizes, width, entries) / step
        return np.where(patience > _EASY_STEPS * sizes, patience, 0)
    if operator.kernel.name == "poly":
        width = monomial_count(operator.kernel, operator.data.shape[1])
        if width <= _MOST_MONOMIALS and 8 * width * operator.shape[0] <= SPARE_BYTES:
            patience = _newton_time(sizes, width, width) / _SMO_LOOP
            return np.where(sizes < _ROWS_PER_MONOMIAL * width, patience, 0)
    return None


def _objectives(problems: DualProblems, at: Start) -> Array:
    kinks = problems.epsilon * problems.total(np.abs(at.beta))
    return problems.total(at.beta * (at.outputs / 2 - problems.target)) + kinks


class _Batch:
    """The problems, their solutions so far, and the limit on each one's steps."""

    solutions: Solutions

    def __init__(
        self, operator: KernelOperator, problems: DualProblems, settings: Settings
    ) -> None:
        self.operator, self.problems, self.settings = operator, problems, settings
        self.limit = np.maximum(_MOST_STEPS * problems.sizes, _LEAST_LIMIT)
        if settings.max_iter >= 0:
            self.limit[:] = min(settings.max_iter, 2**62)

    def begin(self, start: Start, steps: Array) -> None:
        steps = np.minimum(steps, self.limit)
        self.solutions = smo(self.operator, self.problems, start, steps, self.settings)

    def unfinished(self) -> Array:
        found = self.solutions
        return np.flatnonzero((found.outcome == Outcome.STEP_LIMIT) & (found.steps < self.limit))

    def run(self, chosen: Array, start: Start, steps: Array) -> Solutions:
        steps = np.clip(self.limit[chosen] - self.solutions.steps[chosen], 0, steps)
        return smo(self.operator, self.problems.take(chosen), start, steps, self.settings)

    def resume(self, chosen: Array, steps: Array) -> None:
        start = self.solutions.take(self.problems, chosen)
        self.solutions.update(self.problems, chosen, self.run(chosen, start, steps))

    def adopt_if_better(self, chosen: Array, start: Start) -> None:
        """Let SMO finish another method's solution of one problem, and keep the better one."""
        problem, before = self.problems.take(chosen), self.solutions.take(self.problems, chosen)
        after = self.run(chosen, start, self.polishing_steps(chosen))
        lower = _objectives(problem, after) < _objectives(problem, before)
        if lower or after.outcome[0] == Outcome.OPTIMAL:
            self.solutions.update(self.problems, chosen, after)

    def give_up(self, chosen: Array) -> None:
        """Put down to rounding whatever keeps these problems from their tolerance."""
        self.solutions.outcome[np.intersect1d(chosen, self.unfinished())] = Outcome.STALLED

    def conclude(self, k: int, net: Solutions) -> None:
        """Book the work on problem k's net problem, and end likewise if that solved it too."""
        chosen = np.array([k])
        self.solutions.add_work(chosen, net)
        if tube.spent_share(self.problems.take(chosen), net.beta) > 1:
            return
        if net.outcome[0] == Outcome.STEP_LIMIT:
            self.limit[k] = self.solutions.steps[k]
        self.give_up(chosen)

    def polishing_steps(self, chosen: Array) -> Array:
        return np.maximum(_POLISHING_STEPS * self.problems.sizes[chosen], _LEAST_POLISHING)


def _solve_explicitly(batch: _Batch, start: Start, patience: Array) -> None:
    problems, report = batch.problems, batch.settings.report
    everything = np.arange(len(problems))
    # A limit of fewer steps than variables asks for an early stop, which only SMO can make.
    if not patience.any() and (batch.limit >= problems.sizes).all():
        start, steps = FeatureSpace.of(batch.operator).solve(problems, start.beta, report)
        batch.begin(start, batch.polishing_steps(everything))
        batch.solutions.steps[:] = np.minimum(batch.solutions.steps + steps, batch.limit)
        batch.give_up(everything)
        return
    batch.begin(start, np.maximum(patience, _EASY_STEPS * problems.sizes).astype(np.int64))
    if len(chosen := batch.unfinished()):
        beta = batch.solutions.take(problems, chosen).beta
        start, _ = FeatureSpace.of(batch.operator).solve(problems.take(chosen), beta, report)
        polished = batch.run(chosen, start, batch.polishing_steps(chosen))
        batch.solutions.update(problems, chosen, polished)
        batch.give_up(chosen)


def _affordable_rank(size: int, steps: float) -> int:
    """Return the largest rank at which Newton's method takes no longer than these SMO steps."""
    # With its two offsets, a Newton system must still be small enough to factorise.
    rank = min(size, LARGEST_ORDER - 2, int(SPARE_BYTES / (8 * size)))
    while rank > 1 and _newton_time(np.array(size), rank, rank) > _SMO_LOOP * steps:
        rank = int(0.9 * rank)
    return rank


def _try_factor(batch: _Batch, k: int, worth: float) -> None:
    """Hand problem k over if its kernel matrix has a factor that costs `worth` SMO steps."""
    chosen = np.array([k])
    problem, before = batch.problems.take(chosen), batch.solutions.take(batch.problems, chosen)
    points, index = np.unique(problem.index, return_inverse=True)
    rank = _affordable_rank(len(points), worth / _SOLVES_PER_FACTOR)
    factor, remainder = pivoted_cholesky(batch.operator, rank, 0.0, points)
    if not (factor.size and math.isfinite(remainder)):
        return
    space = FeatureSpace(factor)
    # What the factor leaves out of K would move an output by at least about this much.
    error = remainder * space.radius**2 * np.abs(before.beta).max()
    tol = problem.gap_to_reach(batch.solutions.multipliers[k])
    if problem.relative_tol:  # A margin is known only to within the gap.
        tol = max(tol, problem.tol[0] * batch.solutions.gap[k])
    if error > tol:
        return
    local = replace(problem, index=index.astype(np.int32))
    beta = space.solve(local, before.beta, batch.settings.report)[0].beta
    outputs = outputs_at(batch.operator, problem, beta)
    batch.adopt_if_better(chosen, Start(beta, outputs, np.zeros(1)))
    if not remainder:  # The factor was all that float64 knows of K, so nothing can do better.
        batch.give_up(chosen)


def _try_margin(batch: _Batch, k: int, worth: float, boldness: float) -> bool:
    """Solve problem k near its margin if that should cost `boldness` times `worth` SMO steps.

    Returns whether a later try could do more.
    """
    chosen, report = np.array([k]), batch.settings.report
    problem, found = batch.problems.take(chosen), batch.solutions.take(batch.problems, chosen)
    spent = worth * _SMO_LOOP / _FACTOR_ENTRY
    if (basis := first_basis(batch.operator, problem, found, boldness * spent)) is None:
        return True
    watch = functools.partial(report, 0) if report else unwatched
    budget = _OVERRUN * boldness * spent
    start, outcome = solve_near_margin(batch.operator, problem, found, basis, budget, watch)
    batch.adopt_if_better(chosen, start)
    if outcome == Outcome.STALLED:
        batch.give_up(chosen)
    return outcome == Outcome.STEP_LIMIT


def _try_closed_tube(batch: _Batch, k: int) -> bool:
    """If NuSVR's tube seems closed, solve for each row's net variable. Say whether it did."""
    chosen, found = np.array([k]), batch.solutions
    problem = batch.problems.take(chosen)
    if not tube.has_tube(problem):
        return False
    net = tube.net_of(found.take(batch.problems, chosen).beta)
    if not tube.spent_share(problem, net) < tube.CLOSED_SHARE:
        return False
    merged = tube.net_problem(problem)
    solved = solve(batch.operator, merged, Start.at(merged, net), batch.settings)
    batch.adopt_if_better(chosen, tube.two_sided(problem, solved))
    batch.conclude(k, solved)
    return True


def _solve_net_first(batch: _Batch, start: Start) -> Solutions | None:
    """Solve a cold NuSVR for each row's net variable, if its tube closes on a sample."""
    operator, problem, settings = batch.operator, batch.problems, batch.settings
    if len(problem) > 1 or settings.max_iter >= 0 or not tube.has_tube(problem):
        return None
    is_warm = tube.net_of(start.beta).any()
    if is_warm or not tube.closes_on_a_sample(operator, problem, settings.cache_size):
        return None
    merged = tube.net_problem(problem)
    return solve(operator, merged, Start.at(merged), settings)


def _margin_is_lost(batch: _Batch, k: int) -> bool:
    """Whether the gap still exceeds the margin, and too many variables are free for a round.

    A doubling of SMO's steps gains at most about a digit, so the step limit would come first.
    """
    if not batch.problems.relative_tol or batch.settings.max_iter >= 0:
        return False
    chosen, found = np.array([k]), batch.solutions
    problem, beta = batch.problems.take(chosen), found.take(batch.problems, chosen).beta
    margin = np.ptp(found.multipliers[k]) / 2
    return bool(found.gap[k] > _LOST_RATIO * margin) and too_many_are_free(problem, beta)


def _solve_by_kernel(batch: _Batch, start: Start) -> None:
    least = _newton_time(batch.problems.sizes, 1, 1) / _SMO_LOOP
    patience = _HARD_STEPS * batch.problems.sizes + least.astype(np.int64)
    if (net := _solve_net_first(batch, start)) is None:
        batch.begin(start, patience)
    else:
        batch.begin(tube.two_sided(batch.problems, net), patience)
        batch.conclude(0, net)
    found, hopeful = batch.solutions, np.ones(len(batch.problems), dtype=bool)
    open_tube, earlier_gap = hopeful & (batch.settings.max_iter < 0), np.full(len(hopeful), np.inf)
    for doublings in itertools.count():
        if not found.outcome.any() or not len(chosen := batch.unfinished()):
            return
        worth = found.steps + _SMO_KERNEL_VALUE * found.entries / _SMO_LOOP
        for k in chosen[open_tube[chosen]]:
            open_tube[k] = not _try_closed_tube(batch, int(k))
        for k in batch.unfinished() if doublings in _CHEAP_FACTORS else ():
            _try_factor(batch, int(k), worth[k])
        for k in batch.unfinished():
            boldness = _CAUTIOUS if found.gap[k] < _BRISK_SHARE * earlier_gap[k] else _BOLD
            boldness = _LAST_RESORT if doublings == _LAST_TRY else boldness
            hopeful[k] = hopeful[k] and _try_margin(batch, int(k), worth[k], boldness)
        for k in batch.unfinished():
            lost = doublings >= _LOST_MARGIN and _margin_is_lost(batch, int(k))
            if lost or doublings == _LAST_TRY:
                _try_factor(batch, int(k), _LAST_RESORT * worth[k])
            if lost and _margin_is_lost(batch, int(k)):
                batch.limit[k] = found.steps[k]
        if len(chosen := batch.unfinished()):
            earlier_gap = found.gap.copy()
            batch.resume(chosen, found.steps[chosen])


def solve(
    operator: KernelOperator, problems: DualProblems, start: Start, settings: Settings
) -> Solutions:
    """Solve each problem to its tolerance, or say in its outcome why not."""
    batch = _Batch(operator, problems, settings)
    patience = _explicit_patience(operator, problems.sizes)
    if patience is None:
        _solve_by_kernel(batch, start)
    else:
        _solve_explicitly(batch, start, patience)
    return batch.solutions
