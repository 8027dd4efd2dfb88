"""Preconditioned conjugate gradients for A X = B, with all columns sharing each product."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmcore._typing import Array


class Iterate(NamedTuple):
    """`reached` says whether every column's recurred residual met its goal."""

    solution: Array
    n_iter: int
    reached: bool


def column_products(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->j", A, B)


def column_norms(A: Array) -> Array:
    return np.sqrt(column_products(A, A))


def _ratio(top: Array, bottom: Array, where: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=where & (bottom != 0))


def conjugate_gradients(
    multiply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    goals: Array | float | Callable[[Array], float],
    max_iter: int,
    watch: Callable[[Array], None] | None = None,
) -> Iterate:
    """Iterate from zero until each column's residual norm is within its goal.

    A is symmetric. If it is indefinite the residual falls erratically, and callers must check it.
    `goals` may be a function of the solution. `watch` gets the residual norms after each step.
    """
    solution, direction, residual = np.zeros_like(right), np.zeros_like(right), right.copy("K")
    goals_at = goals if callable(goals) else lambda _: goals
    energy, active = np.zeros(right.shape[1]), column_norms(right) > goals_at(solution)
    n_iter = 0
    while active.any() and n_iter < max_iter:
        smoothed = precondition(residual)
        energy, previous = column_products(residual, smoothed), energy
        direction = smoothed + _ratio(energy, previous, active) * direction
        image = multiply(direction)
        step = _ratio(energy, column_products(direction, image), active)
        solution += step * direction
        residual -= step * image
        norms = column_norms(residual)
        active, n_iter = norms > goals_at(solution), n_iter + 1
        if watch:
            watch(norms)
    return Iterate(solution, n_iter, not active.any())
