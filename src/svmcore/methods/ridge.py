"""Kernel ridge regression."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from svmcore._base import atomic_fit, public
from svmcore._scores import R2Mixin
from svmcore._typing import Array, Input
from svmcore._validation import check_matrix, check_real_y, check_X
from svmcore._weights import check_weights
from svmcore.kernels.pairwise import Expansion
from svmcore.methods._shared import (
    KERNEL_CONSTRAINTS,
    NON_NEGATIVE,
    POSITIVE,
    KernelEstimator,
    choose_gamma,
    explaining_overflow,
    solving,
    warn_unconverged,
)
from svmcore.solvers.ridge import RidgeSolution, solve_ridge


def check_alphas(alpha: Input, n_targets: int) -> Array:
    """Return an alpha for each target."""
    alphas = np.asarray(alpha, dtype=np.float64).ravel()
    if len(alphas) not in (1, n_targets) or not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise ValueError(
            f"alpha must be a finite number from 0 up, or one for each of the {n_targets} "
            f"targets, got {alpha!r}."
        )
    return np.broadcast_to(alphas, n_targets)


@public
class KernelRidge(MultiOutputMixin, R2Mixin, KernelEstimator):
    """Kernel ridge regression: minimises Σ w (y − f(x))² + alpha ‖f‖².

    Small problems are factorised. Large ones are solved by preconditioned conjugate gradients,
    without storing the kernel matrix.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        Strength of the penalty.
    kernel : str or callable, default="linear"
        "linear", "poly", "polynomial", "rbf", "sigmoid", "cosine", "laplacian", "chi2",
        "additive_chi2", "precomputed", or a function of two single rows.
    gamma : float, "scale", "auto" or None, default=None
        None and "auto" mean 1 / n_features (None means 1 for "chi2"); "scale" also divides by
        the variance of X.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        Of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a kernel function.
    tol : float, default=1e-4
        How far predictions may lie from the exact ones, in standard deviations of the target.
    max_iter : int, default=2000
        Most conjugate gradient steps.
    verbose : bool or int, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The coefficient of each training row's kernel function.
    slopes_ : ndarray of shape (n_features, n_targets) or None
        The model itself, if a linear or cosine kernel on few features was solved directly for it.
    X_fit_ : array or sparse matrix
        The training data.
    gamma_ : float
        The gamma in use.
    n_iter_ : int
        Conjugate gradient steps; a factorisation counts as one.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import numpy as np
    >>> from svmcore import KernelRidge
    >>> X = np.linspace(0, 3, 50)[:, None]
    >>> model = KernelRidge(alpha=1e-3, kernel="rbf").fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KERNEL_CONSTRAINTS,
        "alpha": [NON_NEGATIVE, "array-like"],
        "kernel_params": [dict, None],
        "tol": [POSITIVE],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        alpha: Input = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        tol: float = 1e-4,
        max_iter: int = 2000,
        verbose: int = False,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Under patch_sklearn, scikit-learn's pickles name this class.
        if "_sklearn_version" in state:
            state = KernelRidge().__getstate__() | state
            del state["_sklearn_version"]
            if "X_fit_" in state:
                X = check_matrix(state["X_fit_"])
                gamma = choose_gamma(state["kernel"], state["gamma"], X)
                state.update(X_fit_=X, gamma_=gamma, slopes_=None, n_iter_=1)
        super().__setstate__(state)

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Fit the model to one target or a column for each; return the estimator."""
        self._store(*self._solve(X, y, sample_weight, [self.alpha]))
        return self

    def _solve(
        self, X: Input, y: Input, sample_weight: Input, path: list[Input]
    ) -> list[RidgeSolution]:
        """Keep the data, and return the solution for each value of `alpha` in the path."""
        X = self.X_fit_ = self._check_training(X)
        y = check_real_y(self, y, X.shape[0], multi_output=True)
        weights = check_weights(sample_weight, len(y))
        targets = y.reshape(len(y), -1)
        alphas = np.concatenate([check_alphas(alpha, targets.shape[1]) for alpha in path])
        with solving(self) as report:
            gram = self._gram(X, weights)
            found = solve_ridge(
                gram,
                np.tile(targets[gram.rows], len(path)),
                alphas,
                weights[gram.rows],
                tol=self.tol,
                max_iter=self.max_iter,
                report=report,
            )
        if not found.converged:
            warn_unconverged(self, found.n_iter, "raise alpha")
        coef = np.zeros((len(y), len(alphas)))
        coef[gram.rows] = found.coef
        slopes = [None] * len(path) if found.slopes is None else np.hsplit(found.slopes, len(path))
        return [
            found._replace(coef=part.reshape(y.shape), slopes=own)
            for part, own in zip(np.hsplit(coef, len(path)), slopes, strict=True)
        ]

    def _store(self, solution: RidgeSolution) -> None:
        self.dual_coef_, self.n_iter_, self.slopes_ = (
            solution.coef,
            solution.n_iter,
            solution.slopes,
        )

    def _expansion(self, coef: Array, slopes: Array | None = None) -> Expansion:
        return Expansion(self._kernel(), self.X_fit_, coef, slopes)

    def predict(self, X: Input) -> Array:
        """Return the predictions, of shape (n_samples,) or (n_samples, n_targets)."""
        check_is_fitted(self, "dual_coef_")
        X, fitted = check_X(self, X), (self.X_fit_, self.dual_coef_, self.slopes_)
        with explaining_overflow():
            return self._derived(lambda: self._expansion(*fitted[1:]), *fitted)(X)
