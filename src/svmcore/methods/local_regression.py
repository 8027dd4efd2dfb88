"""Locally weighted linear regression."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from svmcore._base import atomic_fit, public
from svmcore._scores import R2Mixin
from svmcore._typing import Array, Input
from svmcore._validation import check_real_y, check_X
from svmcore.methods._local import BANDWIDTH, LocalEstimator
from svmcore.methods._shared import NON_NEGATIVE, explaining_overflow
from svmcore.solvers.local_linear import LocalLinear
from svmcore.solvers.neighbors import gamma_of


@public
class LocallyWeightedRegression(MultiOutputMixin, R2Mixin, LocalEstimator):
    """Predict from a ridge regression that is fitted around each query.

    The rows' weights are exp(−d² / (2 bandwidth²)) times their sample weights, normalised to sum
    to 1. The intercept is not penalised.

    Parameters
    ----------
    bandwidth : float or "scale", default="scale"
        "scale" is σ √d n^(−1/(d+4)) / 2 with σ² the features' mean variance: Scott's rule, widened
        as the slopes of more features need more rows. Infinity gives one global ridge regression.
    alpha : float, default=1e-3
        Penalty on the squared slopes. With 0, a singular fit takes the smallest slopes.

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
    >>> import numpy as np
    >>> from svmcore import LocallyWeightedRegression
    >>> X = np.linspace(-3, 3, 61)[:, None]
    >>> model = LocallyWeightedRegression(bandwidth=0.3).fit(X, np.abs(X[:, 0]))
    >>> model.predict([[-2], [1.5]]).round(2)
    array([2. , 1.5])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "bandwidth": BANDWIDTH,
        "alpha": [NON_NEGATIVE],
    }

    def __init__(self, bandwidth: float | str = "scale", *, alpha: float = 1e-3) -> None:
        self.bandwidth = bandwidth
        self.alpha = alpha

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Store the data, with one target or a column for each; return the estimator."""
        X = check_X(self, X, reset=True)
        self._keep(X, check_real_y(self, y, X.shape[0], multi_output=True), sample_weight)
        return self

    def _default_bandwidth(self) -> float:
        return super()._default_bandwidth() * self.n_features_in_**0.5 / 2

    def _local_fits(self) -> LocalLinear:
        X, y, weights = sources = self.X_fit_, self.y_fit_, self.sample_weight_
        return self._derived(lambda: LocalLinear(X, y.reshape(len(y), -1), weights), *sources)

    def predict(self, X: Input) -> Array:
        """Return the local fits' values, of shape (n_samples,) or (n_samples, n_targets)."""
        check_is_fitted(self, "bandwidth_")
        X = check_X(self, X)
        with explaining_overflow():
            values = self._local_fits().predict(X, gamma_of(self.bandwidth_), self.alpha)
        return values.reshape(len(values), *self.y_fit_.shape[1:])
