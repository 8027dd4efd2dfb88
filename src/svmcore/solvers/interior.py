"""The L1-penalised squared hinge, by an interior-point method on its dual.

With A the rows of Z and t the targets, both times √(weight / softness), the dual is a projection:

    minimise  ½‖b − t‖²   with  |Aᵀb| ≤ 1  and each bᵢ of the sign of tᵢ

The multipliers of the two bounds on a feature are the positive and negative part of its weight.
Those of the signs say how far each row lies outside the margin. Mehrotra's (1992) predictor and
corrector need about twenty steps however near the problem is to a linear program. A direction
heeds only the features nearest their bounds (Tits, Absil and Woessner 2006), and its length all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.linear_problem import LinearProblem, Watch, inner
from svmcore.solvers.newton_system import cholesky, solve_factored

#: A direction heeds this many features for each row.
FEATURES_PER_ROW = 2
#: The steps of a typical solve, and the most.
TYPICAL_STEPS, MOST_STEPS = 20, 60
#: At this duality gap, as a share of the objective, zero weights stand far apart from the rest.
FINAL_GAP = 1e-11
#: A step goes this share of the way to the boundary: the more, the better the predictor did.
LEAST_SHARE, MOST_SHARE = 0.95, 0.9999
#: Python's calls in a step, in multiplications at BLAS speed.
CALL_COST = 1e7


def interior_cost(n_rows: int, width: int) -> float:
    """Estimate the multiplications at BLAS speed in a solve."""
    heeded = min(width, FEATURES_PER_ROW * n_rows)
    return TYPICAL_STEPS * (CALL_COST + n_rows**2 * (heeded / 2 + n_rows / 4))


def _reach(values: Array, move: Array, share: float) -> float:
    """Return the step, at most 1, that goes this share of the way to the first zero."""
    return share / max((-move / values).max(), share)


class _Pairs(NamedTuple):
    """Complementary pairs: first the upper bounds, then the lower ones, then the signs."""

    slack: Array
    multiplier: Array

    def reach(self, move: _Pairs, share: float = 1.0) -> tuple[float, float]:
        slack, multiplier = (_reach(x, d, share) for x, d in zip(self, move, strict=True))
        return slack, multiplier

    def after(self, move: _Pairs, lengths: tuple[float, float]) -> _Pairs:
        return _Pairs(*(x + length * d for x, d, length in zip(self, move, lengths, strict=True)))

    def mean_product(self) -> float:
        return inner(self.slack, self.multiplier) / len(self.slack)


def _direction(at: _Pairs, aims: Array, root: Design, factor: Array, rest: Array) -> _Pairs:
    """Return Newton's move towards slack·multiplier = aims, where `rest` is t − b."""
    upper, lower, signs = np.split(aims / at.slack, [root.size, 2 * root.size])
    step = solve_factored(factor, rest + signs - root.sum_rows(upper - lower))
    rise = root.product(step)
    slack = np.concatenate([-rise, rise, step])
    return _Pairs(slack, (aims - at.multiplier * slack) / at.slack - at.multiplier)


def solve_interior(problem: LinearProblem, rows: Array, watch: Watch) -> Array:
    """Return the weights for these rows alone, as near the optimum as rounding allows."""
    design, scale = problem.design.restrict(rows), np.sqrt(problem.weight[rows] / problem.softness)
    target = scale * problem.target[rows]
    pull = design.sum_rows(scale * target)
    shrunk, width = 0.5 / max(np.abs(pull).max(), 1.0), len(pull)
    b, outside, room = shrunk * target, target, 1 + np.outer([-shrunk, shrunk], pull)
    parts = inner(b, outside) / len(b) / room
    count = min(width, FEATURES_PER_ROW * len(b))
    features, root = np.arange(width), None
    for _ in range(MOST_STEPS):
        if count < width:
            features = np.sort(np.argpartition(room.min(axis=0), count)[:count])
        if count < width or root is None:
            root = Design(problem.design.take_columns(rows, scale, features))
        at = _Pairs(np.append(room[:, features], b), np.append(parts[:, features], outside))
        mean, objective = at.mean_product(), inner(b, target - b / 2)
        watch(distance := mean * len(at.slack) / (FINAL_GAP * abs(objective)))
        if not distance > 1:
            break
        upper, lower, signs = np.split(at.multiplier / at.slack, [count, 2 * count])
        matrix = np.zeros((len(b), len(b)), order="F")
        root.add_gram(upper + lower, matrix)
        if (factor := cholesky(matrix, 1 + signs)) is None:
            break

        guess = _direction(at, np.zeros(len(at.slack)), root, factor, target - b)
        centring = (at.after(guess, at.reach(guess)).mean_product() / mean) ** 3
        aims = centring * mean - guess.slack * guess.multiplier
        move = _direction(at, aims, root, factor, target - b)
        share = min(max(1 - centring, LEAST_SHARE), MOST_SHARE)
        forward, backward = at.reach(move, share)
        shift = np.outer([-1, 1], design.sum_rows(scale * move.slack[2 * count :]))
        forward = min(forward, _reach(room, shift, share))

        at = at.after(move, (forward, backward))
        b, outside = at.slack[2 * count :], at.multiplier[2 * count :]
        room += forward * shift
        parts = at.mean_product() / room
        parts[:, features] = at.multiplier[: 2 * count].reshape(2, count)
    # Of a weight and its room, one has gone to zero. Compare them in the unit of the mean weight.
    coef = parts[0] - parts[1]
    return coef * (np.abs(coef) > room.min(axis=0) * np.abs(coef).sum() / len(b))
