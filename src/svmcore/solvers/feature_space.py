"""The kernel SVMs' dual problems, solved as linear models where K = FFᵀ and F is at hand."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import special
from sklearn.preprocessing import PolynomialFeatures

from svmcore._progress import Report
from svmcore._typing import Array, Matrix
from svmcore.kernels import Kernel, KernelOperator
from svmcore.kernels.pairwise import dense
from svmcore.kernels.sources import densify_small
from svmcore.solvers.design import Design
from svmcore.solvers.dual import DualProblems, Start
from svmcore.solvers.linear import batch_size, solve_linear
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution, inner
from svmcore.solvers.newton import solve_newton
from svmcore.solvers.stages import EPSILON

#: A KKT gap is at most twice the violation; the rest is room for restoring the sums exactly.
VIOLATION_SHARE = 0.3
#: Data is centred, in a copy, if its centre's squared norm is this share of a row's.
FAR_SHARE = 0.99
#: A tolerance relative to the margin is met by solving again with the margin found, so many times.
MARGIN_ROUNDS = 4
#: Newton steps for each, beyond which it wanders among rounding errors; and the least aim, in
#: roundoffs of an output, with which to look for a margin that has not shown itself.
MARGIN_STEPS, LEAST_AIM = 400, 1000
#: Ties are broken if they leave this share of the variables free, beyond those that must be.
TIED_SHARE = 0.02
#: Newton steps for that. The tied solution is as good, so it is worth no more.
TIE_STEPS = 200


def monomial_count(kernel: Kernel, n_features: int) -> float:
    """Return the width of a polynomial kernel's feature map; infinite if it has no real one."""
    if kernel.name != "poly" or kernel.coef0 < 0 or kernel.degree < 1:
        return math.inf
    return float(special.comb(n_features + (kernel.coef0 > 0) + kernel.degree - 1, kernel.degree))


