"""SVC and SVR for Dask collections: the in-process estimators, with another road to the optimum."""

# mypy: allow-untyped-calls
from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import numpy as np
from dask.base import is_dask_collection
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import validate_data

from svmcore._base import atomic_fit
from svmcore._progress import progress_bar
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_y
from svmcore.dask import summaries
from svmcore.dask.cluster import ClusterPartitions, Session, Traffic, open_session
from svmcore.dask.predict import lazy_decisions
from svmcore.dask.shards import Shard, Shards, make_shards
from svmcore.dask.summaries import StandIns
from svmcore.kernels import KernelOperator, resolve_gamma
from svmcore.methods._shared import explaining_overflow
from svmcore.solvers import decomposition
from svmcore.solvers.changes import Products, stack_rows
from svmcore.solvers.decomposition import Effort, Problem, Solution, solve_partitioned
from svmcore.solvers.dual import DualProblems
from svmcore.solvers.partition import Partition, Variables
from svmcore.svm import svc, svr
from svmcore.svm.base import KernelSVM, Machines, Training
from svmcore.svm.pairs import PairRows, class_pairs

_SAMPLE_ROWS = 63  # Enough for a median.
_MOST_OFFERED_VALUES = 2**23  # Bounds the working sets of the problems that share an exchange.

_SHARED_DOC = """The parameters and attributes are those of the in-process estimator. Given
    a Dask array or DataFrame, `fit` runs on the current ``distributed.Client`` and predictions
    are lazy Dask arrays. Other input is handled in this process.

    Attributes
    ----------
    cluster_report_ : dict
        The rounds, bytes and seconds of a fit on a Dask collection."""


# ---- On the workers ----


