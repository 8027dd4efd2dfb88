"""Independent proof that a fitted model is optimal. Shares no code with the solvers."""

from __future__ import annotations

from typing import Any

from sklearn.utils.validation import check_is_fitted

from svmcore._typing import Input
from svmcore.certificate.kernel import certify_kernel
from svmcore.certificate.linear import certify_linear
from svmcore.certificate.result import Certificate

__all__ = ["Certificate", "certify"]


def certify(model: Any, X: Input, y: Input = None, sample_weight: Input = None) -> Certificate:
    """Recompute how close a fitted SVM is to the optimum, in NumPy and in bounded memory.

    Parameters
    ----------
    model : fitted SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC or LinearSVR
    X, y, sample_weight
        The data that the model was fitted to.

    Returns
    -------
    Certificate
        Primal and dual objective, duality gap, KKT gap and margin width. The KKT gap is infinite
        if the coefficients break their constraints. For an indefinite kernel a small gap shows a
        stationary point only.

    Examples
    --------
    >>> from svmcore import SVC, certify
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1]
    >>> proof = certify(SVC(kernel="linear").fit(X, y), X, y)
    >>> proof.primal_objective, proof.duality_gap, proof.margin_width
    (0.5, 0.0, 2.0)
    """
    check_is_fitted(model)
    if hasattr(model, "support_vectors_"):
        return certify_kernel(model, X, y, sample_weight)
    if hasattr(model, "duality_gap_"):
        return certify_linear(model, X, y, sample_weight)
    raise TypeError(
        f"certify takes a support vector machine, got {type(model).__name__}. For a pipeline or "
        "a search, pass the SVM inside it with the data that reached that SVM."
    )
