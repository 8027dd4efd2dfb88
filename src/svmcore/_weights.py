"""Sample and class weights. A weight of k means k copies of the row; zero or less means none."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_array, compute_class_weight

from svmcore._typing import Array, Input
from svmcore._validation import is_plain_vector

_HEAVIEST = 1e150  # Sums and squares of weights up to this stay within float64.


def check_weights(sample_weight: Input, n_rows: int) -> Array:
    """Return a new float64 array of weights, with negative ones set to zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    if is_plain_vector(sample_weight):
        weights = sample_weight.astype(np.float64, copy=False)
    else:
        weights = check_array(
            sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
        )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight and X have incompatible shapes: {weights.shape} against {n_rows} rows. "
            "Pass one weight for each row."
        )
    heaviest = weights.max()
    if heaviest > _HEAVIEST:
        raise ValueError(f"sample_weight reaches {heaviest:g}, too much to sum. Scale it down.")
    if heaviest <= 0:
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. "
            "At least one weight must be above zero."
        )
    return np.maximum(weights, 0.0)


def class_weights(class_weight: Any, classes: Array, labels: Array, weights: Array) -> Array:
    """Return each class's factor. "balanced" evens out the classes' total sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(labels, weights, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not np.isfinite(factors).all():
        raise ValueError(f"class_weight must hold finite numbers, got {class_weight}.")
    return np.maximum(factors, 0.0)
