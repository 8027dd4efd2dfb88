"""The leading eigenpairs of the centred matrix H K H, with H = I − 1 1ᵀ / n.

A low-rank factor of K gives the answer outright if it is exact. Otherwise it gives the start and
the preconditioner of a block Davidson iteration: Rayleigh-Ritz over a basis that grows by the
preconditioned residuals. Late additions are small corrections, so their products can be rough; the
error that they bring is tracked, and cleared by an exact product when it matters.

Small matrices are stored, and go to LAPACK or to Lanczos's method.

Inside this file vectors are rows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from svmcore._progress import Report
from svmcore._threads import combinations, inner_products, sleeping_threads
from svmcore._typing import Array
from svmcore.solvers.conjugate_gradients import column_norms
from svmcore.solvers.gram import Gram
from svmcore.solvers.lanczos import lanczos_pairs

DEFAULT_TOL, DEFAULT_MAX_ITER = 1e-8, 500
LARGEST_DENSE = 32_000  # Beyond this, LAPACK's 32-bit workspace sizes overflow.
_ALWAYS_DENSE = 360  # Rows that LAPACK decomposes in a few milliseconds.
_DENSE_SHARE = 16  # LAPACK also wins for more than n / 16 eigenpairs.
_DENSE_FALLBACK = 8000  # Rows whose matrix and vectors take 1 GB.
_DENSE_COST = 3  # Times n³, in the units of `Gram`.
# What a step spends besides its product: times its width cubed, and times n and its width squared.
_RITZ_COST, _BASIS_COST = 1500, 100
# The usual steps if the factor's least value is below this share of the last wanted, and if not.
_STEEP, _STEEP_STEPS, _FLAT_STEPS = 0.1, 9, 18
# After this share of LAPACK's cost the steps' rate tells; later it rises by about this factor.
_TELLING_SHARE, _ACCELERATION = 0.2, 2
# Up to these rows, of cheap entries and of costly ones, Lanczos on the stored matrix is quicker.
_LANCZOS_ROWS, _COSTLY_LANCZOS_ROWS, _COSTLY_ENTRY = 1500, 3000, 100
_SPARE = 4  # Extra Ritz vectors, which widen the gap below the wanted ones.
_BLOCKS = 6  # The basis restarts when it holds this many blocks.
_SETUP_PRODUCTS = 0.5  # What the low-rank factor may cost.
_START_NOISE = 1e-3  # Gives the start a part along any eigenvector that the factor missed.
_START_ERROR = 16  # The start's error, in the factor's least value over the last wanted one.
_LEAST_GAP = 0.1  # The preconditioner's poles keep this relative distance from a Ritz value.
_LEAST_LEAD = 3  # Of a Ritz value over the factor's least, for the preconditioner to help.
_ROUNDING = 1e-14


class Spectrum(NamedTuple):
    """Falling eigenvalues, their unit vectors as columns, and the mean of K v for each v."""

    values: Array
    vectors: Array
    means: Array
    n_iter: int = 1
    converged: bool = True


def centred_eigenpairs(
    gram: Gram,
    count: int | None,
    *,
    dense: bool = False,
    by_magnitude: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    report: Report | None = None,
) -> Spectrum:
    """Return `count` pairs with ‖H K H v − λ v‖ ≤ tol · λ; None means all that may be non-zero.

    They are the algebraically largest, or the largest `by_magnitude`. `dense` forces LAPACK.
    """
    n = gram.size
    if dense or n <= _ALWAYS_DENSE:
        return _dense_pairs(gram, count or n, by_magnitude)
    few = count is not None and count <= n // _DENSE_SHARE
    small = n <= (_COSTLY_LANCZOS_ROWS if gram.entry_cost >= _COSTLY_ENTRY else _LANCZOS_ROWS)
    low_rank = gram.is_linear and gram.features.shape[1] <= n // _DENSE_SHARE
    suits_lanczos = few and small and not (by_magnitude or low_rank)
    if count and suits_lanczos and (pairs := lanczos_pairs(gram.dense(), count, tol, max_iter)):
        return Spectrum(*pairs)
    rank = n // _DENSE_SHARE
    if count is not None and few:
        affordable = _SETUP_PRODUCTS * gram.product_cost(count) / (2 * n)
        rank = max(3 * (count + _SPARE), int(math.sqrt(affordable)))
    sketch = _Sketch(gram, rank)
    if sketch.exact:
        return sketch.pairs(count or max(len(sketch.values), 1))
    if count is not None and few:
        (least, last), patience = sketch.least_and_last(count), _patience(gram, count)
        if patience >= (_STEEP_STEPS if least < _STEEP * last else _FLAT_STEPS):
            found = _davidson(gram, sketch, count, by_magnitude, tol, max_iter, patience, report)
            if found.converged or found.n_iter == max_iter:
                return found
    del sketch
    return _dense_pairs(gram, count or n, by_magnitude)


def _patience(gram: Gram, count: int) -> float:
    """Return the Davidson steps that LAPACK would cost."""
    n, width = gram.size, count + _SPARE
    step = gram.product_cost(count) + width**2 * (_RITZ_COST * width + _BASIS_COST * n)
    return _DENSE_COST * n**3 / step if n <= _DENSE_FALLBACK else math.inf


def _is_hopeless(gaps: list[float], patience: float) -> bool:
    """Whether the recent rate forecasts more than `patience` further steps."""
    done = len(gaps)
    if done < max(_TELLING_SHARE * patience, 3):
        return False
    earlier, least = min(gaps[: done // 2]), min(gaps)
    left, gained = math.log(least), math.log(earlier / least)
    return left * (done - done // 2) > _ACCELERATION * gained * patience or done > 2 * patience


def _leading(values: Array, count: int, by_magnitude: bool) -> Array:
    return np.argsort(-np.abs(values) if by_magnitude else -values, kind="stable")[:count]


def _dense_pairs(gram: Gram, count: int, by_magnitude: bool) -> Spectrum:
    n = gram.size
    if n > LARGEST_DENSE:
        raise ValueError(
            f"A dense eigendecomposition takes at most {LARGEST_DENSE} rows, got {n}. Set "
            f'n_components to at most {n // _DENSE_SHARE} and eigen_solver to "auto".'
        )
    K = gram.dense()
    means = K.mean(axis=0)
    K -= means
    K -= K.mean(axis=1, keepdims=True)
    values = np.empty(0)
    if 5 * count < n and not by_magnitude:
        values, vectors = linalg.eigh(K, subset_by_index=(n - count, n - 1), check_finite=False)
    if len(values) < count:  # LAPACK's subset can come back short if eigenvalues cluster.
        values, vectors = linalg.eigh(K, driver="evd", overwrite_a=True, check_finite=False)
    order = _leading(values, count, by_magnitude)
    vectors = vectors[:, order]
    return Spectrum(values[order], vectors, means @ (vectors - vectors.mean(axis=0)))


def _orthonormal(block: Array, basis: Array) -> Array:
    """Return orthonormal, centred rows that span what `block` adds to the orthonormal `basis`."""
    for _ in range(2):  # The second round removes the rounding errors of the first.
        block = block / (column_norms(block.T)[:, None] + np.finfo(float).tiny)
        block -= block.mean(axis=1, keepdims=True)
        block -= combinations(inner_products(block, basis), basis)
        squares, axes = np.linalg.eigh(inner_products(block, block))
        new = squares > 100 * _ROUNDING
        block = combinations((axes[:, new] / np.sqrt(squares[new])).T, block)
    return block


class _Sketch:
    """The eigenpairs of the centred low-rank factor, with vectors ``axes @ features``."""

    @sleeping_threads()
    def __init__(self, gram: Gram, rank: int) -> None:
        factor, remainder = gram.low_rank(rank, _ROUNDING / 10)
        self.exact, self.size = remainder <= _ROUNDING / 10, gram.size
        self.centre = factor.mean(axis=0)
        factor -= self.centre
        values, axes = np.linalg.eigh(inner_products(factor.T, factor.T))
        order = np.flatnonzero(values > _ROUNDING * values.max(initial=0))[::-1]
        self.features, self.values = factor.T, values[order]
        self.axes = (axes[:, order] / np.sqrt(self.values)).T

    def least_and_last(self, count: int) -> tuple[float, float]:
        """Return the least value and the last wanted one; zero for any that the factor lacks."""
        return self.values[-1:].sum(), self.values[count - 1 : count].sum()

    def vectors(self, count: int) -> Array:
        """Return the leading vectors, and rows of zeros for those that the factor lacks."""
        vectors = np.zeros((count, self.size))
        vectors[: len(self.values)] = combinations(self.axes[:count], self.features)
        return vectors

    def pairs(self, count: int) -> Spectrum:
        """Return the leading pairs, completed from the null space."""
        known, vectors = min(count, len(self.values)), self.vectors(count).T
        if known < count:
            vectors[:, known:] = np.random.default_rng(0).normal(size=(self.size, count - known))
            vectors[:, known:] = np.linalg.qr(vectors)[0][:, known:]
        values = np.pad(self.values[:known], (0, count - known))
        return Spectrum(values, vectors, self.centre @ (self.features @ vectors))

    def correct(self, residuals: Array, ritz_values: Array, skip: int) -> Array:
        """Apply θ (θ − F Fᵀ)⁻¹ to each residual, leaving out the first `skip` eigenvectors."""
        values, axes, theta = self.values[skip:], self.axes[skip:], np.abs(ritz_values)[:, None]
        gains = values / np.maximum(theta - values, _LEAST_GAP * np.maximum(theta, values))
        # F's last values are about as large as those that it lacks, beside which θ must stand out.
        gains *= _LEAST_LEAD * values[-1:] < theta
        along = inner_products(residuals, self.features) @ axes.T
        return residuals + combinations((gains * along) @ axes, self.features)


class _Subspace:
    """An orthonormal basis B, the centred images of B under K, and the error of each image."""

    def __init__(self, gram: Gram, capacity: int) -> None:
        self.gram, self.size, self.capacity = gram, 0, capacity
        self._basis, self._images = np.empty((2, capacity, gram.size))
        self._means, self._errors = np.empty((2, capacity))
        self._projected = np.empty((capacity, capacity))

    def extend(self, block: Array, rough: bool) -> int:
        """Add what is new in `block`, and return the number of vectors added."""
        block = _orthonormal(block, self._basis[: self.size])
        if not len(block):
            return 0
        new = slice(self.size, self.size + len(block))
        self.size, images = new.stop, self._images[new]
        self._basis[new], images[:] = block, self.gram.product(block.T, rough).T
        self._means[new], self._errors[new] = images.mean(axis=1), rough * self.gram.rough_error
        images -= self._means[new, None]
        # Older images are the more exact, and symmetry lets them give the new rows.
        self._projected[new, : self.size] = inner_products(block, self._images[: self.size])
        return len(block)

    def ritz(self, count: int, by_magnitude: bool) -> tuple[Array, Array]:
        """Return the leading Ritz values, and their vectors' coordinates as rows."""
        values, axes = np.linalg.eigh(self._projected[: self.size, : self.size])
        order = _leading(values, count, by_magnitude)
        return values[order], axes[:, order].T

    def combine(self, axes: Array) -> tuple[Array, Array, Array, Array]:
        """Return the vectors with these coordinates, and their images, means and errors."""
        used = slice(self.size)
        errors = np.sqrt(axes**2 @ self._errors[used] ** 2)
        vectors, images = (combinations(axes, rows[used]) for rows in (self._basis, self._images))
        return vectors, images, axes @ self._means[used], errors

    def restart(self, values: Array, axes: Array) -> None:
        """Keep only these Ritz pairs."""
        kept = slice(len(values))
        combined = self.combine(axes)
        self._basis[kept], self._images[kept], self._means[kept], self._errors[kept] = combined
        self.size, self._projected[kept, kept] = len(values), np.diag(values)


