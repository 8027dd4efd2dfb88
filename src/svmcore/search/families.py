"""What the models of a path share, for each family of estimators."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from svmcore._typing import Array
from svmcore._validation import check_X
from svmcore.linear import LinearSVC, LinearSVR
from svmcore.methods import (
    KernelLogisticRegression,
    KernelNeighborsClassifier,
    KernelNeighborsRegressor,
    KernelRidge,
    LocallyWeightedRegression,
)
from svmcore.search.kernel_svm import kernel_svm_job
from svmcore.search.path import Fitted, Job, Path, answering, variant
from svmcore.search.storage import Storage
from svmcore.solvers.neighbors import gamma_of
from svmcore.svm.one_class import OneClassSVM
from svmcore.svm.svc import SVC, NuSVC
from svmcore.svm.svr import SVR, NuSVR


class Family(NamedTuple):
    """The parameters that may differ along a path, and how to fit one."""

    parameters: tuple[str, ...]
    job: Callable[[Path, Storage], Job]


def _by_rising_C(path: Path) -> list[int]:
    return sorted(range(len(path.members)), key=lambda k: path.members[k]["C"])


def _linear(path: Path) -> Iterator[Fitted]:
    """Each solve starts from the last."""
    model = variant(path.model, {"warm_start": True})
    for k in _by_rising_C(path):
        model = variant(model, path.members[k]).fit(path.X, path.y, path.sample_weight)
        yield Fitted(k, variant(model, {"warm_start": path.model.warm_start}))


def _held_out_sums(path: Path, model: Any, coefficients: list[Array]) -> list[Array]:
    """Return each set of coefficients' kernel expansion, in one pass over the held-out rows."""
    expansion = model._expansion(np.stack(coefficients, axis=1))
    return list(expansion(check_X(model, path.X_test)).swapaxes(0, 1))


def _ridge(path: Path) -> Iterator[Fitted]:
    """All alphas share the kernel matrix, or its low-rank factor."""
    base, alphas = variant(path.model, {}), [member["alpha"] for member in path.members]
    solutions = base._solve(path.X, path.y, path.sample_weight, alphas)
    sums = None
    if solutions[0].slopes is None:
        sums = _held_out_sums(path, base, [solution.coef for solution in solutions])
    for k, solution in enumerate(solutions):
        model = variant(base, path.members[k])
        model._store(solution)
        yield Fitted(k, model, sums and answering(model, "predict", sums[k]))


def _logistic(path: Path) -> Iterator[Fitted]:
    """Each solve starts from the last, and they share kernel values and the low-rank factor."""
    base = variant(path.model, {})
    solver, weights, present = base._set_up(path.X, path.y, path.sample_weight)
    models, solution = {}, None
    for k in _by_rising_C(path):
        model = variant(base, path.members[k])
        solution = solver.solve(model.C * weights, solution, tol=base.tol, max_iter=base.max_iter)
        if not solution.converged:
            break
        model._store(solution, solver.gram, present)
        models[k] = model
    if not models:
        return
    sums = _held_out_sums(path, base, [model.dual_coef_.T for model in models.values()])
    for (k, model), own in zip(models.items(), sums, strict=True):
        scores = own + model.intercept_
        scores = scores[:, 0] if scores.shape[1] == 1 else scores
        yield Fitted(k, model, answering(model, "decision_function", scores))


def _local_models(path: Path, pack: Callable[[Any], Any]) -> list[Any]:
    """Return the members' models, which share the rows and what `pack` derives from them."""
    base = variant(path.model, path.members[0]).fit(path.X, path.y, path.sample_weight)
    pack(base)
    models = [variant(base, member) for member in path.members]
    for model in models:
        model._memo = base._memo
        model._settle_bandwidth()
    return models


def _local_regression(path: Path) -> Iterator[Fitted]:
    """The members share the rows' table of moments."""
    models = _local_models(path, LocallyWeightedRegression._local_fits)
    return itertools.starmap(Fitted, enumerate(models))


def _neighbors(path: Path) -> Iterator[Fitted]:
    """One search for the most neighbours serves every smaller k and every bandwidth."""
    models = _local_models(path, lambda model: model._voters())
    settings = [(model.n_neighbors, gamma_of(model.bandwidth_)) for model in models]
    votes = models[0]._voters().many_votes(check_X(models[0], path.X_test), settings)
    for k, model in enumerate(models):
        yield Fitted(k, model, answering(model, "_votes", votes[k]))


def _family(fit: Callable[[Path], Iterator[Fitted]], *parameters: str) -> Family:
    return Family(parameters, lambda path, storage: Job(lambda _: fit(path)))


#: By exact type, since a subclass may fit in its own way.
FAMILIES: dict[type, Family] = {
    SVC: Family(("C",), kernel_svm_job),
    NuSVC: Family(("nu",), kernel_svm_job),
    SVR: Family(("epsilon", "C"), kernel_svm_job),
    NuSVR: Family(("nu", "C"), kernel_svm_job),
    OneClassSVM: Family(("nu",), kernel_svm_job),
    LinearSVC: _family(_linear, "C"),
    LinearSVR: _family(_linear, "C"),
    KernelRidge: _family(_ridge, "alpha"),
    KernelLogisticRegression: _family(_logistic, "C"),
    KernelNeighborsClassifier: _family(_neighbors, "n_neighbors", "bandwidth"),
    KernelNeighborsRegressor: _family(_neighbors, "n_neighbors", "bandwidth"),
    LocallyWeightedRegression: _family(_local_regression, "bandwidth", "alpha"),
}
