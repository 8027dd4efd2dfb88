"""Problems that share their points, solved on a table of their kernel values.

That pays for cross-validation folds and many small classes on long rows, and for the pairs of
classes under a kernel function, whose every call is dear.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import isqrt

import numpy as np

from svmcore._progress import renumbered
from svmcore._typing import Array
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.dual import DualProblems, Solutions, Start
from svmcore.solvers.gram import Gram
from svmcore.solvers.smo import Settings, are_many_and_small, has_table, holds_table

_TABLE_SHARE = 0.75  # Of `cache_size`; the solver's cache has the rest.
# In the units of `Gram.entry_cost`, folds gain if an entry times the share of support vectors costs
# this much, and the whole table more than the calls that it adds.
_LEAST_ENTRY_COST, _LEAST_TABLE_COST = 180, 2e7
_GROUP_TABLE = 2000  # Enough points to repay packing them; a larger table computes no fewer values.


def largest_table(cache_size: float) -> int:
    """Return the most points that a table may have."""
    return isqrt(int(min(_TABLE_SHARE * cache_size * 2**20 / 8, 2**62)))


def table_for_classes(operator: KernelOperator, problems: DualProblems, cache_size: float) -> int:
    """Return the most points of a table that pairs of classes should share; 0 for no table."""
    X, most = operator.data, largest_table(cache_size)
    if callable(operator.kernel.name):
        return most
    if not (operator.kernel.is_definite and isinstance(X, np.ndarray)):
        return 0
    fits_whole = holds_table(cache_size, len(X))  # Then SMO makes one table of all rows.
    pays = not (fits_whole or has_table(operator)) and are_many_and_small(X.shape, problems, True)
    return min(most, _GROUP_TABLE) if pays and most >= 4 * problems.sizes.mean() else 0


def tables_suit_folds(
    operator: KernelOperator, problems: DualProblems, beta: Array, cache_size: float
) -> bool:
    """Whether the folds of each problem gain from a table, given the problems' solution."""
    # The solver takes a table's diagonal for a bound on its entries.
    if not operator.kernel.is_definite or operator.kernel.name == "linear":
        return False
    if has_table(operator) or problems.sizes.mean() > largest_table(cache_size):
        return False
    cost, share = Gram(operator).entry_cost, np.count_nonzero(beta) / len(beta)
    entries = np.mean(problems.sizes.astype(float) ** 2)
    return bool(cost * share >= _LEAST_ENTRY_COST and cost * entries >= _LEAST_TABLE_COST)


def _tabled(
    operator: KernelOperator, problems: DualProblems, settings: Settings
) -> tuple[KernelOperator, DualProblems, Settings]:
    """Restate the problems on a table, if one fits. Points that are used together lie together."""
    points, first, place = np.unique(problems.index, return_index=True, return_inverse=True)
    if len(points) > largest_table(settings.cache_size):
        return operator, problems, settings
    order = np.argsort(first)
    local = np.argsort(order).astype(np.int32)[place]
    K = operator.symmetric_block(points[order])
    smaller = settings._replace(cache_size=settings.cache_size - K.nbytes / 2**20)
    return KernelOperator(Kernel("precomputed"), K), replace(problems, index=local), smaller


def solve_on_tables(
    solve: Callable[[KernelOperator, DualProblems, Start, Settings], Solutions],
    operator: KernelOperator,
    problems: DualProblems,
    start: Start,
    settings: Settings,
    keys: Array | None,
) -> Solutions:
    """Return what `solve` would, with a table for the problems of each key, given keys."""
    if keys is None:
        return solve(operator, problems, start, settings)
    found, solved, order = Solutions.at_start(start), 0, np.argsort(keys, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        own = settings._replace(report=renumbered(settings.report, solved))
        table, part, own = _tabled(operator, problems.take(chosen), own)
        found.update(problems, chosen, solve(table, part, found.take(problems, chosen), own))
        solved += len(chosen)
        del table  # Frees it before the next one is made.
    return found