@sleeping_threads()
def _davidson(
    gram: Gram,
    sketch: _Sketch,
    count: int,
    by_magnitude: bool,
    tol: float,
    max_iter: int,
    patience: float,
    report: Report | None,
) -> Spectrum:
    width = count + _SPARE
    space = _Subspace(gram, _BLOCKS * max(width, 4 * _SPARE))
    noise = np.random.default_rng(0).uniform(-1, 1, (width, gram.size))
    # An exact start is wasted if the rough products of its corrections will spoil it.
    least, last = sketch.least_and_last(count)
    rough = bool(_START_ERROR * least * gram.rough_error > tol * last**2)
    space.extend(sketch.vectors(width) + _START_NOISE / math.sqrt(gram.size) * noise, rough)
    trace = np.abs(gram.diagonal).sum()

    gaps: list[float] = []
    while True:
        values, axes = space.ritz(width, by_magnitude)
        vectors, residuals, means, errors = space.combine(axes)
        residuals -= values[:, None] * vectors
        norms, sizes = column_norms(residuals.T), np.abs(values)
        floor = _ROUNDING * max(trace, 10 * sizes.max()) + np.finfo(float).tiny
        goals = np.maximum(tol * sizes, floor)
        gap = float(((norms + errors) / goals)[:count].max())
        if report:
            report(0, gap)
        gaps.append(gap)
        if gap <= 1 or len(gaps) == max_iter or _is_hopeless(gaps, patience):
            return Spectrum(values[:count], vectors[:count].T, means[:count], len(gaps), gap <= 1)

        if gram.rough_error > min(1e-3 * sizes[count - 1], sizes[count - 1] - sizes[-1]):
            gram.demand_float64()
        active = norms > np.maximum(goals - errors, errors)
        if not active[:count].any():  # Only the rough products' errors are in the way.
            space.size = 0
            space.extend(vectors, rough=False)
            continue
        if space.size + active.sum() > space.capacity:
            space.restart(*space.ritz(space.capacity // 2, by_magnitude))
        if not space.extend(sketch.correct(residuals[active], values[active], width), rough=True):
            space.extend(residuals[active], rough=True)
