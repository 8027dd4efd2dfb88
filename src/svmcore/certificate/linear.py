"""The certificate of a LinearSVC or LinearSVR, in plain NumPy.

Any feasible β gives a lower bound on the optimum. The bound is the best of those from the
multipliers that the fit left in the model and from the loss's derivative at the model's residuals.
Both are first made feasible, so a wrong or altered model can only widen the gap.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_real_y, check_X, check_y
from svmcore._weights import check_weights
from svmcore.certificate.result import Certificate, stack


class _Data(NamedTuple):
    """X with the constant feature `constant` (0 without an intercept) appended."""

    X: Matrix
    constant: float

    def times(self, w: Array) -> Array:
        return self.X @ w[:-1] + self.constant * w[-1]

    def combine(self, beta: Array) -> Array:
        return np.append(self.X.T @ beta, self.constant * beta.sum())


def _width(w: Array) -> float:
    length = np.linalg.norm(w)
    return float(2 / length) if length else np.inf


def _single(
    data: _Data,
    w: Array,
    target: Array,
    cost: Array,
    stored: Array,
    *,
    epsilon: float | None,
    squared: bool,
    l1: bool,
) -> Certificate:
    """Certify one problem; `epsilon` is None for classification."""
    residual, tube = target - data.times(w), epsilon or 0.0
    high = np.where(cost > 0, np.inf, 0.0) if squared else cost
    low = -high
    if epsilon is None:
        low, high = np.where(target < 0, low, 0.0), np.where(target > 0, high, 0.0)
        excess = target * np.maximum(target * residual, 0)
    else:
        excess = residual - np.clip(residual, -tube, tube)
    loss = cost @ (excess**2 if squared else np.abs(excess))
    primal = loss + (np.abs(w).sum() if l1 else w @ w / 2)
    ridge = np.divide(squared, 2 * cost, out=np.zeros(len(cost)), where=cost > 0)

    def bound(beta: Array) -> tuple[float, float]:
        """Return the dual objective and the KKT violation."""
        beta = np.clip(beta, low, high)
        image = data.combine(beta)
        if l1:
            violation = np.where(w != 0, np.abs(image - np.sign(w)), np.abs(image) - 1).max()
            beta, conjugate = beta / max(np.abs(image).max(), 1.0), 0.0
        else:
            pull = target - data.times(image) - ridge * beta
            up = (pull - np.where(beta >= 0, tube, -tube))[beta < high]
            down = (np.where(beta > 0, tube, -tube) - pull)[beta > low]
            violation, conjugate = np.append(up, down).max(initial=0.0), image @ image / 2
        dual = target @ beta - tube * np.abs(beta).sum() - ridge @ beta**2 / 2 - conjugate
        return dual, max(violation, 0.0)

    derivative = cost * (2 * excess if squared else np.sign(excess))
    dual, violation = max(bound(stored), bound(derivative))
    return Certificate(primal, dual, primal - dual, violation, _width(w[:-1]))


def _joint(data: _Data, W: Array, labels: Array, cost: Array, stored: Array) -> Certificate:
    """Certify Crammer and Singer's problem; matrices have a row for each class."""
    own = labels == np.arange(len(W))[:, None]
    gains = np.array([data.times(w) for w in W]) + ~own
    primal = np.sum(W**2) / 2 + cost @ (gains.max(axis=0) - (gains * own).sum(axis=0))
    # Each row spreads at most its cost over the wrong classes, and keeps the rest on its own.
    wrong = np.maximum(-stored, 0) * ~own
    spent = wrong.sum(axis=0)
    wrong *= np.divide(cost, spent, out=np.ones(len(cost)), where=spent > cost)
    spent = wrong.sum(axis=0)
    image = np.array([data.combine(beta) for beta in own * spent - wrong])
    dual = spent.sum() - np.sum(image**2) / 2
    held = (wrong > 0) | (own & (spent < (1 - 1e-12) * cost))
    violation = ((gains.max(axis=0) - gains) * held).max()
    return Certificate(primal, dual, primal - dual, violation, _width(W[:, :-1]))


def _labels(model: Any, y: Input, n_rows: int) -> Array:
    y = check_y(model, y, n_rows)
    if not np.isin(y, model.classes_).all():
        raise ValueError("y holds labels that the model was not fitted to. Pass the training data.")
    return np.asarray(np.searchsorted(model.classes_, y))


def _multipliers(model: Any, n_problems: int, n_rows: int) -> Matrix:
    n_fitted = model._dual_coef.shape[1]
    if n_fitted == n_rows:
        return model.C * model._dual_coef
    if n_fitted:
        raise ValueError(
            f"X has {n_rows} rows, but the model was fitted to {n_fitted}. Pass those."
        )
    if not model.loss.startswith("squared") or getattr(model, "multi_class", "ovr") != "ovr":
        raise ValueError(
            "This model comes from scikit-learn, which keeps no multipliers to check. Fit it again."
        )
    return sparse.csr_matrix((n_problems, n_rows))


def certify_linear(model: Any, X: Input, y: Input, sample_weight: Input = None) -> Certificate:
    """Return the certificate of a fitted LinearSVC or LinearSVR on its training data."""
    check_is_fitted(model, "coef_")
    X = check_X(model, X).astype(np.float64, copy=False)
    n_rows = X.shape[0]
    data = _Data(X, model.intercept_scaling * float(model.fit_intercept))
    coef = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    offsets = np.broadcast_to(model.intercept_, len(coef)) / model.intercept_scaling
    W, stored = np.column_stack([coef, offsets]), _multipliers(model, len(coef), n_rows)
    cost = model.C * check_weights(sample_weight, n_rows)
    squared = model.loss.startswith("squared")
    if not hasattr(model, "classes_"):
        target, beta = check_real_y(model, y, n_rows), stored.toarray()[0]
        form = {"epsilon": model.epsilon, "squared": squared, "l1": False}
        return stack([_single(data, W[0], target, cost, beta, **form)])

    labels, factors = _labels(model, y, n_rows), model.class_weight_
    if model.multi_class == "crammer_singer":
        beta = stored.toarray()
        if len(W) == 1:
            W, beta = np.vstack([-W, W]) / 2, np.vstack([-beta, beta]) / 2
        return stack([_joint(data, W, labels, cost * factors[labels], beta)])
    form, parts = {"epsilon": None, "squared": squared, "l1": model.penalty == "l1"}, []
    for k, w in enumerate(W):
        own = labels == (k if len(W) > 1 else 1)
        weighted = cost * (np.where(own, factors[k], 1.0) if len(W) > 1 else factors[labels])
        parts.append(_single(data, w, 2.0 * own - 1, weighted, stored[[k]].toarray()[0], **form))
    return stack(parts)
