"""Crammer and Singer's multi-class SVM (2001), with a row of W for each class:

    minimise  ½‖W‖² + Σᵢ weightᵢ (maxₘ gₘᵢ − zᵢ·W[yᵢ]),    gₘᵢ = zᵢ·W[m] + (m ≠ yᵢ)

Each row's dual variables are shares p in the simplex Σₘ pₘᵢ = 0, pₘᵢ ≥ −(m = yᵢ), with
βₘᵢ = −weightᵢ pₘᵢ and W = βZ. A class is held where its share is above that bound. The methods are
those of a `LinearProblem`, with projection onto the simplex in the place of clipping to bounds.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from svmcore._native import core
from svmcore._progress import Report
from svmcore._threads import sleeping_threads
from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.linear import CG_PASSES, KINKED_STEPS, call_passes
from svmcore.solvers.linear_problem import Goal, LinearSolution, inner, unwatched
from svmcore.solvers.newton_system import (
    DIAGONAL_SHARE,
    LARGEST_ORDER,
    SMALL_ORDER,
    NewtonSystem,
    cholesky,
    solve_factored,
    solve_inexactly,
)
from svmcore.solvers.stages import Measures, first_smoothing, kink_rounding, run_stages

#: The Hessian's root is written out if it has no more entries than this (50 MB).
LARGEST_ROOT = 4e6
#: The Hessian is built pair by pair of classes if each has this many rows, up to this order.
ROWS_PER_PAIR, LARGEST_BY_PAIRS = 20, 1000
#: So many pairs of a small order take less time than the calls that write out the root.
FEW_PAIRS = 10
#: Up to this width, a Gram matrix costs no more than the conjugate gradient steps that it saves.
LARGEST_PRECONDITIONER = 400
#: The passes of descent that a Newton step is worth if its system can be factorised.
STEP_PASSES = 1
#: Descent watches only the violation. It aims lower if the duality gap is then too wide.
VIOLATION_SHARES = 1.0, 0.1, 0.01
#: So many weights stay in the L2 cache.
CACHED_WEIGHTS = 2**16


def _products(design: Design, coef: Array) -> Array:
    return np.array([design.product(row) for row in coef])


def _sums(design: Design, factors: Iterable[Array], weight: Array) -> Array:
    """Return each class's Σ weight · factor · z, without a table of those products."""
    return np.array([design.sum_rows(row * weight) for row in factors])


def _flat_inner(A: Array, B: Array) -> float:
    return inner(A.ravel(), B.ravel())


def _centre(values: Array, held: Array) -> Array:
    """Apply the derivative of the projection: keep the held classes, less their mean."""
    values = values * held
    values -= held * (values.sum(axis=0) / held.sum(axis=0))
    return values


def _hessian(design: Design, share: Array, held: Array) -> Array:
    """Return the lower triangle of Σ weight J ⊗ zzᵀ, where J is `_centre`.

    J is the mean of the squared differences of held classes; `share` is weight / their number.
    """
    width = design.width
    hessian = np.zeros((len(held) * width,) * 2, order="F")
    spans = [slice(m * width, (m + 1) * width) for m in range(len(held))]
    for m, n in itertools.combinations(range(len(held)), 2):
        gram = np.zeros((width, width), order="F")
        design.add_gram(share * (held[m] & held[n]), gram)
        hessian[spans[m], spans[m]] += gram
        hessian[spans[n], spans[n]] += gram
        hessian[spans[n], spans[m]] = -np.where(gram != 0, gram, gram.T)
    return hessian


def _hessian_root(design: Design, weight: Array, held: Array) -> Design:
    """Return A with AᵀA the same matrix.

    Helmert's contrasts are an orthonormal basis of J: each compares a held class with all before.
    """
    rows, classes = np.nonzero(held.T)
    before = np.arange(len(rows)) - np.searchsorted(rows, rows)
    last = np.flatnonzero(before)
    lengths = before[last] + 1
    ends = np.cumsum(lengths)
    entries = np.arange(ends[-1]) + np.repeat(last + 1 - ends, lengths)
    values = np.ones(len(entries))
    values[ends - 1] = 1 - lengths
    values *= np.repeat(np.sqrt(weight[rows[last]] / (lengths * (lengths - 1))), lengths)
    part = design.take_sparse(rows[entries], values)
    columns = part.indices + np.repeat(classes[entries] * design.width, np.diff(part.indptr))
    shape = len(last), len(held) * design.width
    return Design(sparse.csr_array((part.data, columns, part.indptr[np.append(0, ends)]), shape))


