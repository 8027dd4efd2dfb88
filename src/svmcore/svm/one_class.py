"""The one-class SVM of Schölkopf et al. (2001)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import _num_samples

from svmcore._base import public
from svmcore._typing import Array, Input
from svmcore._weights import check_weights
from svmcore.solvers.dual import DualProblems
from svmcore.svm import docs
from svmcore.svm.base import NU, KernelSVM, Machines, Training

# Free support vectors lie on the boundary. Within this share of the offset, rounding alone would
# decide their side.
_BOUNDARY = 1e-12


@public
class OneClassSVM(OutlierMixin, KernelSVM):
    __doc__ = f"""Novelty detection: a region that holds all but a share of the training rows.

    If ``nu`` times the total weight is below 1, `tol` is relative to it.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of training rows outside the region, and a lower bound on the
        share of support vectors.
    {docs.KERNEL}
    {docs.SOLVER}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``score_samples(X) - decision_function(X)``.
    {docs.ATTRIBUTES}

    Examples
    --------
    >>> from svmcore import OneClassSVM
    >>> model = OneClassSVM(nu=0.1, gamma=0.5).fit([[0.0], [0.4], [0.5], [1.0]])
    >>> model.predict([[0.45], [5.0]]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        "nu": NU,
    }
    _sums_to_zero = False
    _cure = "raise nu"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Input, y: Input = None, sample_weight: Input = None) -> Self:
        """Fit the region to X; `y` is ignored. A weight of k counts as k copies of the row."""
        return super().fit(X, None, sample_weight)

    def _check_targets(self, X: Input, y: Input, sample_weight: Input) -> Training:
        weights = check_weights(sample_weight, _num_samples(X))
        return Training(X, np.zeros(len(weights)), weights, weights)

    def _problems(self, data: Training) -> Iterator[DualProblems]:
        rows = data.rows
        zeros, total = np.zeros(len(rows)), self.nu * data.weights.sum()
        yield DualProblems.of(
            rows,
            zeros,
            zeros,
            data.weights[rows],
            tol=self.tol * min(1.0, total),
            sums=(total, 0.0),
        )

    def _store_coefficients(self, data: Training, machines: Machines) -> None:
        super()._store_coefficients(data, machines)
        self.offset_ = -self.intercept_

    def decision_function(self, X: Input) -> Array:
        """Return each row's signed distance from the boundary: negative for an outlier."""
        values = self._decide(X, np.ravel)
        values[np.abs(values) <= _BOUNDARY * np.abs(self.offset_)] = 0.0
        return values

    def score_samples(self, X: Input) -> Array:
        """Return the kernel expansion without its offset: the lower, the more unusual."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Input) -> Array:
        """Return +1 for a row inside the region or on its boundary, and -1 for an outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1).astype(np.intp)