def _describe(model: ClusterSVM, shard: Shard) -> tuple[StandIns, int, Matrix]:
    """Return the targets' stand-ins, the checksum, and a few rows that count."""
    rows = np.flatnonzero(shard.sample_weight)
    sample = shard.X[rows[:: 1 + len(rows) // _SAMPLE_ROWS]]
    return type(model)._summarise(model, shard), shard.checksum(), sample


def _entries(data: Training) -> StandIns:
    return summaries.of_entries(data.X, data.sample_weight)


def _training(model: ClusterSVM, centre: float, shard: Shard, checksum: int) -> Training:
    if shard.checksum() != checksum:
        raise RuntimeError(
            "Dask recomputed rows that a worker had lost, and they came out different or in "
            "another order. Write the data to storage and fit on what is read back."
        )
    return model._shard_training(shard, centre)


def _partition(
    model: ClusterSVM, products: Products, data: Training, number: int, first_row: int
) -> Partition:
    return Partition(number, first_row, data.X, partial(model._shard_problem, data), products)


# ---- On the driver ----


def _computed(values: Input) -> Input:
    return values.compute() if is_dask_collection(values) else values


class ClusterSVM(KernelSVM):
    """A subclass sums up the targets, and states each shard's part of its dual problems."""

    _summarise: Callable[[Any, Shard], StandIns]
    _metric: Callable[..., float]

    def _plan(self, targets: StandIns) -> tuple[list[Problem], float]:
        """Return the problems, and a centre to take off the targets."""
        raise NotImplementedError

    def _shard_training(self, shard: Shard, centre: float) -> Training:
        raise NotImplementedError

    def _shard_problem(self, data: Training, number: int) -> DualProblems:
        raise NotImplementedError

    def _support_targets(self, machines: Machines, n_vectors: int) -> Array:
        """Return the `y` of the support vectors that `_store` needs."""
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Fit the model. A fit that fails or is interrupted frees the cluster and changes nothing.

        Parameters
        ----------
        X : Dask array or DataFrame of shape (n_samples, n_features)
            Training rows. An array's blocks may be SciPy sparse matrices.
        y : Dask array, Dask Series or array-like of shape (n_samples,)
            Class labels or real targets, matched to X by position in any partitioning.
        sample_weight : Dask array, Dask Series or array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row; zero or less removes it.

        Returns
        -------
        self : object
        """
        self.__dict__.pop("cluster_report_", None)
        if not is_dask_collection(X):
            return super().fit(X, _computed(y), _computed(sample_weight))
        self._refuse_what_needs_all_rows()
        if y is None:
            check_y(self, y, 0)
        began = time.perf_counter()
        with explaining_overflow(), open_session() as session:
            self._fit_shards(session, make_shards(session, X, y, sample_weight))
        self.cluster_report_["seconds"] = time.perf_counter() - began
        n_features = self.shape_fit_[-1]
        header = X._meta if hasattr(X, "columns") else np.empty((0, n_features))
        validate_data(self, header, skip_check_array=True)
        return self

    def _refuse_what_needs_all_rows(self) -> None:
        cures = {
            'kernel="precomputed"': (self.kernel == "precomputed", "Pass the features instead."),
            "C=inf": (self._is_hard, "Use a large finite C."),
            "probability=True": (
                getattr(self, "_calibrates", False),
                "Fit without it, then calibrate on held-out rows with scikit-learn's "
                "CalibratedClassifierCV(FrozenEstimator(model)).",
            ),
            "warm_start=True": (self.warm_start, "Set it to False."),
        }
        for setting, (chosen, cure) in cures.items():
            if chosen:
                raise ValueError(f"{setting} is not supported for Dask collections. {cure}")

    def _fit_shards(self, session: Session, shards: Shards) -> None:
        model = clone(self)  # For the workers, who need none of an earlier fit's arrays.
        described = session.gather(partial(_describe, model), shards.futures)
        targets, checksums, samples = zip(*described, strict=True)
        problems, centre = model._plan(StandIns.joined(targets))
        n_rows, sample = int(shards.offsets[-1]), stack_rows(samples)
        offered = np.minimum([problem.size for problem in problems], decomposition.WORKING_SET)
        most_rows = _MOST_OFFERED_VALUES / (sample.size / sample.shape[0] + len(Variables._fields))
        effort, traffic = Effort(), Traffic()
        if n_rows <= max(min(offered.sum(), most_rows), decomposition.WORKING_SET):
            # The first working sets would be all of the data.
            X, *vectors = zip(*session.client.gather(shards.futures), strict=True)
            super().fit(stack_rows(X), *map(np.concatenate, vectors))
        else:
            data = session.map(partial(_training, model, centre), shards.futures, checksums)
            shards.futures.clear()
            products = model._settle_kernel(session, data, sample)
            places = range(len(data)), shards.offsets[:-1].tolist()
            data = session.map(partial(_partition, model, products), data, *places)
            partitions = ClusterPartitions(session, data, traffic)
            at_once = max(1, int(most_rows / offered.max()))
            with progress_bar(type(self).__name__, self.verbose, len(problems)) as report:
                settings = self._settings(report)
                found = solve_partitioned(partitions, problems, products, settings, effort, at_once)
                support = _collect(found, products, sample[:1])
            self.__dict__.update(vars(model), **self.get_params(deep=False))
            self._store_support(*support, centre)
            self.shape_fit_ = n_rows, sample.shape[1]
        self.cluster_report_ = {"shards": len(samples), **asdict(effort), **asdict(traffic)}

    def _settle_kernel(self, session: Session, data: list[Any], sample: Matrix) -> Products:
        ones = np.ones(sample.shape[0])
        self._operator(Training(sample, ones, ones, ones))
        if self._fitted_kernel.is_builtin and self.gamma == "scale":
            values, weights, _ = StandIns.joined(session.gather(_entries, data))
            if values[weights > 0].min() != values[weights > 0].max():
                self._gamma = resolve_gamma("scale", values[:, None], weights) / sample.shape[1]
        centred = self.kernel == "linear" and not sparse.issparse(sample)
        origin = np.median(sample, axis=0).astype(np.float64) if centred else None
        return Products(self._fitted_kernel, origin)

    def _store_support(
        self, rows: Array, vectors: Matrix, machines: Machines, centre: float
    ) -> None:
        """Store the model as if the support vectors were all rows, then number them truly."""
        ones, y = np.ones(len(rows)), self._support_targets(machines, len(rows))
        operator = KernelOperator(self._fitted_kernel, vectors[:1])
        machines = machines._replace(intercept=machines.intercept + centre)
        self._store(operator, Training(vectors, y, ones, ones), machines)
        self.support_ = rows[self.support_].astype(np.int32 if rows[-1] < 2**31 else np.int64)

    def _decide(self, X: Input, finish: Callable[[Array], Array]) -> Any:
        if is_dask_collection(X):
            return lazy_decisions(self, X, finish)
        return super()._decide(X, finish)

    def score(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Return the accuracy or R². Only predictions, targets and weights come to this process."""
        predicted, y, weights = map(_computed, (self.predict(X), y, sample_weight))
        return type(self)._metric(y, predicted, sample_weight=weights)


def _collect(
    solved: Iterator[tuple[int, Solution]], products: Products, any_row: Matrix
) -> tuple[Array, Matrix, Machines]:
    """Return the support vectors' sorted rows, their features, and the machines over them.

    `any_row` goes first as row −1, so that there is data even without a support vector.
    """
    rows, blocks, parts = np.array([-1]), [any_row], {}
    for number, (model, intercept, *figures) in solved:
        if len(model.row):
            new = np.flatnonzero(~np.isin(model.row, rows))
            rows = np.concatenate([rows, model.row[new]])
            blocks.append(model.X[new])
            if products.origin is not None:
                intercept -= products.weights(model) @ products.origin
        problem, no_sigmoid = np.full(len(model.row), number), ()
        by_problem = (np.array([value]) for value in (intercept, *figures, no_sigmoid))
        parts[number] = Machines(problem, model.row, model.after, *by_problem)
    machines = Machines(*map(np.concatenate, zip(*map(parts.get, sorted(parts)), strict=True)))
    order = np.argsort(rows)
    machines = machines._replace(row=np.searchsorted(rows[order], machines.row))
    return rows[order], stack_rows(blocks)[order], machines


class SVC(ClusterSVM, svc.SVC):
    __doc__ = f"""`svmcore.SVC` for rows that stay on the workers of a Dask cluster.

    {_SHARED_DOC}

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from svmcore.dask import SVC
    >>> X = da.random.default_rng(0).normal(size=(20_000, 2), chunks=(5000, 2))
    >>> with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None):
    ...     model = SVC().fit(X, X[:, 0] > 0)
    >>> model.predict([[-1.0, 0.0], [1.0, 0.0]]).tolist()
    [False, True]
    """

    __module__ = "svmcore.dask"
    _summarise = staticmethod(summaries.of_labels)
    _metric = staticmethod(accuracy_score)

    def _plan(self, targets: StandIns) -> tuple[list[Problem], float]:
        data = self._check_targets(targets.values, targets.values, targets.weights)
        counts = np.bincount(data.y, targets.counts * (data.weights > 0))
        sizes = np.add(*(counts[side] for side in class_pairs(len(self.classes_))))
        return [Problem(int(size), 0.0, self.tol) for size in sizes], 0.0

    def _shard_training(self, shard: Shard, centre: float) -> Training:
        y = shard.y.ravel()
        labels = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)
        weights = np.where(self.classes_[labels] == y, shard.sample_weight, 0.0)
        return Training(shard.X, labels, weights, weights * self.class_weight_[labels])

    def _shard_problem(self, data: Training, number: int) -> DualProblems:
        first, second = (side[number] for side in class_pairs(len(self.classes_)))
        rows = np.flatnonzero(((data.y == first) | (data.y == second)) & (data.weights > 0))
        sign, offsets = np.where(data.y[rows] == first, 1.0, -1.0), np.array([0, len(rows)])
        return self._pair_problems(PairRows(rows, sign, offsets, offsets[1:]), data.weights[rows])

    def _support_targets(self, machines: Machines, n_vectors: int) -> Array:
        first, second = (side[machines.problem] for side in class_pairs(len(self.classes_)))
        labels = np.zeros(n_vectors, dtype=np.intp)
        labels[machines.row] = np.where(machines.value > 0, first, second)
        return labels


class SVR(ClusterSVM, svr.SVR):
    __doc__ = f"""`svmcore.SVR` for rows that stay on the workers of a Dask cluster.

    {_SHARED_DOC}

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from svmcore.dask import SVR
    >>> X = da.random.default_rng(0).uniform(-3, 3, size=(20_000, 1), chunks=(5000, 1))
    >>> with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None):
    ...     model = SVR(epsilon=0.01).fit(X, da.sin(X[:, 0]))
    >>> model.predict([[1.6]]).round(1).tolist()
    [1.0]
    """

    __module__ = "svmcore.dask"
    _summarise = staticmethod(summaries.of_targets)
    _metric = staticmethod(r2_score)

    def _plan(self, targets: StandIns) -> tuple[list[Problem], float]:
        data = self._check_targets(targets.values, targets.values, targets.weights)
        self._C = float(self.C)
        *_, tol = self._variables(data)
        heaviest = int(data.weights.argmax())  # The first of a shard's two points.
        centre = float(data.y[heaviest] / 2 + data.y[heaviest + 1] / 2)
        return [Problem(int(targets.counts.sum()), self.epsilon, tol)], centre

    def _shard_training(self, shard: Shard, centre: float) -> Training:
        y = shard.y.ravel().astype(np.float64) - centre
        return Training(shard.X, y, shard.sample_weight, shard.sample_weight)

    def _shard_problem(self, data: Training, number: int) -> DualProblems:
        rows = np.flatnonzero(data.weights)
        bound = self._bounds(data.weights[rows])
        return DualProblems.of(
            rows, data.y[rows], -bound, bound, tol=self.tol, epsilon=self.epsilon
        )

    def _support_targets(self, machines: Machines, n_vectors: int) -> Array:
        return np.zeros(n_vectors)
