"""From decision values to probabilities: Platt's sigmoid, and pairwise coupling."""

from __future__ import annotations

import math

import numpy as np

from svmcore._native import core
from svmcore._threads import in_parts
from svmcore._typing import Array

# The slope, for decision values of unit spread, when held-out rows show no signal or a reversed
# one. It keeps the order of the decision values, and leaves probabilities near the prior.
_FLATTEST_SLOPE = -1e-3
_NEWTON_STEPS = 100
_HALVINGS = 30
_LEAST_DECREASE = 1e-10  # Of the mean loss; Newton's next step is then below rounding.
_LARGEST_LOG_ODDS = math.log(1e7 - 1)  # LIBSVM keeps probabilities 1e-7 from 0 and from 1.
_TINY = np.finfo(float).tiny
_PAIR_COST = 1000  # Of coupling, in the units of `in_parts`.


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
    scale[scale <= 1e-12 * np.abs(mean) + _TINY] = 1.0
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
    Σp = 1: the second method of Wu, Lin and Weng (2004). Adding 11ᵀ to that quadratic form changes
    nothing on Σp = 1 and makes it a definite Q, so p is proportional to Q⁻¹1.
    """
    p = np.empty((len(decisions), n_classes))

    def solve(rows: slice) -> None:
        wins = np.multiply(decisions[rows], A, order="C")
        wins += B
        np.exp(wins.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS, out=wins), out=wins)
        wins += 1
        np.reciprocal(wins, out=wins)
        if n_classes == 2:
            p[rows, :1], p[rows, 1:] = wins, 1 - wins
            return
        core.couple(wins, p[rows])
        np.maximum(p[rows], _TINY, out=p[rows])
        p[rows] /= p[rows].sum(axis=1, keepdims=True)

    in_parts(solve, len(p), _PAIR_COST * decisions.size)
    return p
