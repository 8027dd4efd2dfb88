"""A model and its data as the pictures see them, through any pipelines and searches."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from svmcore._typing import Array, Input
from svmcore._validation import check_matrix
from svmcore.kernels.pairwise import dense

_PADDING = 0.08  # Of the data's range, on each side.
#: A linear model's rows count as on their margin within this share of its unit.
ON_MARGIN = 1e-3


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """Return the fitted transformers in order, and the estimator that follows them."""
    if isinstance(model, Pipeline):
        later, estimator = unwrap(model[-1])
        return [
            step for _, step in model.steps[:-1] if hasattr(step, "transform")
        ] + later, estimator
    return [], model


class Subject:
    """`points` are the rows of X in the picture's coordinates."""

    def __init__(self, model: Any, X: Input, n_features: int) -> None:
        self._steps, self.estimator = unwrap(model)
        while hasattr(self.estimator, "best_estimator_"):
            later, self.estimator = unwrap(self.estimator.best_estimator_)
            self._steps += later
        check_is_fitted(self.estimator)
        self._X, self.points = X, dense(check_matrix(X)).astype(np.float64)
        if self.points.shape[1] != n_features:
            raise ValueError(
                f"This picture needs X with {n_features} feature(s), got {self.points.shape[1]}. "
                "Fit a model to fewer: choose columns, or project them with PCA first."
            )
        self.names = list(getattr(X, "columns", []))

    def span(self, feature: int, count: int) -> Array:
        """Return evenly spaced values that cover a feature, with some room to spare."""
        if count < 2:
            raise ValueError(f"resolution must be at least 2, got {count}.")
        low, high = self.points[:, feature].min(), self.points[:, feature].max()
        room = _PADDING * (high - low or abs(high) or 1.0)
        return np.linspace(low - room, high + room, count)

    def inputs(self, points: Array) -> Input:
        """Return what the estimator receives for these points."""
        rows = type(self._X)(dict(zip(self.names, points.T, strict=True))) if self.names else points
        for step in self._steps:
            rows = step.transform(rows)
        return rows

    def support_rows(self) -> Array | None:
        """Return the rows of a kernel SVM's support vectors, if X is its training data."""
        svm = self.estimator
        if not hasattr(svm, "support_vectors_") or svm.shape_fit_[0] != len(self.points):
            return None
        if svm.support_vectors_.shape[0]:
            vectors = dense(svm.support_vectors_)
            rows = dense(check_matrix(self.inputs(self.points[svm.support_])))
            if not np.allclose(rows, vectors, rtol=1e-5, atol=1e-5 * np.ptp(vectors)):
                return None
        return svm.support_

    def support_points(self) -> Array | None:
        """Return a kernel SVM's support vectors in the picture's coordinates, if they are known."""
        if (rows := self.support_rows()) is not None:
            return self.points[rows]
        vectors = dense(getattr(self.estimator, "support_vectors_", np.empty(0)))
        if not (vectors.size and all(hasattr(step, "inverse_transform") for step in self._steps)):
            return None
        for step in reversed(self._steps):
            vectors = step.inverse_transform(vectors)
        return np.asarray(vectors)
