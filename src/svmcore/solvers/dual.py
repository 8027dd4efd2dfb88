"""The one dual problem of all five kernel SVMs, in batches.

    minimise  ½ βᵀKβ − targetᵀβ + epsilon ‖β‖₁   over  low ≤ β ≤ high,

with a fixed sum of β in each of one or two groups. ``csrc/svmcore.h`` defines the KKT gap.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Self

import numpy as np

from svmcore._typing import Array


class Outcome(IntEnum):
    OPTIMAL = 0  # The gap, checked in float64 over all variables, is within tol.
    STEP_LIMIT = 1  # The solution is feasible, and the solver can resume from it.
    STALLED = 2  # Float64 cannot resolve a smaller gap.


def ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of ``arange(start, start + length)``."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1] if len(ends) else 0)


def offsets_of(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class DualProblems:
    """Problems over the same points. Problem k owns the variables ``offsets[k]:offsets[k + 1]``."""

    offsets: Array
    # For each variable:
    index: Array  # its point, as int32
    target: Array
    low: Array  # finite, and at most zero
    high: Array  # finite, and at least zero
    # For each problem:
    split: Array  # the size of its first group
    sums: Array  # of its two groups
    epsilon: Array
    tol: Array
    # Whether tol is relative to half the distance between the two groups' multipliers.
    relative_tol: bool = False

    @classmethod
    def of(
        cls,
        index: Array,
        target: Array,
        low: Array,
        high: Array,
        *,
        tol: float | Array,
        offsets: Array | None = None,
        split: int | Array | None = None,
        sums: tuple[float, float] | Array = (0.0, 0.0),
        epsilon: float = 0.0,
        relative_tol: bool = False,
    ) -> Self:
        """Build a batch, by default of one problem with one group; scalars hold for all."""
        offsets = np.array([0, len(index)], dtype=np.int64) if offsets is None else offsets
        count = len(offsets) - 1
        return cls(
            offsets,
            index.astype(np.int32, copy=False),
            target,
            low,
            high,
            np.full(count, offsets[1:] - offsets[:-1] if split is None else split, dtype=np.int64),
            np.full((count, 2), sums, dtype=np.float64),
            np.full(count, epsilon, dtype=np.float64),
            np.full(count, tol, dtype=np.float64),
            relative_tol,
        )

    def __len__(self) -> int:
        return len(self.split)

    @property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def variables(self, chosen: Array) -> Array:
        """Return the positions of the chosen problems' variables."""
        return ranges(self.offsets[chosen], self.sizes[chosen])

    def take(self, chosen: Array) -> Self:
        at = self.variables(chosen)
        return replace(
            self,
            offsets=offsets_of(self.sizes[chosen]),
            **{name: getattr(self, name)[at] for name in ("index", "target", "low", "high")},
            **{name: getattr(self, name)[chosen] for name in ("split", "sums", "epsilon", "tol")},
        )

    def gap_to_reach(self, multipliers: Array) -> float:
        """Return the first problem's `tol` as a KKT gap. Early multipliers can cross."""
        margin = abs(multipliers[1] - multipliers[0]) / 2
        return float(self.tol[0] * (margin if self.relative_tol else 1.0))

    def total(self, values: Array) -> Array:
        """Sum values of the variables over each problem."""
        return np.add.reduceat(values, self.offsets[:-1])

    def spread(self, values: Array) -> Array:
        """Repeat each problem's value for its variables."""
        return np.repeat(values, self.sizes)


@dataclass(frozen=True)
class Start:
    """A starting point, which need not be feasible.

    Where a problem's `rounding` is not negative, `outputs` is Kβ with an error of at most
    ``rounding * sqrt(K[i, i])``, and the solver spends no kernel values on it.
    """

    beta: Array
    outputs: Array
    rounding: Array

    @classmethod
    def at(cls, problems: DualProblems, beta: Array | None = None) -> Start:
        """Start from β, or from zero, with outputs unknown."""
        size = len(problems.index)
        beta = np.zeros(size) if beta is None else np.array(beta, dtype=np.float64)
        return Start(beta, np.zeros(size), np.full(len(problems), -1.0))


@dataclass(frozen=True)
class Solutions(Start):
    """A feasible β and its outputs, from which any solver can go on, with figures by problem."""

    multipliers: Array  # of both groups; equal if there is one
    gap: Array
    outcome: Array
    steps: Array
    entries: Array  # kernel values computed
    seconds_in_apply: Array

    @classmethod
    def at_start(cls, start: Start) -> Solutions:
        """Return problems on which no work is done yet, to `update`. It reuses the arrays."""
        count = len(start.rounding)
        outcome, steps, entries = np.zeros((3, count), dtype=np.int64)
        outcome[:] = Outcome.STEP_LIMIT
        figures = np.zeros((count, 2)), np.full(count, np.inf), outcome, steps, entries
        return cls(start.beta, start.outputs, start.rounding, *figures, np.zeros(count))

    def take(self, problems: DualProblems, chosen: Array) -> Solutions:
        """Return a copy of the solutions of ``problems.take(chosen)``."""
        at = problems.variables(chosen)
        figures = (getattr(self, field.name)[chosen] for field in fields(self)[2:])
        return Solutions(self.beta[at], self.outputs[at], *figures)

    def update(self, problems: DualProblems, chosen: Array, resumed: Solutions) -> None:
        """Adopt the solutions of ``problems.take(chosen)``, adding up the work done."""
        at = problems.variables(chosen)
        self.beta[at], self.outputs[at] = resumed.beta, resumed.outputs
        for name in ("rounding", "multipliers", "gap", "outcome"):
            getattr(self, name)[chosen] = getattr(resumed, name)
        self.add_work(chosen, resumed)

    def add_work(self, chosen: Array, more: Solutions) -> None:
        for name in ("steps", "entries", "seconds_in_apply"):
            getattr(self, name)[chosen] += getattr(more, name)
