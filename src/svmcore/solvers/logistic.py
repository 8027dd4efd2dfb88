"""Kernel logistic regression by Newton's method.

    minimise  ½ Σₖ aₖᵀ K aₖ + Σᵢ cᵢ · log-loss(yᵢ, (K a)ᵢ + b)

At the optimum a = c (Y − P) and Σᵢ aᵢ = 0. Let g = c (Y − P) − a, and let W = R Rᵀ be the loss's
Hessian in the outputs once b is eliminated. The Newton step is

    δa = h − R z,   where   (I + Rᵀ K R) z = r,   h = g − R u   and   r = Rᵀ K h − u

for any u. With R u ≈ g, z = 0 stands for a short step, and r is spared the large eigenvalues of K.
Conjugate gradients solve the system, preconditioned with the same matrix for a low-rank K. Its
residual bounds the step's error in the Hessian's norm, and the step's own squared norm, the Newton
decrement, is hᵀ K h + uᵀ u − rᵀ z.

Arrays have a row for each output: one for two classes, else one for each class.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, optimize, special

from svmcore._progress import Report
from svmcore._threads import combinations, inner_products, products_in_parts, sleeping_threads
from svmcore._typing import Array
from svmcore.kernels.pairwise import require_finite
from svmcore.solvers.conjugate_gradients import column_products, conjugate_gradients
from svmcore.solvers.gram import Gram

_FORCING = 0.2  # A step's error, as a share of its norm.
_SETUP_PRODUCTS = 0.5  # What a step's preconditioner may cost at first.
_LEAST_UNKNOWNS, _MOST_UNKNOWNS = 256, 4096  # Of the preconditioner: rank × outputs.
_SLOW_STEP = 24  # Iterations that cost this many preconditioners call for a better one.
_ENTRY_COST, _CALL_COST = 2000, 2e7  # NumPy's share of an iteration, in the units of `Gram`.
_MOST_ITERATIONS = 500  # In one step; the next goes on from there.
_LONGEST_STEP = 1.75  # Early steps fall short. Below 2, the part of a that K ignores still shrinks.
_STALE = 30  # The condition number that a preconditioner may gain by being reused, at most.
_DRIFT_SHARE = 0.01  # Of the last step; the next is seldom smaller.
_SKETCH_REMAINDER = 0.2  # A factor that leaves more of the trace gives a useless start.
_SKETCH_TOL = 0.3  # The sketch's own error is seldom smaller.
_SKETCH_STEPS = 20
_FIRST_STIFFNESS = 0.3  # A penalty times what the factor leaves of K(x, x), in the first step.
_GROWTH, _MOST_GROWTHS = 4, 12  # Of the penalties in a step, which lowers the curvature as much.
_FLAT = 1e-3  # A curvature times K(x, x) below this is too small to divide by.
_CHUNK_ENTRIES = 2**20  # Of the scaled factor, while it is multiplied with itself.
_NEGATIVE = 1e-5  # Well above float32's error in a kernel value.
_ROUNDING = 1e-13

#: Multiplies rows with the kernel matrix; roughly, if the flag allows it.
_Product: TypeAlias = Callable[[Array, bool], Array]

NOT_CONVEX = (
    "The kernel is not positive semi-definite on this data, so kernel logistic regression has no "
    "minimum. Choose another kernel or other parameters; check_mercer tests them."
)


class LogisticSolution(NamedTuple):
    coef: Array
    intercept: Array
    n_iter: int
    converged: bool
    mean_penalty: float


def probabilities(outputs: Array) -> Array:
    """Return the probability that goes with each output."""
    return special.expit(outputs) if len(outputs) == 1 else special.softmax(outputs, axis=0)


def _dot(A: Array, B: Array) -> float:
    return float(np.einsum("ij,ij->", A, B))


class _Curvature:
    """The loss's Hessian W₀ = R₀ R₀ᵀ, with R₀ = diag(root) (I − u uᵀ) in each row of the data.

    Eliminating the intercept leaves W = W₀ − W₀ 1 (1ᵀ W₀ 1)⁺ 1ᵀ W₀, whose root R centres as well.
    """

    def __init__(self, outputs: Array, penalties: Array) -> None:
        P = probabilities(outputs)
        self.unit = np.sqrt(P) if len(P) > 1 else None
        self.root = np.sqrt(penalties * (P if len(P) > 1 else P * special.expit(-outputs)))
        if self.unit is None:
            total = self.root @ self.root.T
        else:
            # A Laplacian. Its diagonal is summed from the rest, since p − p² would cancel.
            total = -(penalties * P) @ P.T
            np.fill_diagonal(total, 0)
            np.fill_diagonal(total, -total.sum(axis=1))
            total += total.trace() / total.size  # Fixes the intercepts' common shift.
        self.inverse_total = np.linalg.pinv(total, _ROUNDING, hermitian=True)

    def _project(self, Z: Array) -> Array:
        return Z if self.unit is None else Z - self.unit * np.einsum("ki,ki->i", self.unit, Z)

    def variances(self) -> Array:
        """Return the trace of W₀ in each row of the data."""
        return (self.root**2 * (1 if self.unit is None else 1 - self.unit**2)).sum(axis=0)

    def weigh(self, V: Array) -> Array:
        """Return W₀ V."""
        return self.root * self._project(self.root * V)

    def shift(self, V: Array) -> Array:
        """Return the intercepts s for which W₀ s has the same sums as V."""
        return self.inverse_total @ V.sum(axis=1, keepdims=True)

    def from_root(self, Z: Array) -> Array:
        """Return R Z."""
        V = self.root * self._project(Z)
        return V - self.weigh(self.shift(V))

    def to_root(self, V: Array) -> Array:
        """Return Rᵀ V."""
        return self._project(self.root * (V - self.shift(self.weigh(V))))

    def preimage(self, V: Array, damping: float) -> Array:
        """Return a Z with R Z ≈ V wherever the curvature is well above `damping`."""
        return self._project(V * self.root / (self.root**2 + damping))

    def _moments(self, features: Array, rows: slice) -> Array:
        """Return the part of [1 F]ᵀ W₀ [1 F] from these rows of the data."""
        n_outputs, width = len(self.root), len(features) + 1
        blocks = np.zeros((n_outputs, width, n_outputs, width))
        whole = blocks.reshape(n_outputs * width, -1)
        step = max(_CHUNK_ENTRIES // len(whole), len(whole))
        for start in range(rows.start, rows.stop, step):
            part = slice(start, min(start + step, rows.stop))
            scaled = np.empty((n_outputs, width, part.stop - start))
            scaled[:, 0] = self.root[:, part]
            np.multiply(self.root[:, None, part], features[:, part], out=scaled[:, 1:])
            for k, lines in enumerate(scaled):
                blocks[k, :, k] += lines @ lines.T
            if self.unit is not None:
                scaled *= self.unit[:, None, part]
                lines = scaled.reshape(len(whole), -1)
                whole -= lines @ lines.T
        return blocks

    def preconditioner(self, features: Array) -> Callable[[Array], Array]:
        """Return Z ↦ (I + Rᵀ F Fᵀ R)⁻¹ Z for F = featuresᵀ, by Woodbury's identity."""
        if not len(features):
            return np.copy
        n_outputs, n = self.root.shape
        size = n_outputs * len(features)
        parts = products_in_parts(functools.partial(self._moments, features), n, n * size**2)
        blocks = functools.reduce(np.add, parts)
        border = blocks[:, 1:, :, 0].reshape(size, n_outputs)
        inner = blocks[:, 1:, :, 1:].reshape(size, size) - border @ self.inverse_total @ border.T
        trace = column_products(self.root, self.root) @ column_products(features, features)
        np.fill_diagonal(inner, inner.diagonal() + 1 + _ROUNDING * trace)
        factor = linalg.cho_factor(inner.T, overwrite_a=True, check_finite=False)

        def precondition(Z: Array) -> Array:
            small = inner_products(self.from_root(Z), features).ravel()
            small = linalg.cho_solve(factor, small, check_finite=False).reshape(n_outputs, -1)
            return Z - self.to_root(combinations(small, features))

        return precondition


