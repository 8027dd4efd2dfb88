"""NuSVR's dual problem when its tube closes.

A row has one variable above the tube and one below it. If the solution for a tube of width zero
leaves some of the sums unspent, it is NuSVR's too: the two variables cancel in part to use them up.
All of them are then free, and SMO is many times faster on each row's one net variable.
"""

from __future__ import annotations

import numpy as np

from svmcore._typing import Array
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Outcome, Start
from svmcore.solvers.smo import Settings, smo

#: A tube seems closed if the net coefficients take less than this share of the sums.
CLOSED_SHARE = 0.7
#: With C above this many typical targets, a tube tends to close.
LOOSE_BOUND = 100
#: A trial takes one row in so many, if that leaves enough. It costs a few percent of a fit.
TRIAL_STRIDE, LEAST_TRIAL = 8, 128
#: Its gap, as a share of the targets' mean deviation, and its steps for each row.
TRIAL_GAP, TRIAL_STEPS = 0.05, 5


def has_tube(problem: DualProblems) -> bool:
    """Whether this one problem's two groups run over the same points."""
    split = problem.split[0]
    return np.array_equal(problem.index[:split], problem.index[split:])


def net_of(beta: Array) -> Array:
    """Return the sum of each row's two variables."""
    return beta.reshape(2, -1).sum(axis=0)


def net_problem(problem: DualProblems, stride: int = 1) -> DualProblems:
    """Return the problem with a tube of width zero, on one row in `stride`."""
    n_rows = int(problem.split[0])
    above, below = slice(0, n_rows, stride), slice(n_rows, None, stride)
    rows = problem.index[above], problem.target[above], problem.low[below], problem.high[above]
    # With half of tol, the gap holds for both groups together.
    return DualProblems.of(*map(np.ascontiguousarray, rows), tol=problem.tol / 2)


def spent_share(problem: DualProblems, net: Array, stride: int = 1) -> float:
    """Return the share of the sums that a solution of that problem takes."""
    room = problem.high[: problem.split[0]]
    due = problem.sums[0, 0] and problem.sums[0, 0] * (room[::stride].sum() / room.sum())
    return float(np.maximum(net, 0).sum() / due) if due else np.inf


def two_sided(problem: DualProblems, net: Start) -> Start:
    """Return a start from net coefficients. If they overspend, SMO will trim them to the sums."""
    room = problem.high[: len(net.beta)] - np.abs(net.beta)
    spare = problem.sums[0, 0] - np.maximum(net.beta, 0).sum()
    cancelling = room * (spare / room.sum()) if 0 < spare < room.sum() else 0.0
    parts = np.maximum(net.beta, 0) + cancelling, np.minimum(net.beta, 0) - cancelling
    return Start(np.concatenate(parts), np.tile(net.outputs, 2), net.rounding)


def cold_start(problem: DualProblems, start: Start) -> Start:
    """With loose bounds most of the sums go to pairs that cancel, which SMO takes ages to build."""
    reach = LOOSE_BOUND * np.abs(problem.target).sum()
    if start.beta.any() or not 0 < reach < (problem.high - problem.low).sum():
        return start
    zeros = np.zeros(problem.split[0])
    return two_sided(problem, Start(zeros, zeros, np.zeros(1)))


def closes_on_a_sample(operator: KernelOperator, problem: DualProblems, cache_size: float) -> bool:
    """Whether the tube seems closed on some of the rows. It may yet be open on all of them."""
    if problem.split[0] < TRIAL_STRIDE * LEAST_TRIAL:
        return False
    trial = net_problem(problem, TRIAL_STRIDE)
    trial.tol[:] = max(TRIAL_GAP * np.abs(trial.target - trial.target.mean()).mean(), trial.tol[0])
    found = smo(operator, trial, Start.at(trial), TRIAL_STEPS * trial.sizes, Settings(cache_size))
    closed = spent_share(problem, found.beta, TRIAL_STRIDE) < CLOSED_SHARE
    return closed and found.outcome[0] == Outcome.OPTIMAL
