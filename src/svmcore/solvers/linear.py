"""The choice between the two methods for a `LinearProblem`.

Coordinate descent needs few passes over well-conditioned data of any width, but may need millions
over other data. Newton's method needs about the same number of steps on any data, but a step
costs a factorisation. So descent gets the time that Newton's method is expected to take, and
hands over as soon as it is not on course to finish in it. Narrow data goes straight to Newton,
unless C is small or it has so few rows that Python's calls are most of a Newton step.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError

import numpy as np

from svmcore._native import core
from svmcore._progress import Report
from svmcore._threads import in_parts, sleeping_threads
from svmcore.solvers.design import BLAS_ADVANTAGE, Design
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution, Watch, inner
from svmcore.solvers.newton import solve_newton
from svmcore.solvers.newton_system import LARGEST_ORDER, TALL, factor_cost

#: Newton steps in a typical solve with a squared loss, and with a kinked one.
SMOOTH_STEPS, KINKED_STEPS = 10, 60
#: The passes that a Newton step takes besides its system, and those of conjugate gradients.
STEP_PASSES, CG_PASSES = 1.0, 30.0
#: With fewer rows than columns, whatever slows descent slows conjugate gradients too.
WIDE_CG_PASSES = 100.0
#: With a squared loss, the taller the data, the fewer they need in all: this many times the columns
#: for each row. They cost so much more if other problems have taken the threads.
TALL_PASSES, LEAST_TALL_PASSES, SHARED_THREADS = 350, 35, 1.6
#: Where a Newton step costs as much as they do, so many epochs may stand in for it.
STEP_EPOCHS = 10
#: An entry of a dense row costs descent as much as this many multiplications cost BLAS.
DENSE_ENTRY_COST = 12
#: Gram matrices' worth of rows that Newton's method adds or removes, from zero and after descent.
COLD_GRAMS, WARM_GRAMS = 2.0, 0.5
#: Even the easiest problem takes descent this many passes.
LEAST_PASSES = 25
#: Descent visits this many entries, counting each row as so many more, in the time of Python's
#: calls for Newton's method on a kinked loss. Fewer passes than this seldom finish narrow data.
CALL_VISITS, ROW_VISITS, LEAST_TRIAL = 4e6, 30, 25
#: Several problems descend side by side, whereas those calls take turns. That is worth so
#: many times the passes, up to a number beyond which few more problems finish.
SIDE_BY_SIDE, MOST_SIDE_BY_SIDE = 2.5, 300
#: Descent also wins with a kinked loss while C‖z‖² is this share of a target for each column.
SOFT = 0.01
#: With a squared loss on so few rows, yet so many for each column, smoothing only adds steps.
FEW_ROWS, ROWS_PER_COLUMN = 600, 10
#: Beyond this C‖z‖² it is needed all the same, to reach the last digits.
MILD_STIFFNESS = 1e8
#: On a smaller design, a step spends most of its time holding Python's lock.
LEAST_SHARED_ENTRIES = 200_000
#: From this order on, BLAS's threads gain more than their spinning costs the passes. On a design
#: with fewer entries than this, it starts none.
THREADED_ORDER, UNTHREADED_ENTRIES = 400, 3000
#: Problems that run side by side may fill this much, and the size of X, with Newton systems.
SPARE_BYTES, MATRIX_COPIES = 200e6, 3
#: What a problem in a batch holds for each row, with its solver's arrays.
BYTES_PER_ROW = 160


def batch_size(design: Design, rows: int) -> int:
    """Return how many problems, each over so many of the design's rows, to hold at once."""
    spare = SPARE_BYTES / 2 + 8 * design.size * design.row_entries
    return max(int(spare / (BYTES_PER_ROW * rows + 8 * design.width)), 1)


def newton_passes(design: Design, smooth: bool) -> float:
    """Estimate the time of Newton's method, in passes of coordinate descent; 0 if it is best."""
    steps, order = SMOOTH_STEPS if smooth else KINKED_STEPS, min(design.size, design.width)
    iterative = steps * (CG_PASSES if design.size > design.width else WIDE_CG_PASSES)
    if order > LARGEST_ORDER:
        return iterative
    entry_cost = BLAS_ADVANTAGE if design.is_sparse else DENSE_ENTRY_COST
    one_pass = design.size * max(design.row_entries, 1) * entry_cost
    gram = design.size * min(design.outer_cost, order * design.row_entries * entry_cost)
    factors = steps * factor_cost(order)
    if COLD_GRAMS * gram + factors <= LEAST_PASSES * one_pass:
        return 0.0
    direct = steps * STEP_PASSES + (WARM_GRAMS * gram + factors) / one_pass
    return min(direct, iterative) if smooth and design.is_sparse else direct


def call_passes(design: Design, n_problems: int = 1) -> float:
    """Return the passes of descent that Python's calls for a kinked loss are worth."""
    passes = CALL_VISITS / (design.size * (design.row_entries + ROW_VISITS))
    if n_problems > 1:
        passes = max(passes, min(SIDE_BY_SIDE * passes, MOST_SIDE_BY_SIDE))
    return passes if passes >= LEAST_TRIAL else 0.0


