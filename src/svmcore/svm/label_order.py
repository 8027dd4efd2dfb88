"""One-vs-one models whose classes are listed in another order than the sorted one.

LIBSVM lists classes as it meets them. The order changes no decision value but for its sign, yet it
settles tied votes, so a model that was read from a file keeps it.
"""

from __future__ import annotations

import numpy as np

from svmcore._typing import Array
from svmcore.svm.pairs import class_pairs, most_votes


def reordered_pairs(order: Array) -> tuple[Array, Array]:
    """For each pair of the classes in `order`: its old number, and −1 if it is turned around."""
    first, second = (order[side] for side in class_pairs(len(order)))
    low, high = np.minimum(first, second), np.maximum(first, second)
    pair = low * (2 * len(order) - low - 1) // 2 + high - low - 1
    return pair, np.where(first < second, 1.0, -1.0)


def most_votes_in_order(decisions: Array, order: Array) -> Array:
    """Return the winners as LIBSVM finds them, from decision values with scikit-learn's signs."""
    pair, sign = reordered_pairs(order)
    turned = decisions.take(pair, axis=1) * (-sign if len(order) == 2 else sign)
    return order[most_votes(turned, len(order))]
