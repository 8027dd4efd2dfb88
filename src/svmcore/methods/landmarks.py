"""Similarities to landmarks as features."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmcore._base import Estimator, atomic_fit, public
from svmcore._typing import Array, Input
from svmcore._validation import check_matrix, check_X
from svmcore.kernels import resolve_gamma
from svmcore.methods._shared import GAMMA, explaining_overflow
from svmcore.methods.matrix import kernel_matrix


@public
class LandmarkFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Map each row x to its similarities exp(−gamma ‖x − landmark‖²).

    Parameters
    ----------
    landmarks : array-like or sparse matrix of shape (n_landmarks, n_features), default=None
        None means the training rows. For data with one feature, a flat list will do.
    gamma : float, "scale" or "auto", default="scale"
        "auto" means 1 / n_features; "scale" also divides by the variance of the training data.

    Attributes
    ----------
    landmarks_ : array or sparse matrix of shape (n_landmarks, n_features)
    gamma_ : float
        The gamma in use.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    No threshold on x separates |x| ≤ 2 from the rest, but one on the sum of two features does:

    >>> import numpy as np
    >>> from svmcore import LandmarkFeatures
    >>> X = np.arange(-4, 5)[:, None]
    >>> features = LandmarkFeatures([-1, 1], gamma=0.3).fit_transform(X)
    >>> X[features.sum(axis=1) > 0.5, 0]
    array([-2, -1,  0,  1,  2])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "landmarks": ["array-like", "sparse matrix", None],
        "gamma": GAMMA,
    }

    def __init__(self, landmarks: Input = None, gamma: float | str = "scale") -> None:
        self.landmarks = landmarks
        self.gamma = gamma

    @atomic_fit
    def fit(self, X: Input, y: Input = None) -> Self:
        """Check the landmarks against X and set gamma; return the estimator."""
        X = check_X(self, X, reset=True)
        landmarks = X if self.landmarks is None else self.landmarks
        if not sparse.issparse(landmarks) and np.ndim(landmarks) == 1:
            landmarks = np.reshape(np.asarray(landmarks), (-1, 1) if X.shape[1] == 1 else (1, -1))
        self.landmarks_ = check_matrix(landmarks).copy()
        if self.landmarks_.shape[1] != X.shape[1]:
            raise ValueError(
                f"The landmarks have {self.landmarks_.shape[1]} features and X has {X.shape[1]}. "
                "Pass a row for each landmark, with the features of X."
            )
        with explaining_overflow():
            self.gamma_ = resolve_gamma(self.gamma, X)
        return self

    def transform(self, X: Input) -> Array:
        """Return the similarities, of shape (n_samples, n_landmarks)."""
        check_is_fitted(self, "gamma_")
        X = check_X(self, X)
        return kernel_matrix(X, self.landmarks_, gamma=self.gamma_).astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return self.landmarks_.shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
