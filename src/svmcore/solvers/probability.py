"""From decision values to probabilities: Platt's sigmoid, and pairwise coupling."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from svmcore._typing import Array

# The slope, for decision values of unit spread, when held-out rows show no signal or a reversed
# one. It keeps the order of the decision values, and leaves probabilities near the prior.
_FLATTEST_SLOPE = -1e-3
_NEWTON_STEPS = 100
_HALVINGS = 30
_LEAST_DECREASE = 1e-10  # Of the mean loss; Newton's next step is then below rounding.
_LEAST_PROBABILITY = 1e-7  # LIBSVM's; it keeps the coupling system regular.


def fit_sigmoids(values: Array, positive: Array, weights: Array, offsets: Array) -> Array:
    """Return A < 0 and B of P(positive) = 1 / (1 + exp(A·value + B)) for each segment of rows.

    Newton's method with backtracking on the smoothed labels of Platt (1999), as in Lin, Lin and
    Weng (2007), for all segments at once.
    """
    sizes = np.diff(offsets)

    def total(terms: Array) -> Array:
        return np.add.reduceat(terms, offsets[:-1])

    def spread(figures: Array) -> Array:
        return np.repeat(figures, sizes)

    weights = weights / spread(total(weights))
    n_positive = sizes * total(weights * positive)
    n_negative = sizes - n_positive
    label = np.where(positive, spread(1 - 1 / (n_positive + 2)), spread(1 / (n_negative + 2)))
    mean = total(weights * values)
    x = values - spread(mean)
    scale = np.sqrt(total(weights * x * x))
    scale[scale <= 1e-12 * np.abs(mean) + np.finfo(float).tiny] = 1.0
    x /= spread(scale)

    def evaluate(A: Array, B: Array) -> tuple[Array, Array]:
        z = spread(A) * x + spread(B)
        small = np.exp(-np.abs(z))
        loss = total(weights * (np.log1p(small) + z * (label - (z < 0))))
        return loss, np.where(z < 0, 1.0, small) / (1 + small)

    prior = total(weights * label)
    A, B = np.zeros(len(sizes)), np.log((1 - prior) / prior)
    flat = B.copy()
    loss, p = evaluate(A, B)
    for _ in range(_NEWTON_STEPS):
        error, curvature = weights * (label - p), weights * p * (1 - p)
        gA, gB = total(error * x), total(error)
        hAA, hAB, hBB = (
            total(curvature * x * x) + 1e-12,
            total(curvature * x),
            total(curvature) + 1e-12,
        )
        determinant = hAA * hBB - hAB * hAB
        dA, dB = (hAB * gB - hBB * gA) / determinant, (hAB * gA - hAA * gB) / determinant
        decrease, step = -(gA * dA + gB * dB), np.ones(len(sizes))
        if decrease.max() < _LEAST_DECREASE:
            A, B = A + dA, B + dB
            break
        for _ in range(_HALVINGS):
            new_loss, p = evaluate(A + step * dA, B + step * dB)
            too_far = (new_loss > loss - 1e-4 * step * decrease) & (decrease >= _LEAST_DECREASE)
            if not too_far.any():
                break
            step[too_far] /= 2
        A, B, loss = A + step * dA, B + step * dB, new_loss
    B = np.where(A > _FLATTEST_SLOPE, flat, B)
    A = np.minimum(A, _FLATTEST_SLOPE) / scale
    return np.column_stack([A, B - A * mean])


def couple(decisions: Array, A: Array, B: Array, n_classes: int) -> Array:
    """Return class probabilities p from one-vs-one decision values.

    With r[i, j] the sigmoid's P(i | i or j), p minimises Σ (r[j, i] p[i] − r[i, j] p[j])² over
    Σp = 1: the second method of Wu, Lin and Weng (2004), solved directly.
    """
    wins = np.clip(expit(-(A * decisions + B)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(wins), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    # Adding 11ᵀ to the quadratic form changes nothing on Σp = 1 and makes it definite.
    Q = 1 - r * r.transpose(0, 2, 1)
    np.einsum("nii->ni", Q)[:] += np.einsum("nji,nji->ni", r, r)
    p = np.linalg.solve(Q, np.ones((len(wins), n_classes, 1)))[..., 0]
    p = np.maximum(p, np.finfo(float).tiny)
    return p / p.sum(axis=1, keepdims=True)
