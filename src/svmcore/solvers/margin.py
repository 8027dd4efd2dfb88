"""Solve a dual problem by an active-set method, in rounds over the variables near the margin.

With a large C or a small nu, SMO spends millions of steps on a few hundred free variables. Here
they are a basis that is kept at its optimum, however ill-conditioned, while others enter and leave.
A round takes the basis, a sample of the violators and the variables nearest to moving, and holds
the rest. The objective falls with each round (Osuna, Freund and Girosi 1997).

Costs are counted in entries read from a matrix.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from svmcore._native import core
from svmcore._threads import sleeping_threads, without_subnormals
from svmcore._typing import Array
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Outcome, Solutions, Start
from svmcore.solvers.linear_problem import Watch, inner
from svmcore.solvers.low_rank import kernel_diagonal
from svmcore.solvers.stages import EPSILON

#: Two matrices of this order take 200 MB.
LARGEST_ROUND = 3500
#: Besides the basis, a round takes so many variables for each of its members, and so many more.
PER_MEMBER, SPARE = 0.5, 200
#: No round goes below this share of the tolerance, and the last leaves at most this share.
PRECISION, LAST_VIOLATION = 0.1, 0.3
#: Rounds in a row that may gain nothing, before rounding errors are taken to be the cause.
IDLE_ROUNDS = 3
#: Added to K's diagonal, as a share of it, so that a singular block has a factor.
DAMPING = 1e-12
#: A bound on the error of the outputs, in roundoffs of the sum of their terms' sizes.
ROUNDOFFS = 16
#: Bringing in a variable reads the square of the basis's size so many times, and has an overhead.
PIVOT_PASSES, PIVOT_COST = 2.0, 2e4
#: Choosing the first basis, for each unit of its size cubed; and Python's calls in a round.
FIRST_BASIS_COST, ROUND_COST = 0.06, 1e6
#: A sample shows the size of the first basis if it has so many times as many variables.
TELLING_SAMPLE = 1.3


class _Box(NamedTuple):
    """Variables without a kink: `pull` is minus the objective's derivative at `beta`."""

    owner: Array  # the problem's variable that each is a part of
    beta: Array
    low: Array
    high: Array
    pull: Array

    @classmethod
    def of(cls, problem: DualProblems, beta: Array, residual: Array) -> _Box:
        """Split each variable at the kink, if there is one. Hold those with next to no room."""
        held = problem.high - problem.low < EPSILON * np.abs(beta).max()
        low, high = np.where(held, beta, problem.low), np.where(held, beta, problem.high)
        owner, epsilon = np.arange(len(beta)), problem.epsilon[0]
        if not epsilon:
            return cls(owner, beta, low, high, residual)
        above = owner, *np.maximum([beta, low, high], 0), residual - epsilon
        below = owner, *np.minimum([beta, low, high], 0), residual + epsilon
        return cls(*map(np.concatenate, zip(above, below, strict=True)))

    @property
    def free(self) -> Array:
        return (self.low < self.beta) & (self.beta < self.high)

    def violations(self) -> Array:
        """Return how hard each variable pulls in a direction that is open to it."""
        up = np.where(self.beta < self.high, self.pull, -np.inf)
        return np.maximum(up, np.where(self.beta > self.low, -self.pull, -np.inf))

    def take(self, chosen: Array) -> _Box:
        return _Box(*(values[chosen] for values in self))


class Basis(NamedTuple):
    """Variables of a `_Box`, and the Cholesky factor of their block of K, with room to grow."""

    members: Array
    factor: Array


def _groups(problem: DualProblems) -> Array:
    return (np.arange(len(problem.index)) >= problem.split[0]).astype(np.int32)


def outputs_at(operator: KernelOperator, problem: DualProblems, beta: Array) -> Array:
    """Return Kβ. In the order of the classes, the partial sums would be far larger than it is."""
    support = np.random.default_rng(0).permutation(np.flatnonzero(beta))
    return operator.apply(beta[support], problem.index, problem.index[support])


def too_many_are_free(problem: DualProblems, beta: Array) -> bool:
    """Whether the free variables would not fit into a round."""
    return bool(_Box.of(problem, beta, np.zeros(len(beta))).free.sum() + SPARE > LARGEST_ROUND)


