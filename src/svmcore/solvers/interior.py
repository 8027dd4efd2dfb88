"""Mehrotra's (1992) predictor and corrector, for an interior-point method.

It drives the products of slacks and multipliers to zero, and needs some twenty factorisations
however ill-conditioned the problem is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from svmcore._typing import Array
from svmcore.solvers.linear_problem import inner

#: The steps of a typical solve, and the most.
TYPICAL_STEPS, MOST_STEPS = 20, 60
#: A step goes this share of the way to the boundary: the more, the better the predictor did.
LEAST_SHARE, MOST_SHARE = 0.95, 0.9999
#: Python's calls in a step, in multiplications at BLAS speed.
CALL_COST = 1e7


def reach(values: Array, move: Array, share: float) -> float:
    """Return the step, at most 1, that goes this share of the way to the first zero."""
    return share / max((-move / values).max(), share)


class Pairs(NamedTuple):
    """Slacks and their multipliers, or a move of both. The two of a pair have the same sign."""

    slack: Array
    multiplier: Array

    def lengths(self, move: Pairs, share: float) -> tuple[float, float]:
        return reach(self.slack, move.slack, share), reach(self.multiplier, move.multiplier, share)

    def after(self, move: Pairs, forward: float, backward: float) -> Pairs:
        slack = self.slack + forward * move.slack
        return Pairs(slack, self.multiplier + backward * move.multiplier)

    def mean_product(self) -> float:
        return inner(self.slack, self.multiplier) / len(self.slack)

    def next_move(self, solve: Callable[[Array], Array]) -> tuple[Pairs, float]:
        """Return the move, and the share of the way to the boundary that it may go.

        Given the aims for slack·multiplier over the slacks, `solve` returns Newton's move of those.
        """

        def towards(aims: Array | float) -> Pairs:
            slack = solve(aims / self.slack)
            return Pairs(slack, (aims - self.multiplier * slack) / self.slack - self.multiplier)

        guess, mean = towards(0.0), self.mean_product()
        centring = (self.after(guess, *self.lengths(guess, 1.0)).mean_product() / mean) ** 3
        move = towards(centring * mean - guess.slack * guess.multiplier)
        return move, min(max(1 - centring, LEAST_SHARE), MOST_SHARE)