def _solve_implicitly(design: Design, weight: Array, held: Array, right: Array) -> Array:
    """Solve the Newton system by conjugate gradients, with one preconditioner for all classes."""
    typical, factor = weight * held.mean(axis=0), None
    if design.width <= LARGEST_PRECONDITIONER:
        gram = np.zeros((design.width, design.width), order="F")
        design.add_gram(typical, gram)
        factor = cholesky(gram, np.ones(design.width))
    diagonal = 1 + DIAGONAL_SHARE * design.native.sum_squares(typical)

    def multiply(flat: Array) -> Array:
        slopes = _centre(_products(design, flat.reshape(right.shape)), held)
        return flat + _sums(design, slopes, weight).ravel()

    def precondition(flat: Array) -> Array:
        rows = flat.reshape(right.shape)
        return (rows / diagonal if factor is None else solve_factored(factor, rows.T).T).ravel()

    return solve_inexactly(multiply, precondition, right.ravel()).solution


class _Iterate:
    """The point of the problem. Within a stage, the shares project `centre` + gains / smoothing."""

    softness, spread = 0.0, 1.0
    largest_root = LARGEST_ROOT

    def __init__(
        self, design: Design, labels: Array, weight: Array, n_classes: int, beta: Array | None
    ) -> None:
        self.design, self.weight = design, weight
        self.loss = core.JointLoss(weight, labels.astype(np.int32), n_classes)
        self.radius = math.sqrt(design.norms.max())
        self.own = labels == np.arange(n_classes)[:, None]
        self.floor = -self.own.astype(np.int8)
        self.shares = np.zeros(self.own.shape)
        if beta is not None:
            self.shares = self.loss.project(np.ascontiguousarray(-beta / weight))
        self.coef = _sums(design, self.shares, -weight)
        self.smoothing, self.centre, self.shifted = 0.0, self.shares, np.empty(self.own.shape)
        self.gains, self.gradient = np.empty(0), np.empty(0)  # Set by the first `measure`.

    @property
    def beta(self) -> Array:
        return self.shares * -self.weight

    def descend(
        self, limits: tuple[float, float, int, float], report: Report | None
    ) -> tuple[int, bool]:
        """Run coordinate descent; return its epochs and whether they converged."""
        design, coef, n_classes = self.design, self.coef, len(self.coef)
        if not (design.is_sparse and CACHED_WEIGHTS < coef.size < 2**31):
            flat = coef.reshape(-1)
            return self.loss.descend(design.native, limits, self.shares, flat, design.width, report)
        # With a feature's classes side by side, an entry of Z misses the cache once for them all.
        flat = coef.T.flatten()
        outcome = self.loss.descend(self._interleaved.native, limits, self.shares, flat, 1, report)
        coef[:] = flat.reshape(-1, n_classes).T
        return outcome

    @functools.cached_property
    def _interleaved(self) -> Design:
        design, n_classes = self.design, len(self.coef)
        width = self.coef.size - (n_classes - 1) - design.n_offsets
        return design.renumbered(design.X.indices * n_classes, width)

    def begin_stage(self, smoothing: float) -> None:
        self.forecast: tuple[Array, Array] | None = None
        if self.smoothing:
            held = self.shares > self.floor
            change = _sums(self.design, _centre(self.gains, held), self.weight / smoothing)
            self.forecast = held, self.gradient + change
        self.smoothing, self.centre = smoothing, self.shares
        self._respond()

    def _respond(self) -> None:
        """Follow the gains with the shares and the gradient."""
        np.divide(self.gains, self.smoothing, out=self.shifted)
        self.shifted += self.centre
        before, self.shares = self.shares, self.loss.project(self.shifted)
        self.gradient += _sums(self.design, map(np.subtract, self.shares, before), self.weight)

    def _direction(self, held: Array, gradient: Array) -> Array:
        counts = held.sum(axis=0)
        rows = np.flatnonzero(counts > 1)
        if len(rows) == 0:
            return -gradient
        design, held = self.design.restrict(rows), np.ascontiguousarray(held[:, rows])
        weight, counts = self.weight[rows] / self.smoothing, counts[rows]
        n_pairs = len(held) * (len(held) - 1) // 2
        small = n_pairs <= FEW_PAIRS and gradient.size <= SMALL_ORDER
        if small or (len(rows) > ROWS_PER_PAIR * n_pairs and gradient.size <= LARGEST_BY_PAIRS):
            factor = cholesky(_hessian(design, weight / counts, held), np.ones(gradient.size))
            if factor is not None:
                return solve_factored(factor, -gradient.ravel()).reshape(gradient.shape)
        if design.row_entries * (counts * (counts + 1) / 2 - 1).sum() > self.largest_root:
            return _solve_implicitly(design, weight, held, -gradient).reshape(gradient.shape)
        root = _hessian_root(design, weight, held)
        system = NewtonSystem(root, np.ones(root.width))
        return system.solve(np.ones(root.size), 1.0, -gradient.ravel()).reshape(gradient.shape)

    def step(self, precision: float) -> bool:
        forecast, self.forecast = self.forecast, None
        held, gradient = forecast or (self.shares > self.floor, self.gradient)
        # The classes' weights sum to zero. No row resists a common move, so rounding would rule it.
        direction = self._direction(held, gradient - gradient.sum(axis=0) / len(held))
        direction -= direction.sum(axis=0) / len(held)
        descent, smoothing = _flat_inner(self.gradient, direction), self.smoothing
        if not descent < 0:
            return forecast is None
        slope, bend = _products(self.design, direction), _flat_inner(direction, direction)
        slope /= smoothing
        length = self.loss.search(
            self.shifted, self.shares, slope, descent / smoothing, bend / smoothing
        )
        self.coef = self.coef + length * direction
        slope *= length * smoothing
        self.gains += slope
        del slope  # Makes room for the new shares.
        self.gains -= self.gains.max(axis=0)
        self.gradient += length * direction
        self._respond()
        settled = np.array_equal(held, self.shares > self.floor)
        if forecast is not None:
            return settled and abs(length - 1) < 1e-3
        moved = self.shares - self.centre
        proximal = smoothing * inner(self.weight, np.einsum("mi,mi->i", moved, moved))
        return settled or -descent <= precision * proximal

    def measure(self, afresh: bool) -> Measures:
        if afresh:
            # Only differences between a row's gains matter, and near zero they keep their digits.
            self.gains = _products(self.design, self.coef) + ~self.own
            self.gains -= self.gains.max(axis=0)
            self.gradient = self.coef + _sums(self.design, self.shares, self.weight)
        losses = -inner(self.weight, np.einsum("mi,mi->i", self.gains, self.own))
        held = self.shares > self.floor
        return Measures(
            objective=losses + _flat_inner(self.coef, self.coef) / 2,
            row_gap=losses - inner(self.weight, np.einsum("mi,mi->i", self.gains, self.shares)),
            mismatch=math.sqrt(_flat_inner(self.gradient, self.gradient)),
            violation=-float((self.gains * held).min()),
            rounding=kink_rounding(self.weight * (held.sum(axis=0) > 1), self.design, self.coef),
        )


