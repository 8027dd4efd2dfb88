"""Paths of kernel SVMs.

Along C, nu and epsilon the dual problems keep their variables, so each solve starts from the last
one's β, Kβ and cache. Where `storage` finds that it pays, kernel values are stored once, for all
folds if they have the same kernel. One pass over the held-out rows serves the whole path.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import _num_samples

from svmcore._native import core
from svmcore._progress import Report
from svmcore._typing import Array, Matrix
from svmcore.kernels import KernelOperator
from svmcore.search.path import Fitted, Job, Path, Whole, answering, variant
from svmcore.search.storage import Storage
from svmcore.solvers.dual import DualProblems, Solutions, Start
from svmcore.solvers.smo import Settings
from svmcore.svm.base import Machines, Training
from svmcore.svm.svc import NuSVC

_MOST_DECISIONS = 2**23  # Held-out decision values that a path may hold at once.


def _walk(members: list[dict[str, Any]]) -> list[int]:
    """Return an order in which each member is next to the last: up the last axis and back."""
    points = [tuple(member.values()) for member in members]
    rising = sorted(range(len(points)), key=points.__getitem__)
    lines = (list(line) for _, line in itertools.groupby(rising, lambda k: points[k][:-1]))
    return [k for number, line in enumerate(lines) for k in line[:: -1 if number % 2 else 1]]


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


def _side_by_side(models: list[Any], used: Array) -> Matrix:
    """Return all models' coefficients, with a row for each used training row."""
    width = models[0]._n_problems
    if width == 1:
        V = np.zeros((len(used), len(models)))
        for k, model in enumerate(models):
            V[np.searchsorted(used, model.support_), k] = model._coefficients()[:, 0]
        return V
    parts = [sparse.coo_array(model._coefficients()) for model in models]
    rows = [model.support_[part.row] for model, part in zip(models, parts, strict=True)]
    columns = [part.col + k * width for k, part in enumerate(parts)]
    places = np.searchsorted(used, np.concatenate(rows)), np.concatenate(columns)
    values = np.concatenate([part.data for part in parts])
    return sparse.csr_array((values, places), (len(used), width * len(models)))


class _Solved(NamedTuple):
    problems: DualProblems
    found: Solutions
    C: float


class _KernelPath:
    """Only `solve` may leave the caller's thread; it works on arrays alone."""

    def __init__(self, path: Path, storage: Storage) -> None:
        self.path, self.storage = path, storage
        order = [k for k in _walk(path.members) if path.members[k].get("C") != np.inf]
        self.base = base = variant(path.model, path.members[order[0]])
        self.data: Training = base._check_training_data(path.X, path.y, path.sample_weight)
        self.operator: KernelOperator = base._operator(base._without_removed_rows(self.data))
        models = {k: variant(base, path.members[k]) for k in order}
        self.models = {k: model for k, model in models.items() if self._is_feasible(model)}
        for model in self.models.values():
            model._C = float(getattr(model, "C", 1.0))
        # A convex problem has one optimum, so its start does not matter.
        self.warm = self.operator.kernel.is_definite and base.max_iter < 0
        self.table_bytes, self.whole = self._choose_storage()
        self.table: KernelOperator | None = None
        cache = min(4 * len(self.data.weights) ** 2, base.cache_size * 2**20)
        self.n_bytes = cache + self.table_bytes

    def _is_feasible(self, model: Any) -> bool:
        if isinstance(model, NuSVC):
            try:
                model._check_targets(self.data.X, self.path.y, self.path.sample_weight)
            except ValueError:
                return False
        return True

    def _choose_storage(self) -> tuple[int, Whole | None]:
        """Return the size of the matrix to store, and the rows of all folds if it is for them."""
        base, whole, storage = self.base, self.path.whole, self.storage
        if (
            whole
            and (base.gamma != "scale" or callable(base.kernel))
            and self.data.weights.all()  # Removed rows may hold anything.
            and np.bincount(whole.train).max() == 1
        ):
            n_solves = len(self.models) * whole.n_folds
            if n_bytes := storage.bytes_to_spend(self.operator, _num_samples(whole.X), n_solves):
                return n_bytes, whole._replace(X=base._check_X(whole.X))
        return storage.bytes_to_spend(self.operator, len(self.data.weights), len(self.models)), None

    def _solve_one(
        self, model: Any, problems: DualProblems, last: _Solved | None, settings: Settings
    ) -> Solutions:
        start = Start.at(problems)
        if last and self.warm:
            start = _next_start(last.problems, last.found, problems, model._C / last.C)
        if self.whole:
            problems = replace(problems, index=self.whole.train[problems.index].astype(np.int32))
        return model._solve(self.table or self.operator, problems, start, settings)

    def share(self) -> None:
        """Take the matrix of all folds. Building it here keeps no worker waiting for another."""
        if self.whole:
            self.table = self.storage.shared(self.operator.kernel, self.whole.X)

    def solve(self, report: Report | None = None) -> list[Machines]:
        """Return each model's machines."""
        settings = self.base._settings(report)
        if self.warm:
            settings = settings._replace(kept_cache=core.KeptCache())
        if self.table_bytes and not self.whole:
            self.table = self.storage.build(self.operator)
        models = list(self.models.values())
        streams = [model._problems(self.data) for model in models]
        parts: list[list[Machines]] = [[] for _ in models]
        solved = 0
        for leading in streams[0]:  # Many classes come in several batches.
            last = None
            for model, stream, own in zip(models, streams, parts, strict=True):
                problems = next(stream) if last else leading
                found = self._solve_one(model, problems, last, settings)
                sigmoid = model._calibrate(self.operator, self.data, problems, found)
                own.append(model._machines(problems, found, sigmoid, solved))
                last = _Solved(problems, found, model._C)
            solved += len(leading)
        return [Machines(*map(np.concatenate, zip(*own, strict=True))) for own in parts]

    def _held_out_sums(self) -> list[Array] | None:
        """Return each fitted model's decision values without their intercepts, if that pays."""
        models, width = list(self.models.values()), self.base._n_problems
        table = self.table if self.whole else None
        used = np.unique(np.concatenate([model.support_ for model in models]))
        if (
            self.base.kernel == "linear"
            or (
                callable(self.base.kernel) and not self.operator.kernel.is_builtin and table is None
            )
            or not len(used)
            or _num_samples(self.path.X_test) * width * len(models) > _MOST_DECISIONS
        ):
            return None
        V = _side_by_side(models, used)
        if self.whole and table:
            sums = table.apply(V, self.whole.test, self.whole.train[used])
        else:
            crossed = self.operator.against(self.base._check_X(self.path.X_test))
            sums = crossed.apply(V, columns=used)
        return np.hsplit(sums, len(models)) if np.isfinite(sums).all() else None

    def finish(self, machines: list[Machines] | None) -> Iterator[Fitted]:
        for model, own in zip(self.models.values(), machines or self.solve(), strict=True):
            model._store(self.operator, self.data, own)
        sums = self._held_out_sums()
        for number, (k, model) in enumerate(self.models.items()):
            stand_in = sums and answering(model, "_decide", sums[number] + model.intercept_)
            yield Fitted(k, model, stand_in)


def kernel_svm_job(path: Path, storage: Storage) -> Job:
    """Return the job for a path along C, nu and epsilon. A kernel function stays on this thread."""
    if all(member.get("C") == np.inf for member in path.members):
        return Job(lambda _: [])
    fit = _KernelPath(path, storage)
    solve = None if callable(fit.operator.kernel.name) else fit.solve
    return Job(fit.finish, solve, fit.n_bytes, fit.share)