def _budget(problem: LinearProblem, goal: Goal, n_problems: int) -> float:
    passes = newton_passes(problem.design, problem.softness > 0)
    design = problem.design
    if problem.softness and design.is_sparse and design.size >= TALL * design.width:
        tall = max(TALL_PASSES * design.width / design.size, LEAST_TALL_PASSES)
        return min(passes, tall * (1 if n_problems == 1 else SHARED_THREADS))
    # A goal without a gap comes from a kernel SVM, and descent would repeat SMO's failure.
    if problem.softness or goal.relative_gap == np.inf:
        return passes
    # Where a row's whole weight hardly moves its own output, most go straight to a bound.
    soft = inner(design.norms, problem.weight) <= SOFT * design.width * np.abs(problem.target).sum()
    return max(passes, KINKED_STEPS * STEP_PASSES * soft) + call_passes(design, n_problems)


def _needs_stages(problem: LinearProblem) -> bool:
    design = problem.design
    if not (problem.softness and ROWS_PER_COLUMN * design.width <= design.size <= FEW_ROWS):
        return True
    return bool((design.norms * problem.weight).max() > MILD_STIFFNESS)


def side_by_side(
    solve: Callable[[int, Watch], LinearSolution],
    designs: Sequence[Design],
    report: Report | None,
    finished: int = 0,
) -> list[LinearSolution]:
    """Return ``solve(k, watch)`` for each design: one to a thread, if there are several."""
    solutions: dict[int, LinearSolution] = {}
    waiting, failed = iter(range(len(designs))), threading.Event()

    def work(part: slice) -> None:
        def watch(distance: float) -> None:
            if failed.is_set():
                raise CancelledError
            if report and part.start == 0:  # Only the calling thread reports.
                report(finished + len(solutions), distance)

        try:
            for k in waiting:
                solutions[k] = solve(k, watch)
        except CancelledError:
            pass
        except BaseException:
            failed.set()
            raise

    entries = max(design.size * design.row_entries for design in designs)
    order = max(min(design.size, design.width, LARGEST_ORDER) for design in designs)
    if len(designs) == 1 or entries < LEAST_SHARED_ENTRIES:
        leave_blas = entries < UNTHREADED_ENTRIES or (order >= THREADED_ORDER and len(designs) == 1)
        with contextlib.nullcontext() if leave_blas else sleeping_threads():
            work(slice(0, 1))
    else:
        room = (SPARE_BYTES + 8 * entries) // (MATRIX_COPIES * 8 * order**2)
        try:
            in_parts(work, int(max(min(len(designs), room), 1)), 1e30)
        finally:
            failed.set()
    return [solutions[k] for k in range(len(designs))]


def descend(
    problems: Sequence[LinearProblem],
    goal: Goal,
    starts: Sequence[LinearSolution | None],
    passes: Sequence[float],
    report: Report | None,
) -> list[LinearSolution]:
    """Run coordinate descent on each problem for as long as it is on course for its `passes`."""
    batch = []
    for problem, start, budget in zip(problems, starts, passes, strict=True):
        design, loss, limits = problem.design, problem.loss(), (*goal, budget)
        beta = np.zeros(design.size) if start is None else start.beta.copy()
        coef = np.zeros(design.width) if start is None else start.coef.copy()
        batch.append(
            (design.native, loss, problem.target, design.norms, problem.sums, limits, beta, coef)
        )
    outcomes = zip(batch, core.descend(tuple(batch), report), strict=True)
    return [LinearSolution(coef, beta, *outcome) for (*_, beta, coef), outcome in outcomes]


def _counted_as_steps(found: LinearSolution, limit: int) -> LinearSolution:
    """Count the epochs past the limit as the Newton steps that they stood in for."""
    further = found.steps - limit
    return found._replace(steps=math.ceil(further / STEP_EPOCHS)) if further > 0 else found


def solve_linear(
    problems: Sequence[LinearProblem],
    goal: Goal,
    starts: Sequence[LinearSolution | None],
    report: Report | None = None,
) -> list[LinearSolution]:
    """Solve a batch of problems over one matrix, each from its start if it has one."""
    passes = [_budget(problem, goal, len(problems)) for problem in problems]
    if any(passes):
        limit = int(goal.max_steps)
        dear = all(newton_passes(p.design, True) >= SMOOTH_STEPS * CG_PASSES for p in problems)
        longer = goal._replace(max_steps=limit * (1 + STEP_EPOCHS * dear))
        reached = descend(problems, longer, starts, passes, report)
        starts = [_counted_as_steps(at, limit) for at in reached]
    solutions = {k: at for k, at in enumerate(starts) if at is not None and at.converged}
    left = [k for k in range(len(problems)) if k not in solutions]

    def finish(j: int, watch: Watch) -> LinearSolution:
        problem = problems[left[j]]
        smoothing = None if _needs_stages(problem) else 0.0
        return solve_newton(problem, goal, starts[left[j]], watch, smoothing)

    if left:
        found = side_by_side(finish, [problems[k].design for k in left], report, len(solutions))
        solutions.update(zip(left, found, strict=True))
    return [solutions[k] for k in range(len(problems))]
