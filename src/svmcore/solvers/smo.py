"""The SMO solver of the C core."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from svmcore._native import core
from svmcore._progress import Report
from svmcore._typing import Array
from svmcore.kernels import Kernel, KernelOperator
from svmcore.kernels.pairwise import require_finite
from svmcore.kernels.sources import densify_small
from svmcore.solvers.dual import DualProblems, Solutions, Start

_MOST_CACHE_BYTES = 2.0**62
# With this many features for each row, most rows are free support vectors (Hsu, Muthukumar and Xu
# 2021). Half of K in float64 then costs less than a search in float32 and its certificate.
_FEATURES_PER_ROW = 4
# A whole search with two variables a row, as in NuSVR, would cache each value four times.
_FEATURES_PER_DOUBLED_ROW = 0.5
# With many small classes, each pair would pack its rows anew for a few values. Reading those is
# quicker from this many features on, plus two for each of a pair's rows; one in folds and paths.
_PROBLEMS_PER_ROW, _LEAST_SHARED_WIDTH = 6, 64

_tables: WeakKeyDictionary[KernelOperator, KernelOperator | None] = WeakKeyDictionary()


class Settings(NamedTuple):
    cache_size: float = 200.0  # in MB, for the whole batch
    shrinking: bool = True
    max_iter: int = -1  # SMO steps for each problem; -1 leaves the limit to the solver
    report: Report | None = None
    kept_cache: core.KeptCache | None = None  # for solves that follow each other on one thread


def _table(operator: KernelOperator) -> KernelOperator | None:
    """Return K as a table, unless the solver would then fail to merge equal rows."""
    X = densify_small(operator.data)
    if not isinstance(X, np.ndarray):
        return None
    with np.errstate(all="ignore"):
        fingerprints = np.einsum("ij,j->i", X, np.linspace(1, 2, X.shape[1], dtype=X.dtype))
    if len(np.unique(fingerprints)) < len(X):
        return None
    return KernelOperator(Kernel("precomputed"), require_finite(operator.symmetric_block()))


def has_table(operator: KernelOperator) -> bool:
    """Whether an earlier solve has left all of K as a table, which the next will read."""
    return _tables.get(operator) is not None


def holds_table(cache_size: float, n_rows: int) -> bool:
    """Whether so many megabytes hold all of K in float64."""
    return 8 * n_rows**2 <= cache_size * 2**20


def are_many_and_small(shape: tuple[int, int], problems: DualProblems, is_cold: bool) -> bool:
    """Whether problems over dense data of this shape gain from reading shared kernel values."""
    (n_rows, width), n_variables = shape, len(problems.index)
    least = _LEAST_SHARED_WIDTH + (1 + is_cold) * n_variables / len(problems)
    return n_variables >= _PROBLEMS_PER_ROW * n_rows and width >= least


def _table_pays(
    shape: tuple[int, int], problems: DualProblems, start: Start, cache_size: float
) -> bool:
    (n_rows, width), n_variables = shape, len(problems.index)
    if width >= _FEATURES_PER_ROW * n_rows:
        return True
    if not holds_table(cache_size, n_rows):
        return False
    is_cold = not start.outputs.any()
    if len(problems) > 1:
        return are_many_and_small(shape, problems, is_cold)
    return is_cold and n_variables > n_rows and width >= _FEATURES_PER_DOUBLED_ROW * n_rows


def _tabled_if_wide(
    operator: KernelOperator, problems: DualProblems, start: Start, cache_size: float
) -> KernelOperator:
    """Return K as a table if a problem's rows are few and long. It lasts as long as the operator.

    The solver takes a table's diagonal for a bound on its entries, so K must be definite.
    """
    if not operator.kernel.is_definite:
        return operator
    if operator not in _tables:
        if not _table_pays(operator.data.shape, problems, start, cache_size):
            return operator
        _tables[operator] = _table(operator)
    return _tables[operator] or operator


def smo(
    operator: KernelOperator,
    problems: DualProblems,
    start: Start,
    max_steps: Array,
    settings: Settings,
) -> Solutions:
    """Take up to `max_steps` steps on each problem. The result reuses the arrays of `start`.

    Raises OverflowError if kernel values or their sums leave the range of float64.
    """
    operator = _tabled_if_wide(operator, problems, start, settings.cache_size)
    figures = core.solve(
        operator.transform,
        operator.points,
        problems,
        np.asarray(max_steps, dtype=np.int64),
        start.beta,
        start.outputs,
        start.rounding,
        int(min(settings.cache_size * 2**20, _MOST_CACHE_BYTES)),
        settings.shrinking,
        settings.report,
        settings.kept_cache,
    )
    outcome, steps, entries = figures[3:6].astype(np.int64)
    return Solutions(
        start.beta,
        start.outputs,
        start.rounding,
        multipliers=figures[:2].T,
        gap=figures[2],
        outcome=outcome,
        steps=steps,
        entries=entries,
        seconds_in_apply=figures[6],
    )
