"""What the kernel methods share: their kernel's parameters, training data and messages."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator
from numbers import Real
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from svmcore._base import Estimator
from svmcore._progress import Report, progress_bar
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_X
from svmcore.kernels import Kernel, resolve_gamma
from svmcore.kernels.pairwise import KERNEL_NAMES, blockwise, dense, make_operator
from svmcore.solvers.gram import Gram

NON_NEGATIVE = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
GAMMA = [NON_NEGATIVE, StrOptions({"scale", "auto"}), None]
KERNEL_CONSTRAINTS: dict[str, list[Any]] = {
    "kernel": [StrOptions(set(KERNEL_NAMES)), callable],
    "gamma": GAMMA,
    "degree": [NON_NEGATIVE],
    "coef0": [Interval(Real, None, None, closed="neither")],
}


@contextlib.contextmanager
def explaining_overflow() -> Iterator[None]:
    """Turn an overflow into advice."""
    try:
        yield
    except OverflowError as error:
        raise ValueError(
            f"Overflow: {error}. Scale the data, or lower gamma or degree if the kernel has them."
        ) from error


@contextlib.contextmanager
def solving(estimator: Any) -> Iterator[Report | None]:
    """Explain overflows, and show the estimator's progress bar if it is verbose."""
    with explaining_overflow(), progress_bar(type(estimator).__name__, estimator.verbose) as report:
        yield report
        if report:
            report(1, math.nan)


def choose_gamma(kernel: Any, gamma: Any, X: Matrix, weights: Array | None = None) -> float:
    """Return gamma as a number. None gives scikit-learn's default for the kernel."""
    unused = callable(kernel) or kernel in ("linear", "cosine", "additive_chi2", "precomputed")
    if (unused and gamma == "scale") or (kernel == "chi2" and gamma is None):
        return 1.0
    return resolve_gamma(gamma, X, weights)


def warn_unconverged(estimator: Any, n_iter: int, stronger: str) -> None:
    """Warn that a solve fell short; `stronger` says how to make the problem easier."""
    cure = f"Scale the data, {stronger} or raise tol"
    if n_iter >= (estimator.max_iter or 0):
        cure = f"Raise max_iter, scale the data or {stronger}"
    warnings.warn(
        f"{type(estimator).__name__} did not converge in {n_iter} iterations. {cure}.",
        ConvergenceWarning,
        stacklevel=4,
    )


class KernelEstimator(Estimator):
    """An estimator with the parameters kernel, gamma, degree and coef0."""

    kernel: Any
    gamma: Any
    degree: float
    coef0: float
    gamma_: float

    def _kernel(self) -> Kernel:
        """Where the estimator has `kernel_params`, its function takes single rows."""
        name = self.kernel
        if callable(name) and hasattr(self, "kernel_params"):
            name = blockwise(name, self.kernel_params or {})
        return Kernel(name, self.gamma_, self.degree, self.coef0)  # type: ignore[arg-type]

    def _check_training(self, X: Input, copy: bool = True) -> Matrix:
        """Return X checked, as a copy unless it is a kernel matrix."""
        X = check_X(self, X, reset=True)
        if self.kernel != "precomputed":
            return X.copy() if copy else X
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be a square matrix, got shape {X.shape}. "
                "Pass the kernel values between all pairs of training rows."
            )
        return dense(X)

    def _gram(self, X: Matrix, weights: Array | None = None) -> Gram:
        """Set `gamma_`, and return the kernel matrix of the rows with a positive weight."""
        self.gamma_ = choose_gamma(self.kernel, self.gamma, X, weights)
        rows = None if weights is None or weights.all() else weights.nonzero()[0]
        return Gram(make_operator(self._kernel(), X), rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.positive_only = self.kernel in ("chi2", "additive_chi2")
        return tags