def monomials(kernel: Kernel, X: Matrix) -> Array:
    """Return F with FFᵀ = (gamma XXᵀ + coef0)^degree, by the multinomial theorem."""
    roots = math.sqrt(kernel.gamma) * np.asarray(dense(X), dtype=np.float64)
    if kernel.coef0 > 0:
        roots = np.column_stack([roots, np.full(len(roots), math.sqrt(kernel.coef0))])
    expansion = PolynomialFeatures((kernel.degree, kernel.degree), include_bias=False).fit(roots)
    orders = special.gammaln(kernel.degree + 1) - special.gammaln(expansion.powers_ + 1).sum(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        features = np.asarray(expansion.set_output(transform="default").transform(roots))
        features *= np.exp(orders / 2)
    return features


class FeatureSpace:
    """Features F, with K = (F − origin)(F − origin)ᵀ. With an origin, β must sum to zero."""

    def __init__(self, features: Matrix, origin: Array | None = None) -> None:
        self.design = Design(features).without_empty_features()
        self.origin = None if origin is None else origin[self.design.inputs]
        if origin is not None and inner(origin, origin) > FAR_SHARE * self.design.norms.mean():
            self.design, self.origin = Design(features - origin), None
        self.radius = math.sqrt(self.design.norms.mean()) or 1.0
        if not self.radius < 1e50:
            raise OverflowError("kernel values exceed the range of float64")

    @classmethod
    def of(cls, operator: KernelOperator) -> FeatureSpace:
        """Return the space of a linear or polynomial kernel."""
        if operator.kernel.name == "linear":
            return cls(densify_small(operator.data), operator.origin)
        return cls(monomials(operator.kernel, operator.data))

    def outputs(self, index: Array, beta: Array) -> Array:
        """Return Kβ for variables at the points `index`."""
        design = self.design.select(index, 1)
        coef = design.weights_of(beta)
        total, coef[-1] = coef[-1], 0
        if self.origin is None:
            return design.product(coef)
        coef[:-1] -= total * self.origin
        coef[-1] = -inner(self.origin, coef[:-1])
        return design.product(coef)

    def _state(self, problems: DualProblems, k: int) -> tuple[Array | slice, LinearProblem]:
        """Return the positions of problem k's variables that can move, and their problem."""
        own = slice(*problems.offsets[k : k + 2])
        movable = problems.low[own] < problems.high[own]
        at = own if movable.all() else own.start + np.flatnonzero(movable)
        split = int(np.count_nonzero(movable[: problems.split[k]]))
        sums = tuple(problems.sums[k, np.array([split > 0, split < movable.sum()])])
        design = self.design.select(problems.index[at], len(sums), self.radius, split)
        target, low, high = problems.target[at], problems.low[at], problems.high[at]
        return at, LinearProblem(
            design, target, high - low, low, high, problems.epsilon[k], 0, sums
        )

    def solve(
        self, problems: DualProblems, beta: Array, report: Report | None = None
    ) -> tuple[Start, Array]:
        """Solve the problems from β. Returns a start for SMO to certify, and the steps taken."""
        found, steps = np.zeros(len(beta)), np.zeros(len(problems), dtype=np.int64)
        outputs, step = np.zeros(len(beta)), batch_size(self.design, int(problems.sizes.max()))
        movable = np.flatnonzero(problems.total(problems.high - problems.low))
        for first in range(0, len(movable), step):
            numbers = movable[first : first + step].tolist()
            places, batch = zip(*(self._state(problems, k) for k in numbers), strict=True)
            starts = [_resume(problem, beta[at]) for at, problem in zip(places, batch, strict=True)]
            tol = float(problems.tol[numbers].min())
            solver = _solve_to_margin if problems.relative_tol else _solve_sparsely
            for k, at, solution in zip(
                numbers, places, solver(batch, tol, starts, report), strict=True
            ):
                found[at], steps[k] = solution.beta, solution.steps
                own = slice(*problems.offsets[k : k + 2])
                outputs[own] = self.outputs(problems.index[own], found[own])
        return Start(found, outputs, np.zeros(len(problems))), steps


def _free(problem: LinearProblem, beta: Array) -> Array:
    return (beta > problem.low) & (beta < problem.high) & (beta != 0)


def _resume(problem: LinearProblem, beta: Array) -> LinearSolution | None:
    """Return the point of β, with the offsets that its free variables suggest; None for zero."""
    if not beta.any():
        return None
    design, beta = problem.design, np.clip(beta, problem.low, problem.high)
    coef = design.weights_of(beta)
    coef[design.n_features :] = 0
    levels = problem.target - design.product(coef) - problem.epsilon * np.sign(beta)
    free = _free(problem, beta)
    for g, group in enumerate([slice(design.split), slice(design.split, None)][: design.n_offsets]):
        telling = levels[group][free[group]] if free[group].any() else levels[group]
        coef[design.n_features + g] = np.median(telling) / design.offset_scale
    return LinearSolution(coef, beta)


def _break_ties(problem: LinearProblem, solution: LinearSolution, room: float) -> LinearSolution:
    """Return a solution with few free variables, whose violation is within `room`.

    Rows that tie on the margin share their β evenly, which makes them all support vectors. Moving
    each target a little leaves one solution, at a vertex.
    """
    design, n_free = problem.design, int(_free(problem, solution.beta).sum())
    if n_free <= design.width + TIED_SHARE * design.size:
        return solution
    nudges = np.random.default_rng(0).uniform(-room / 2, room / 2, design.size)
    nudged = problem._replace(target=problem.target + nudges)
    goal = Goal(room * TIED_SHARE / 4, max_steps=TIE_STEPS)
    vertex = solve_newton(nudged, goal, solution, smoothing=room)
    return vertex._replace(steps=solution.steps + vertex.steps) if vertex.converged else solution


def _solve_sparsely(
    problems: Sequence[LinearProblem],
    tol: float,
    starts: Sequence[LinearSolution | None],
    report: Report | None,
) -> list[LinearSolution]:
    goal = Goal(VIOLATION_SHARE * tol)
    solutions = zip(problems, solve_linear(problems, goal, starts, report), strict=True)
    return [_break_ties(problem, solution, goal.violation) for problem, solution in solutions]


def _solve_to_margin(
    problems: Sequence[LinearProblem],
    tol: float,
    starts: Sequence[LinearSolution | None],
    report: Report | None,
) -> list[LinearSolution]:
    """Solve to `tol` times half the distance between the two offsets."""
    scales = [p.design.offset_scale**2 * math.sqrt(inner(p.weight, p.weight)) for p in problems]
    points, aims = list(starts), np.array(scales) * tol / 100
    left = list(range(len(problems)))
    for _ in range(MARGIN_ROUNDS):
        aim = float(aims[left].min())
        goal, chosen = (
            Goal(VIOLATION_SHARE * aim, max_steps=MARGIN_STEPS),
            [problems[k] for k in left],
        )
        found = solve_linear(chosen, goal, [points[k] for k in left], report)
        for k, solution in zip(left, found, strict=True):
            margin = problems[k].design.offset_scale * (solution.coef[-1] - solution.coef[-2]) / 2
            wanted = max(tol * margin, tol * aim, EPSILON * scales[k])
            vanished = margin < aim and wanted < LEAST_AIM * EPSILON * scales[k]
            again = wanted < aim and solution.converged and not vanished
            aims[k] = wanted / 2 if again else math.inf
            points[k] = solution._replace(converged=False)
        if not (left := [k for k in left if aims[k] < math.inf]):
            break
    return [point for point in points if point is not None]
