"""What `certify` returns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmcore._typing import Array


class Certificate(NamedTuple):
    """Measures of optimality, recomputed in float64 from a model's public attributes.

    Each field is a float, or an array with one entry for each binary problem of a multi-class
    model, in the order of ``intercept_``.

    Attributes
    ----------
    primal_objective : float or ndarray
        Penalty plus loss of the model: an upper bound on the optimum.
    dual_objective : float or ndarray
        A lower bound on the optimum.
    duality_gap : float or ndarray
        Their difference, which bounds how far the model's objective is above the optimum.
    kkt_gap : float or ndarray
        The largest violation of the optimality conditions, which a kernel SVM's `tol` bounds.
    margin_width : float or ndarray
        ``2 / |w|`` in the kernel's feature space.
    """

    primal_objective: float | Array
    dual_objective: float | Array
    duality_gap: float | Array
    kkt_gap: float | Array
    margin_width: float | Array


def stack(parts: list[Certificate]) -> Certificate:
    """Join the certificates of a model's binary problems."""
    columns = np.array(parts, dtype=np.float64).T
    return Certificate(*(float(column[0]) if len(parts) == 1 else column for column in columns))
