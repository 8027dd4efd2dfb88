"""The estimators' `score`, computed directly for plain targets.

scikit-learn's checks take a millisecond, and sort all labels several times. On strings that is ten
times the prediction. Whatever is not plain goes to its metrics, which know every other case.
"""

from __future__ import annotations

import math

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from svmcore._typing import Array, Input
from svmcore._validation import distinct_texts, is_plain_vector


def _as_vector(y: Input, predicted: Array) -> Array | None:
    """Return y as an array, if it has one value for each prediction."""
    values = np.asarray(y)
    return values if values.ndim == 1 and values.shape == predicted.shape else None


def _are_labels_like(y: Array, predicted: Array) -> bool:
    if predicted.dtype.kind in "UO":  # Object classes are strings.
        return y.dtype.kind == "U" or bool(distinct_texts(y))
    return is_plain_vector(y) and (y.dtype.kind != "f" or bool((y == np.rint(y)).all()))


class AccuracyMixin(ClassifierMixin):
    def score(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Return the weighted share of rows whose class is predicted correctly."""
        predicted = np.asarray(self.predict(X))
        labels = _as_vector(y, predicted) if sample_weight is None else None
        if labels is not None and _are_labels_like(labels, predicted):
            return int(np.count_nonzero(predicted == labels)) / len(labels)
        return accuracy_score(y, predicted, sample_weight=sample_weight)


class R2Mixin(RegressorMixin):
    def score(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Return R², the share of the targets' variance that the predictions explain."""
        predicted = np.asarray(self.predict(X))
        targets = _as_vector(y, predicted) if sample_weight is None else None
        if targets is not None and is_plain_vector(targets):
            targets = targets.astype(np.float64, copy=False)
            variance, error = targets.var(), np.mean((predicted - targets) ** 2)
            if variance > 0 and math.isfinite(error):
                return float(1 - error / variance)
        return r2_score(y, predicted, sample_weight=sample_weight)
