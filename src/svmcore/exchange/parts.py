"""A fitted kernel SVM in LIBSVM's terms, which scikit-learn shares: the hub of all conversions.

This is the only file of the package that knows the kernel SVMs' private attributes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmcore._typing import Array, Input, Matrix
from svmcore.kernels import Kernel
from svmcore.kernels.pairwise import dense
from svmcore.kernels.sources import take_rows
from svmcore.solvers.dual import offsets_of, ranges
from svmcore.svm.base import KernelSVM
from svmcore.svm.label_order import reordered_pairs
from svmcore.svm.one_class import OneClassSVM
from svmcore.svm.pairs import coefficient_row
from svmcore.svm.svc import SVC, NuSVC
from svmcore.svm.svr import SVR, NuSVR

#: LIBSVM's names.
SVM_TYPES: dict[str, type[KernelSVM]] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
KERNEL_TYPES = {
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
#: The parameters that each kernel uses, in the order of a model file.
KERNEL_PARAMETERS = {
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}


class Parts(NamedTuple):
    """All that prediction needs. A positive value favours the first class of its pair."""

    kernel: Kernel
    classes: Array | None
    counts: Array  # of support vectors, by class
    support: Array
    vectors: Matrix  # empty for a precomputed or callable kernel
    coefficients: Array
    intercept: Array
    sigmoid: Array  # Platt's A and B as two rows, without columns if there are no probabilities
    shape_fit: tuple[int, ...]
    first_index: int = 1  # of the features in a file
    kernel_rows: Input = None  # for a callable kernel: rows that `support` points into

    @property
    def sign(self) -> float:
        """The factor to public attributes, where the second of just two classes is positive."""
        return -1.0 if self.classes is not None and len(self.classes) == 2 else 1.0

    def reordered(self, order: Array) -> Parts:
        """Return the same model with the classes ``classes[order]``."""
        assert self.classes is not None
        counts, (pair, sign) = self.counts[order], reordered_pairs(order)
        moved = ranges(offsets_of(self.counts)[order], counts)
        own, row = np.repeat(np.arange(len(order)), counts), np.arange(len(order) - 1)[:, None]
        other = row + (row >= own)
        coefficients = self.coefficients[coefficient_row(order[own], order[other]), moved]
        kept = (own < other) == (order[own] < order[other])
        sigmoid = self.sigmoid
        if sigmoid.size:  # 1 − σ(Af + B) = σ(A(−f) − B)
            sigmoid = np.array([sigmoid[0, pair], sigmoid[1, pair] * sign])
        return self._replace(
            classes=self.classes[order],
            counts=counts,
            support=self.support[moved],
            vectors=self.vectors[moved] if self.kernel.is_builtin else self.vectors,
            coefficients=np.where(kept, coefficients, -coefficients),
            intercept=self.intercept[pair] * sign,
            sigmoid=sigmoid,
        )


def parts_of(model: Any, *, in_vote_order: bool = False) -> Parts:
    """Take a fitted model apart; `in_vote_order` restores the order of the file it came from."""
    model._check_integrity()
    support, shape, rows = model.support_, model.shape_fit_, model._kernel_rows
    if hasattr(rows, "shape"):  # Only the support vectors were kept.
        support, shape = np.arange(len(support)), rows.shape
    calibrated = hasattr(model, "predict_proba")
    parts = Parts(
        kernel=model._fitted_kernel,
        classes=getattr(model, "classes_", None),
        counts=model.n_support_,
        support=support,
        vectors=model.support_vectors_,
        coefficients=dense(model.dual_coef_),
        intercept=model.intercept_,
        sigmoid=np.array([model.probA_, model.probB_]) if calibrated else np.empty((2, 0)),
        shape_fit=shape,
        first_index=getattr(model, "_first_index", 1),
        kernel_rows=rows,
    )
    parts = parts._replace(
        coefficients=parts.sign * parts.coefficients, intercept=parts.sign * parts.intercept
    )
    order = getattr(model, "_vote_order", None)
    return parts.reordered(order) if in_vote_order and order is not None else parts


def assemble(model: Any, parts: Parts) -> None:
    """Give an unfitted estimator these parts. How close they are to the optimum is not known."""
    if parts.classes is not None:
        order = np.argsort(parts.classes)
        if (np.diff(order) < 0).any():
            parts, model._vote_order = parts.reordered(order), np.argsort(order)
        model.classes_, model.class_weight_ = parts.classes, np.ones(len(order))
        model.probA_, model.probB_ = parts.sigmoid
        model.probability = bool(parts.sigmoid.size)
    model._kernel, model._gamma, model._degree, model._coef0 = parts.kernel
    model._C = float(getattr(model, "C", 1.0))
    rows = parts.kernel_rows
    model._kernel_rows = take_rows(rows, parts.support) if hasattr(rows, "shape") else rows
    model.support_, model.n_support_ = parts.support.astype(np.int32), parts.counts.astype(np.int32)
    model.support_vectors_, model.shape_fit_ = parts.vectors, parts.shape_fit
    model.dual_coef_, model.intercept_ = (
        parts.sign * parts.coefficients,
        parts.sign * parts.intercept,
    )
    if sparse.issparse(parts.vectors):
        model.dual_coef_ = type(parts.vectors)(model.dual_coef_)
    if not callable(parts.kernel.name):
        model.n_features_in_ = parts.shape_fit[1]
    if parts.first_index != 1:
        model._first_index = parts.first_index
    if isinstance(model, OneClassSVM):
        model.offset_ = -model.intercept_
    model.n_iter_ = 0 if parts.classes is None else np.zeros(len(parts.intercept), dtype=np.int32)
    model.fit_status_, model.kkt_gap_ = 0, np.nan
    model._check_integrity()
