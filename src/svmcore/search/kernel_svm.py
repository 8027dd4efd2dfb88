"""Paths of kernel SVMs.

Along C, nu and epsilon the dual problems keep their variables, so each solve starts from the last
one's β and Kβ. Where a kernel value costs more to compute than to read, the matrix is stored once,
for all folds if they have the same kernel. One pass over the held-out rows serves the whole path.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import _num_samples

from svmcore._progress import Report
from svmcore._typing import Array
from svmcore.kernels import Kernel, KernelOperator
from svmcore.search.path import Fitted, Job, Path, Whole, answering, variant
from svmcore.solvers.dual import DualProblems, Solutions, Start
from svmcore.solvers.gram import Gram
from svmcore.svm.base import Machines, Training

# In the units of `Gram.entry_cost`: what a solve pays for each entry of a stored matrix.
_READING_COST = 250
_PASSES_PER_SOLVE = 0.5  # The share of the matrix that an easy solve and its scoring compute.
_RESIDUE = 1e-13  # A few hundred rounding errors.
_MOST_DECISIONS = 2**23  # Held-out decision values that a path may hold at once.


def _stored(operator: KernelOperator) -> KernelOperator:
    return KernelOperator(Kernel("precomputed"), Gram(operator).dense())


class Tables:
    """The latest kernel matrix of all rows, for the folds that ask for it one after another."""

    def __init__(self, n_bytes: float) -> None:
        self.n_bytes, self._lock = n_bytes, threading.Lock()
        self._latest: tuple[Kernel, KernelOperator] | None = None

    def pays(self, operator: KernelOperator, n_rows: int, n_solves: int) -> bool:
        """Whether a matrix of so many rows fits, and repays its cost within so many solves."""
        if operator.kernel.name in ("linear", "precomputed") or 8 * n_rows**2 > self.n_bytes:
            return False
        cost = Gram(operator).entry_cost
        return n_solves * _PASSES_PER_SOLVE * (cost - _READING_COST) > cost

    def get(self, kernel: Kernel, X: Any) -> KernelOperator:
        with self._lock:
            if self._latest is None or self._latest[0] != kernel:
                self._latest = None  # Frees the last one first.
                self._latest = kernel, _stored(KernelOperator(kernel, X))
            return self._latest[1]


def _walk(members: list[dict[str, Any]]) -> list[int]:
    """Return an order in which each member is next to the last: up the last axis and back."""
    points = [tuple(member.values()) for member in members]
    rising = sorted(range(len(points)), key=points.__getitem__)
    lines = (list(line) for _, line in itertools.groupby(rising, lambda k: points[k][:-1]))
    return [k for number, line in enumerate(lines) for k in line[:: -1 if number % 2 else 1]]


def _is_convex(kernel: Kernel) -> bool:
    """Whether the problem is sure to have one optimum, so that the start does not matter."""
    return kernel.name in ("linear", "rbf") or (kernel.name == "poly" and kernel.coef0 >= 0)


def _next_start(old: DualProblems, found: Solutions, new: DualProblems, ratio: float) -> Start:
    """Start from a neighbour's solution, whose bounds were `ratio` times smaller.

    Coefficients at their bounds mostly stay there, and free ones mostly stay as they are. Only
    scaling all or none of them keeps Kβ known, so each problem follows its majority.
    """
    at_high, at_low = found.beta == old.high, found.beta == old.low
    support = found.beta != 0
    follows = 2 * old.total(support & (at_high | at_low)) > old.total(support)
    follows |= ratio < 1 or bool(old.sums.any())
    factors = np.where(follows, ratio, 1.0)
    beta = found.beta * old.spread(factors)
    scaled = old.spread(follows)
    beta = np.where(scaled & at_high, new.high, np.where(scaled & at_low, new.low, beta))
    return Start(beta, found.outputs * old.spread(factors), found.rounding * factors)


def _without_residue(problems: DualProblems, found: Solutions) -> Array:
    """Put on their bounds the variables that only rounding keeps off; return whose these matter.

    In a group with no other free variable, they would pin the intercept to an end of its interval.
    """
    beta, low, high = found.beta, problems.low, problems.high
    stop = np.where(2 * beta > high, high, np.where(2 * beta < low, low, 0.0))
    free = np.abs(beta - stop) > _RESIDUE * (high - low)
    residue = ~free & (beta != stop)
    if not residue.any():
        return np.empty(0, dtype=np.intp)
    second = np.arange(len(beta)) >= problems.spread(problems.offsets[:-1] + problems.split)
    pinned = [
        problems.total(residue & g) * ~problems.total(free & g).astype(bool)
        for g in (second, ~second)
    ]
    beta[residue] = stop[residue]
    return np.flatnonzero(sum(pinned))


class _KernelPath:
    """The constructor and `finish` run on the caller's thread; `solve` works on arrays alone."""

    def __init__(self, path: Path, tables: Tables) -> None:
        self.path, self.tables = path, tables
        order = [k for k in _walk(path.members) if path.members[k].get("C") != np.inf]
        self.base = base = variant(path.model, path.members[order[0]])
        self.data: Training = base._check_training_data(path.X, path.y, path.sample_weight)
        self.operator: KernelOperator = base._operator(self.data)
        self.models = {k: variant(base, path.members[k]) for k in order}
        for k, model in list(self.models.items()):
            model._C = float(getattr(model, "C", 1.0))
            if not self._is_feasible(model):
                del self.models[k]

        n_rows, whole = len(self.data.weights), path.whole
        self.whole: Whole | None = None
        self.stores = tables.pays(self.operator, n_rows, len(order))
        same_kernel = base.gamma != "scale" or callable(base.kernel)
        if whole and same_kernel:
            n_all = _num_samples(whole.X)
            if tables.pays(self.operator, n_all, len(order) * whole.n_folds):
                self.whole = whole._replace(X=variant(base, {})._check_X(whole.X))
                self.stores, n_rows = True, n_all
        self.n_bytes = min(4 * n_rows**2, base.cache_size * 2**20) + 8 * n_rows**2 * self.stores

    def _is_feasible(self, model: Any) -> bool:
        if hasattr(model, "nu") and hasattr(model, "classes_"):
            try:
                model._check_targets(self.data.X, self.path.y, self.path.sample_weight)
            except ValueError:
                return False
        return True

    def _source(self) -> KernelOperator:
        if self.whole:
            return self.tables.get(self.operator.kernel, self.whole.X)
        return _stored(self.operator) if self.stores else self.operator

    def solve(self, report: Report | None = None) -> tuple[list[Machines], KernelOperator | None]:
        """Return each model's machines, and the matrix of all rows if there is one."""
        source, data, models = self._source(), self.data, list(self.models.values())
        settings = self.base._settings(report)
        warm = _is_convex(self.operator.kernel) and settings.max_iter < 0
        streams = [model._problems(data) for model in models]
        parts: list[list[Machines]] = [[] for _ in models]
        solved = 0
        for leading in streams[0]:  # Many classes come in several batches.
            last: tuple[DualProblems, Solutions, float] | None = None
            for model, stream, own in zip(models, streams, parts, strict=True):
                problems = next(stream) if last else leading
                start = Start.at(problems)
                if last and warm:
                    start = _next_start(last[0], last[1], problems, model._C / last[2])
                placed = self._placed(problems)
                found = model._solve(source, placed, start, settings)
                if warm and len(again := _without_residue(problems, found)):
                    start = found.take(problems, again)
                    found.update(
                        problems, again, model._solve(source, placed.take(again), start, settings)
                    )
                sigmoid = model._calibrate(self.operator, data, problems, found)
                own.append(model._machines(problems, found, sigmoid, solved))
                last = problems, found, model._C
            solved += len(leading)
        machines = [Machines(*map(np.concatenate, zip(*own, strict=True))) for own in parts]
        return machines, source if self.whole else None

    def _placed(self, problems: DualProblems) -> DualProblems:
        """Return the problems over the rows of `_source`."""
        if self.whole is None:
            return problems
        return replace(problems, index=self.whole.train[problems.index].astype(np.int32))

    def _held_out_sums(self, table: KernelOperator | None) -> list[Array] | None:
        """Return each fitted model's decision values without their intercepts, if that pays."""
        models, X_test = list(self.models.values()), self.path.X_test
        if self.base.kernel == "linear" or (callable(self.base.kernel) and table is None):
            return None
        if table is None:
            X_test = self.base._check_X(X_test)
        n_test = len(self.whole.test) if self.whole else X_test.shape[0]
        width = self.base._n_problems
        used = np.unique(np.concatenate([model.support_ for model in models]))
        if not len(used) or n_test * width * len(models) > _MOST_DECISIONS:
            return None
        parts = [sparse.coo_array(model._coefficients()) for model in models]
        rows = [model.support_[part.row] for model, part in zip(models, parts, strict=True)]
        columns = [part.col + k * width for k, part in enumerate(parts)]
        places = np.searchsorted(used, np.concatenate(rows)), np.concatenate(columns)
        values = np.concatenate([part.data for part in parts])
        V = sparse.csr_array((values, places), (len(used), width * len(models)))
        if self.whole and table:
            sums = table.apply(V, self.whole.test, self.whole.train[used])
        else:
            sums = self.operator.against(X_test).apply(V, columns=used)
        return np.hsplit(sums, len(models)) if np.isfinite(sums).all() else None

    def finish(self, result: Any) -> Iterator[Fitted]:
        machines, table = result or self.solve()
        for model, own in zip(self.models.values(), machines, strict=True):
            model._store(self.operator, self.data, own)
        sums = self._held_out_sums(table)
        for number, (k, model) in enumerate(self.models.items()):
            stand_in = sums and answering(model, "_decide", sums[number] + model.intercept_)
            yield Fitted(k, model, stand_in)


def kernel_svm_job(path: Path, tables: Tables) -> Job:
    """Return the job for a path along C, nu and epsilon. A kernel function stays on this thread."""
    if all(member.get("C") == np.inf for member in path.members):
        return Job(lambda _: [])
    fit = _KernelPath(path, tables)
    return Job(fit.finish, None if callable(path.model.kernel) else fit.solve, fit.n_bytes)
