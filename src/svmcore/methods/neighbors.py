"""Classification and regression by Gaussian-weighted votes of the training rows."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from svmcore._base import atomic_fit, public
from svmcore._scores import AccuracyMixin, R2Mixin
from svmcore._threads import row_major
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_labels, check_real_y, check_X
from svmcore.methods._local import BANDWIDTH, LocalEstimator
from svmcore.methods._shared import explaining_overflow
from svmcore.solvers.neighbors import gamma_of
from svmcore.solvers.votes import Voters

_DENSE_CLASSES = 8  # Up to here a row of zeros and a one is quicker to add than a sparse one.


class _KernelNeighbors(LocalEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "bandwidth": BANDWIDTH,
    }

    def __init__(self, n_neighbors: int | None = None, *, bandwidth: float | str = "scale") -> None:
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth

    def _ballots(self) -> Matrix:
        """Return each training row's vote, as a row of numbers to add up."""
        raise NotImplementedError

    def _voters(self) -> Voters:
        X, weights = self.X_fit_, self.sample_weight_
        return self._derived(lambda: Voters(X, self._ballots(), weights), X, self.y_fit_, weights)

    def _votes(self, X: Input) -> Array:
        check_is_fitted(self, "bandwidth_")
        X = row_major(check_X(self, X))
        with explaining_overflow():
            return self._voters().votes(X, self.n_neighbors, gamma_of(self.bandwidth_))


@public
class KernelNeighborsClassifier(AccuracyMixin, _KernelNeighbors):
    """Classify by votes weighted with exp(−d² / (2 bandwidth²)).

    With all rows voting this is the Parzen classifier. A query far from all data gets the answer
    of its nearest rows.

    Parameters
    ----------
    n_neighbors : int or None, default=None
        How many of the nearest rows vote; None means all.
    bandwidth : float or "scale", default="scale"
        "scale" is Scott's rule, σ n^(−1/(d+4)) with σ² the features' mean variance. Infinity gives
        equal votes, and so plain k nearest neighbours.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    bandwidth_ : float
        The bandwidth in use.
    X_fit_, y_fit_, sample_weight_ : arrays
        The training rows of positive weight, their positions in `classes_` and their weights.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    Two near neighbours outvote three far ones:

    >>> from svmcore import KernelNeighborsClassifier
    >>> X, y = [[-0.1], [0.1], [2], [2.1], [2.2]], [1, 1, 0, 0, 0]
    >>> KernelNeighborsClassifier(5, bandwidth=1.0).fit(X, y).predict([[0]])
    array([1])
    >>> KernelNeighborsClassifier(5, bandwidth=float("inf")).fit(X, y).predict([[0]])
    array([0])
    """

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Store the data; return the estimator. A row of weight w > 1 acts as w copies."""
        X = check_X(self, X, reset=True)
        self.classes_, labels = check_labels(self, y, X.shape[0])
        self._keep(X, labels, sample_weight)
        return self

    def _ballots(self) -> Matrix:
        n, n_classes = len(self.y_fit_), len(self.classes_)
        if n_classes <= _DENSE_CLASSES:
            return np.eye(n_classes).take(self.y_fit_, axis=0)
        return sparse.csr_array((np.ones(n), self.y_fit_, np.arange(n + 1)), (n, n_classes))

    def _answer(self, votes: Array) -> Array:
        return self.classes_[votes.argmax(axis=1)]

    def predict(self, X: Input) -> Array:
        """Return the class with the most votes; of tied classes, the first."""
        return self._answer(self._votes(X))

    def predict_proba(self, X: Input) -> Array:
        """Return each class's share of the votes, of shape (n_samples, n_classes)."""
        votes = self._votes(X)
        return votes / votes.sum(axis=1, keepdims=True)


@public
class KernelNeighborsRegressor(MultiOutputMixin, R2Mixin, _KernelNeighbors):
    """Predict the mean target, weighted with exp(−d² / (2 bandwidth²)).

    Over all rows this is the Nadaraya-Watson estimator. A query far from all data gets the answer
    of its nearest rows.

    Parameters
    ----------
    n_neighbors : int or None, default=None
        How many of the nearest rows count; None means all.
    bandwidth : float or "scale", default="scale"
        "scale" is Scott's rule, σ n^(−1/(d+4)) with σ² the features' mean variance. Infinity gives
        equal weights, and so plain k nearest neighbours.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    X_fit_, y_fit_, sample_weight_ : arrays
        The training rows of positive weight, their targets and their weights.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from svmcore import KernelNeighborsRegressor
    >>> model = KernelNeighborsRegressor(bandwidth=0.5).fit([[0], [1], [2]], [0, 10, 20])
    >>> model.predict([[1], [1000]]).round(6)
    array([10., 20.])
    """

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Store the data; return the estimator. A row of weight w > 1 acts as w copies."""
        X = check_X(self, X, reset=True)
        self._keep(X, check_real_y(self, y, X.shape[0], multi_output=True), sample_weight)
        return self

    def _ballots(self) -> Matrix:
        return np.column_stack([np.ones(len(self.y_fit_)), self.y_fit_])

    def _answer(self, votes: Array) -> Array:
        return (votes[:, 1:] / votes[:, :1]).reshape(len(votes), *self.y_fit_.shape[1:])

    def predict(self, X: Input) -> Array:
        """Return the weighted means, of shape (n_samples,) or (n_samples, n_targets)."""
        return self._answer(self._votes(X))