class _Point(NamedTuple):
    """The coefficients a, their image K a and the intercepts b; or a step in all three."""

    coef: Array
    image: Array
    intercept: Array
    drift: float = 0.0  # Bounds the error that rough products have left in the image.

    @property
    def outputs(self) -> Array:
        return self.image + self.intercept

    def plus(self, length: float, step: _Point) -> _Point:
        return _Point(
            self.coef + length * step.coef,
            self.image + length * step.image,
            self.intercept + length * step.intercept,
            self.drift + length * step.drift,
        )


class LogisticSolver:
    """Fits one kernel matrix and labels, for any penalties; solves share the low-rank factor.

    `labels` count from 0, and every class has a row.
    """

    def __init__(self, gram: Gram, labels: Array) -> None:
        self.gram = gram
        classes = np.arange(labels.max() + 1)
        self._members = (labels == classes[:, None]).astype(np.float64)
        self._targets = self._members[1:] if len(classes) == 2 else self._members
        self._product_cost = gram.product_cost(len(self._targets))
        affordable = math.sqrt(_SETUP_PRODUCTS * self._product_cost / gram.size)
        self._unknowns = int(np.clip(affordable, _LEAST_UNKNOWNS, _MOST_UNKNOWNS))
        self._features, self._remainder = np.empty((0, gram.size)), 1.0
        self._precondition: Callable[[Array], Array] | None = None
        self._preconditioned_at = np.empty(0)

    @sleeping_threads()
    def solve(
        self,
        penalties: Array,
        start: LogisticSolution | None = None,
        *,
        tol: float = 1e-4,
        max_iter: int = 100,
        report: Report | None = None,
    ) -> LogisticSolution:
        """Take Newton steps until one moves no output by more than `tol`.

        `penalties` are the positive cᵢ; `start` may be the solution for other ones.
        """
        self._penalties, self._precondition = penalties, None
        point = self._approach(start, report)
        point, n_iter, converged = self._descend(point, self._product, tol, max_iter, report)
        if not converged and n_iter < max_iter and self._remainder == math.inf:
            raise ValueError(NOT_CONVEX)
        intercept = point.intercept[:, 0]
        return LogisticSolution(point.coef, intercept, n_iter, converged, penalties.mean())

    def _product(self, V: Array, rough: bool) -> Array:
        return np.ascontiguousarray(self.gram.product(V.T, rough).T)

    def _sketch_product(self, V: Array, rough: bool) -> Array:
        return combinations(inner_products(V, self._features), self._features)

    def _approach(self, start: LogisticSolution | None, report: Report | None) -> _Point:
        """Return a point near the optimum.

        Far from it all rows have curvature, and large penalties would make the system stiff. So
        they begin small, and grow with each step.
        """
        self._update_factor()
        stiffness = self._remainder * float(np.mean(self._penalties * np.abs(self.gram.diagonal)))
        excess = stiffness / _FIRST_STIFFNESS if _FIRST_STIFFNESS < stiffness < math.inf else 1
        if start is not None:
            excess = min(excess, max(self._penalties.mean() / start.mean_penalty / _GROWTH, 1))
        n_steps = min(round(math.log(excess, _GROWTH)), _MOST_GROWTHS)
        self._penalties = self._penalties / _GROWTH**n_steps
        if start is None:
            point = self._first_point()
        else:
            point = _Point(start.coef, self._product(start.coef, False), start.intercept[:, None])
        for _ in range(n_steps):
            point = self._descend(point, self._product, _SKETCH_TOL, 1, report)[0]
            self._penalties, self._precondition = self._penalties * _GROWTH, None
        return point

    def _first_point(self) -> _Point:
        """Return the classes' priors, moved towards the solution for F Fᵀ if that is near K."""
        prior, zeros = (
            np.log(self._members @ self._penalties)[:, None],
            np.zeros_like(self._targets),
        )
        point = _Point(
            zeros, zeros, prior[1:] - prior[0] if len(zeros) == 1 else prior - prior.mean()
        )
        if self._remainder > _SKETCH_REMAINDER or 4 * len(self._features) > self.gram.size:
            return point
        rough = self._descend(point, self._sketch_product, _SKETCH_TOL, _SKETCH_STEPS, None)[0]
        step = _Point(
            rough.coef, self._product(rough.coef, False), rough.intercept - point.intercept
        )
        return point.plus(self._step_length(point, step), step)

    def _descend(
        self, point: _Point, product: _Product, tol: float, max_iter: int, report: Report | None
    ) -> tuple[_Point, int, bool]:
        change = math.inf
        for n_iter in range(1, max_iter + 1):
            if point.drift > max(tol, change * _DRIFT_SHARE) / 2:
                point = _Point(point.coef, product(point.coef, False), point.intercept)
            step = self._newton_step(point, product)
            change = np.abs(step.outputs).max()
            if report:
                report(0, change / tol)
            if max(change, point.drift + step.drift) <= tol:
                return point.plus(1, step), n_iter, True
            if length := self._step_length(point, step):
                point = point.plus(length, step)
            elif self.gram.rough_error:
                self.gram.demand_float64()
                change = 0.0
            elif not self._update_factor():
                break
        return point, n_iter, False

    def _misfit(self, outputs: Array) -> Array:
        return self._penalties * (self._targets - probabilities(outputs))

    def _step_length(self, point: _Point, step: _Point) -> float:
        outputs, move = point.outputs, step.outputs
        linear, square = _dot(step.image, point.coef), _dot(step.image, step.coef)
        return _line_search(
            lambda t: linear + t * square - _dot(move, self._misfit(outputs + t * move))
        )

    def _squared_norm(self, V: Array, image: Array) -> float:
        """Return Vᵀ K V from the image K V."""
        norm = _dot(V, require_finite(image))
        if norm < -_NEGATIVE * math.sqrt(self.gram.size) * self.gram.scale * _dot(V, V):
            raise ValueError(NOT_CONVEX)
        return abs(norm)

    def _update_factor(self) -> bool:
        """Factor K as far as the penalties need and the size allows; say if that was any work."""
        max_rank = min(self._unknowns // len(self._targets), self.gram.largest_rank)
        tolerance = 1 / (1 + self._penalties @ np.abs(self.gram.diagonal) / 16)
        if len(self._features) >= max_rank or not tolerance < self._remainder < math.inf:
            return False
        self._features, self._precondition = np.empty((0, 0)), None  # Frees the old factor.
        factor, self._remainder = self.gram.low_rank(max_rank, tolerance / 2, self._penalties)
        self._features = factor.T
        return True

    def _newton_step(self, point: _Point, product: _Product) -> _Point:
        outputs = point.outputs
        curvature, misfit = _Curvature(outputs, self._penalties), self._misfit(outputs)
        if self.gram.rough_error * curvature.root.max() ** 2 > 1:
            self.gram.demand_float64()
        pull = misfit - point.coef - curvature.weigh(curvature.shift(misfit))
        guess = curvature.preimage(pull, _FLAT / self.gram.scale)
        rest = pull - curvature.from_root(guess)
        rest_image = product(rest, True)
        right = curvature.to_root(rest_image) - guess
        ceiling = self._squared_norm(rest, rest_image) + _dot(guess, guess)
        first_residual = math.sqrt(_dot(right, right))

        def goal(z: Array) -> float:
            decrement = max(ceiling - _dot(z, right.reshape(-1, 1)), 0.0)
            wanted = _FORCING * math.sqrt(decrement)
            return min(max(wanted, _ROUNDING * first_residual), first_residual / 2)

        self._update_factor()
        # Moving the outputs by δ turns the range of Rᵀ F, which costs up to δ² trace(Rᵀ K R).
        trace = float(curvature.variances() @ np.abs(self.gram.diagonal))
        moved = np.abs(outputs - self._preconditioned_at).max() if self._precondition else 0.0
        cheap = self.gram.size * (len(outputs) * len(self._features)) ** 2 < _CALL_COST
        if cheap or not self._precondition or moved**2 * max(trace, _STALE) > _STALE:
            self._precondition = curvature.preconditioner(self._features)
            self._preconditioned_at = outputs
        precondition, shape = self._precondition, right.shape

        def multiply(Z: Array) -> Array:
            image = product(V := curvature.from_root(Z), True)
            if _dot(V, image) < -_dot(Z, Z):  # Conjugate gradients would wander.
                self._squared_norm(V, image)
            return Z + curvature.to_root(image)

        z, n_iter, reached = conjugate_gradients(
            lambda v: multiply(v.reshape(shape)).reshape(-1, 1),
            lambda v: precondition(v.reshape(shape)).reshape(-1, 1),
            right.reshape(-1, 1),
            goal,
            _MOST_ITERATIONS,
        )
        cost = n_iter * (self._product_cost + _ENTRY_COST * z.size + _CALL_COST)
        if not reached or cost > _SLOW_STEP * self.gram.size * self._unknowns**2:
            self._unknowns = min(2 * self._unknowns, _MOST_UNKNOWNS)

        step = rest - curvature.from_root(z.reshape(shape))
        image = product(step, True)
        self._squared_norm(step, image)
        # A rough product's error spreads over all rows; few get four times their share.
        drift = 4 * self.gram.rough_error * math.sqrt(_dot(step, step) / step.size)
        return _Point(step, image, curvature.shift(misfit - curvature.weigh(image)), drift)


def _line_search(slope: Callable[[float], float]) -> float:
    """Return about the minimiser of a convex function of t ≥ 0, from its derivative."""
    at_zero = slope(0.0)
    if not at_zero < 0:
        return 0.0
    at_one = slope(1.0)
    if abs(at_one) <= -at_zero / 10:
        return 1.0
    if at_one < 0 and slope(_LONGEST_STEP) <= 0:
        return _LONGEST_STEP
    bracket = (1.0, _LONGEST_STEP) if at_one < 0 else (0.0, 1.0)
    return optimize.brentq(slope, *bracket, rtol=0.05, disp=False)