@sleeping_threads()
def first_basis(
    operator: KernelOperator, problem: DualProblems, found: Solutions, worth: float
) -> Basis | None:
    """Choose a basis at SMO's solution, or return None if rounds would cost more than `worth`.

    SMO leaves many more variables free than the optimum has. About as many will stay as K has
    directions along which β can move the outputs, so pivoting picks those.
    """
    levels = found.multipliers[0]
    box = _Box.of(problem, found.beta, problem.target - found.outputs - levels[_groups(problem)])
    free, tol = np.flatnonzero(box.free), problem.gap_to_reach(levels)
    n_violators = np.count_nonzero(~box.free & (box.violations() > tol))
    ranks = np.arange(min(len(free), LARGEST_ROUND - SPARE) + 1)
    pivots = len(free) - ranks + n_violators
    costs = pivots * (PIVOT_PASSES * ranks**2 + PIVOT_COST) + FIRST_BASIS_COST * ranks**3.0
    affordable = costs <= worth
    if not affordable.any():
        return None
    count = math.ceil(TELLING_SAMPLE * np.flatnonzero(affordable)[-1])
    sample = np.random.default_rng(0).permutation(free)[: min(count, LARGEST_ROUND)]
    factor = np.empty((min(len(box.beta), LARGEST_ROUND),) * 2, order="F")
    if not len(sample):
        return Basis(sample, factor)
    K = operator.symmetric_block(problem.index[box.owner[sample]])
    # The nearer SMO is to the optimum, the more of its free variables are right.
    visible = math.sqrt(tol * max(found.gap[0], tol)) / np.abs(found.beta).max()
    least_pivot = max(visible, DAMPING * K.diagonal().max())
    factorise = functools.partial(lapack.dpstrf, tol=least_pivot, lower=True, overwrite_a=True)
    L, order, rank, _ = without_subnormals(factorise, K)
    if rank >= len(ranks) or not affordable[rank]:
        return None
    factor[:rank, :rank] = L[:rank, :rank]
    return Basis(sample[order[:rank] - 1], factor)


def _newcomers(violations: Array, basis: Array, least: float, rng: np.random.Generator) -> Array:
    """Return violators, and else the variables nearest to moving, in random order.

    The worst violators lie together, and could move only as far as the basis makes up for them.
    """
    wanted = SPARE + int(PER_MEMBER * len(basis))
    urgency = np.where(violations > least, rng.random(len(violations)) + least, violations)
    urgency[basis] = -np.inf
    count = min(wanted, LARGEST_ROUND - len(basis), int((urgency > -np.inf).sum()))
    return rng.permutation(np.argpartition(-urgency, count - 1)[:count])


def _damped_block(operator: KernelOperator, points: Array) -> Array:
    K = operator.symmetric_block(points)
    sizes = np.abs(K.diagonal())
    K[np.diag_indices_from(K)] += DAMPING * np.where(sizes > 0, sizes, sizes.mean())
    return K


@sleeping_threads()
def solve_near_margin(
    operator: KernelOperator,
    problem: DualProblems,
    found: Solutions,
    first: Basis,
    budget: float,
    watch: Watch,
) -> tuple[Start, Outcome | None]:
    """Improve one problem's feasible β, at a cost of at most about `budget`.

    The outcome is STEP_LIMIT if that did not suffice, None if K is indefinite or too many variables
    are free, and otherwise STALLED: only rounding errors are left.
    """
    index, group, rng = problem.index, _groups(problem), np.random.default_rng(0)
    (basis, factor), beta, levels = first, found.beta, found.multipliers[0]
    outputs = outputs_at(operator, problem, beta)
    lengths = np.sqrt(np.abs(kernel_diagonal(operator, index)))  # of the points in K's space
    travel, idle = inner(np.abs(beta), lengths), 0
    outcome: Outcome | None = Outcome.STALLED
    while idle < IDLE_ROUNDS:
        box = _Box.of(problem, beta, problem.target - outputs - levels[group])
        violations, tol = box.violations(), problem.gap_to_reach(levels)
        longest = lengths[box.owner[basis]].max(initial=0.0)
        resolution = EPSILON * longest * math.sqrt(inner(beta * lengths, beta * lengths))
        vanished = problem.relative_tol and tol < resolution
        if vanished or not violations.max() > LAST_VIOLATION * max(tol, resolution):
            break
        if budget <= 0:
            outcome = Outcome.STEP_LIMIT
            break
        least = PRECISION * max(tol, resolution)
        chosen = np.concatenate([basis, _newcomers(violations, basis, least, rng)])
        part = box.take(chosen)
        points, new = index[part.owner], part.beta.copy()
        K = _damped_block(operator, points)
        state = group[part.owner], part.low, part.high, part.pull, new
        watching = functools.partial(watch, violations.max() / least)
        members, shifts, cost, indefinite = without_subnormals(
            core.pivot, K, factor, len(basis), *state, least, budget, watching
        )
        step = new - part.beta
        gain = inner(step, part.pull - blas.dsymv(0.5, K, step))
        del K  # or the next round would hold two blocks
        if indefinite or len(members) == LARGEST_ROUND or not math.isfinite(gain):
            outcome = None
            break
        parts = box.beta.copy()
        parts[chosen], basis, levels = new, chosen[members], levels + shifts
        beta = np.bincount(box.owner, parts)
        outputs += operator.apply(step[step != 0], index, points[step != 0])
        travel += inner(np.abs(step), lengths[part.owner])
        budget -= ROUND_COST + cost
        idle = 0 if gain > 0 else idle + 1
    return Start(beta, outputs, np.full(1, ROUNDOFFS * EPSILON * travel)), outcome
