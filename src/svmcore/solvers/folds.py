"""Cross-validation folds: copies of a problem that differ in their bounds, and so share its K."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.dual import DualProblems, Solutions, Start
from svmcore.solvers.gram import Gram
from svmcore.solvers.smo import Settings

# In the units of `Gram.entry_cost`, a table pays if an entry times the share of support vectors
# costs this much, and the whole table more than the calls that it adds.
_LEAST_ENTRY_COST, _LEAST_TABLE_COST = 180, 2e7


def _tables_pay(operator: KernelOperator, folds: DualProblems, start: Start, room: float) -> bool:
    kernel, entries = operator.kernel, folds.sizes.astype(float) ** 2
    # The solver takes a table's diagonal for a bound on its entries.
    if not kernel.is_definite or kernel.name == "linear" or 8 * entries.max() > room:
        return False
    cost, share = Gram(operator).entry_cost, np.count_nonzero(start.beta) / len(start.beta)
    return bool(cost * share >= _LEAST_ENTRY_COST and cost * entries.mean() >= _LEAST_TABLE_COST)


def solve_folds(
    solve: Callable[[KernelOperator, DualProblems, Start, Settings], Solutions],
    operator: KernelOperator,
    folds: DualProblems,
    n_folds: int,
    start: Start,
    settings: Settings,
) -> Solutions:
    """Return what `solve` would. `folds` lists all problems' first fold, then their second, etc."""
    half = settings.cache_size / 2
    if not _tables_pay(operator, folds, start, half * 2**20):
        return solve(operator, folds, start, settings)
    found, settings = Solutions.at_start(start), settings._replace(cache_size=half)
    for chosen in np.arange(len(folds)).reshape(n_folds, -1).T:
        own = folds.take(chosen)
        points = own.index[: own.sizes[0]]
        table = KernelOperator(Kernel("precomputed"), operator.symmetric_block(points).T)
        own = replace(own, index=np.tile(np.arange(len(points), dtype=np.int32), n_folds))
        found.update(folds, chosen, solve(table, own, found.take(folds, chosen), settings))
    return found