@sleeping_threads()
def solve_crammer_singer(
    design: Design,
    labels: Array,
    weight: Array,
    n_classes: int,
    goal: Goal,
    beta: Array | None = None,
    report: Report | None = None,
) -> LinearSolution:
    """Return W and β, each with a row for each class; `beta` is a starting point."""
    iterate = _Iterate(design, labels, weight, n_classes, beta)
    direct = n_classes * design.width <= LARGEST_ORDER
    passes = KINKED_STEPS * (STEP_PASSES if direct else CG_PASSES) + call_passes(design)
    epochs = 0
    for share in VIOLATION_SHARES:
        limits = share * goal.violation, goal.relative_gap, goal.max_steps - epochs, passes
        more, settled = iterate.descend(limits, report)
        epochs, found = epochs + more, iterate.measure(afresh=True)
        if not settled:
            break
        if found.gap <= found.allowed_gap(goal):
            return LinearSolution(
                iterate.coef, iterate.beta, found.objective, found.gap, epochs, True
            )
    smoothing = first_smoothing(design, weight, iterate.spread, found.violation)
    return run_stages(
        iterate, smoothing, goal, functools.partial(report, 0) if report else unwatched
    )


@sleeping_threads()
def step_from(
    design: Design, labels: Array, weight: Array, start: LinearSolution, goal: Goal
) -> LinearSolution:
    """Take rough Newton steps from any W and β, which need not match."""
    iterate = _Iterate(design, labels, weight, len(start.coef), start.beta)
    iterate.coef = start.coef
    if start.coef.size > LARGEST_BY_PAIRS:  # So large a factor would cost more than most fits.
        iterate.largest_root = 0
    iterate.measure(afresh=True)
    return run_stages(iterate, iterate.spread, goal, unwatched)
