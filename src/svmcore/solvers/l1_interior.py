"""The L1-penalised squared hinge, by an interior-point method on its dual.

With A the rows of Z and t the targets, both times √(weight / softness), the dual is a projection:

    minimise  ½‖b − t‖²   with  |Aᵀb| ≤ 1  and each bᵢ of the sign of tᵢ

The multipliers of the two bounds on a feature are the positive and negative part of its weight.
Those of the signs say how far each row lies outside the margin. A step's direction heeds only the
features nearest their bounds (Tits, Absil and Woessner 2006), and its length heeds all.
"""

from __future__ import annotations

import functools

import numpy as np

from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.interior import CALL_COST, MOST_STEPS, TYPICAL_STEPS, Pairs, reach
from svmcore.solvers.linear_problem import LinearProblem, Watch, inner
from svmcore.solvers.newton_system import LARGEST_ORDER, cholesky, solve_factored

#: A direction heeds this many features for each row.
FEATURES_PER_ROW = 2
#: At this duality gap, as a share of the objective, zero weights stand far apart from the rest.
FINAL_GAP = 1e-11
#: A solve takes this many rows for each inside the margin. So many more cost next to nothing.
NEAR_ROWS, SPARE_ROWS = 1.5, 40


def _n_heeded(n_rows: int, width: int) -> int:
    return min(width, FEATURES_PER_ROW * n_rows)


def interior_cost(n_rows: int, width: int) -> float:
    """Estimate the multiplications at BLAS speed in a solve."""
    return TYPICAL_STEPS * (CALL_COST + n_rows**2 * (_n_heeded(n_rows, width) / 2 + n_rows / 4))


def _slack_move(root: Design, factor: Array, rest: Array, pushes: Array) -> Array:
    """Return Newton's move of the upper bounds' slacks, the lower ones' and b. `rest` is t − b."""
    upper, lower, signs = np.split(pushes, [root.size, 2 * root.size])
    step = solve_factored(factor, rest + signs - root.sum_rows(upper - lower))
    rise = root.product(step)
    return np.concatenate([-rise, rise, step])


def solve_interior(problem: LinearProblem, rows: Array, watch: Watch) -> Array:
    """Return the weights for these rows alone, as near the optimum as rounding allows."""
    design, scale = problem.design.restrict(rows), np.sqrt(problem.weight[rows] / problem.softness)
    target = scale * problem.target[rows]
    pull = design.sum_rows(scale * target)
    shrunk, width = 0.5 / max(np.abs(pull).max(), 1.0), len(pull)
    b, outside, room = shrunk * target, target, 1 + np.outer([-shrunk, shrunk], pull)
    parts = inner(b, outside) / len(b) / room
    count = _n_heeded(len(b), width)
    features, root = np.arange(width), None
    for _ in range(MOST_STEPS):
        if count < width:
            features = np.sort(np.argpartition(room.min(axis=0), count)[:count])
        if count < width or root is None:
            root = Design(problem.design.take_columns(rows, scale, features))
        at = Pairs(np.append(room[:, features], b), np.append(parts[:, features], outside))
        allowed = FINAL_GAP * abs(inner(b, target - b / 2))
        watch(distance := inner(*at) / allowed)
        if not distance > 1:
            break
        upper, lower, signs = np.split(at.multiplier / at.slack, [count, 2 * count])
        matrix = np.zeros((len(b), len(b)), order="F")
        root.add_gram(upper + lower, matrix)
        if (factor := cholesky(matrix, 1 + signs)) is None:
            break
        move, share = at.next_move(functools.partial(_slack_move, root, factor, target - b))
        forward, backward = at.lengths(move, share)
        shift = np.outer([-1, 1], design.sum_rows(scale * move.slack[2 * count :]))
        forward = min(forward, reach(room, shift, share))

        at = at.after(move, forward, backward)
        b, outside = at.slack[2 * count :], at.multiplier[2 * count :]
        room += forward * shift
        parts = at.mean_product() / room
        parts[:, features] = at.multiplier[: 2 * count].reshape(2, count)
    # Of a weight and its room, one has gone to zero. Compare them in the unit of the mean weight.
    coef = parts[0] - parts[1]
    return coef * (np.abs(coef) > room.min(axis=0) * np.abs(coef).sum() / len(b))


def near_count(n_inside: int, design: Design) -> int:
    return min(int(NEAR_ROWS * n_inside) + SPARE_ROWS, design.size)


def solve_near_rows(problem: LinearProblem, residual: Array, watch: Watch) -> Array:
    """Solve for the rows near the margin, and again with more while others end up inside it."""
    design, depth = problem.design, problem.target * residual
    near, count = np.zeros(design.size, dtype=bool), near_count(int((depth > 0).sum()), design)
    while True:
        near[np.argpartition(-depth, count - 1)[:count]] = True
        coef = solve_interior(problem, np.flatnonzero(near), watch)
        depth = problem.target * (problem.target - design.product(coef))
        if not (depth[~near] > 0).any() or near.sum() + count > LARGEST_ORDER:
            return coef
        depth[near], count = -np.inf, min(int(near.sum()) // 2, int((~near).sum()))
