"""Kernel principal component analysis."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from svmcore._base import atomic_fit, public
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_matrix, check_X
from svmcore.kernels.pairwise import Expansion, make_operator
from svmcore.methods._shared import (
    KERNEL_CONSTRAINTS,
    NON_NEGATIVE,
    KernelEstimator,
    explaining_overflow,
    solving,
    warn_unconverged,
)
from svmcore.solvers.eigen import DEFAULT_MAX_ITER, DEFAULT_TOL, Spectrum, centred_eigenpairs
from svmcore.solvers.gram import Gram
from svmcore.solvers.ridge import solve_ridge

# scikit-learn's limits, for each precision of X, as shares of the largest eigenvalue: below the
# first an eigenvalue is zero, and below minus the second it is significantly negative.
_LIMITS = {"float64": (1e-12, 1e-5), "float32": (2e-7, 5e-3)}
_ROUNDING = 4 * np.finfo(float).eps  # Of an eigenvalue, as a share of the trace before centring.


@public
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Principal component analysis in a kernel's feature space.

    Few components of many rows are found iteratively, without storing the kernel matrix.

    Parameters
    ----------
    n_components : int, default=None
        None keeps every component with a positive eigenvalue.
    kernel : str or callable, default="linear"
        A name that `KernelRidge` takes, or a function of two single rows. It may be indefinite.
    gamma : float, "scale", "auto" or None, default=None
        None and "auto" mean 1 / n_features; "scale" also divides by the variance of X.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        Of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a kernel function.
    alpha : float, default=1.0
        Penalty of the ridge regression that learns the inverse transform.
    fit_inverse_transform : bool, default=False
        Whether to learn the inverse transform.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        "dense" stores the matrix and calls LAPACK. The others choose the faster exact method.
        "randomized" ranks eigenvalues by magnitude, as in scikit-learn.
    tol : float, default=0
        Largest ‖K v − λ v‖ / λ of the iterative method; 0 means 1e-8.
    max_iter : int, default=None
        Most products with the kernel matrix, for each component; None means 500.
    iterated_power : int or "auto", default="auto"
        Has no effect: iterations go on until `tol` is met.
    remove_zero_eig : bool, default=False
        Whether to drop components whose eigenvalue is zero.
    random_state : int, RandomState or None, default=None
        Has no effect: the result is the same in every run.
    copy_X : bool, default=True
        Whether `X_fit_` is a copy. If not, X must not change after the fit.
    n_jobs : int, default=None
        Has no effect: threadpoolctl and OMP_NUM_THREADS set the threads.
    verbose : bool or int, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Of the centred kernel matrix, falling.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
    dual_coef_ : ndarray of shape (n_samples, n_features)
        Coefficients of the inverse transform, if it was fitted.
    X_transformed_fit_ : ndarray of shape (n_samples, n_components)
        The transformed training data, if the inverse transform was fitted.
    X_fit_ : array or sparse matrix
        The training data.
    gamma_ : float
        The gamma in use.
    n_iter_ : int
        Products with the kernel matrix, for each component; a direct method counts as one.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from svmcore import KernelPCA
    >>> X, _ = load_digits(return_X_y=True)
    >>> KernelPCA(n_components=7, kernel="rbf", gamma=1e-3).fit_transform(X).shape
    (1797, 7)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KERNEL_CONSTRAINTS,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "kernel_params": [dict, None],
        "alpha": [NON_NEGATIVE],
        "fit_inverse_transform": ["boolean"],
        "eigen_solver": [StrOptions({"auto", "dense", "arpack", "randomized"})],
        "tol": [NON_NEGATIVE],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "iterated_power": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"})],
        "remove_zero_eig": ["boolean"],
        "random_state": ["random_state"],
        "copy_X": ["boolean"],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Input, y: Input = None) -> Self:
        """Find the components of X; return the estimator."""
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        X = self.X_fit_ = self._check_training(X, self.copy_X)
        if self.fit_inverse_transform and sparse.issparse(X):
            raise NotImplementedError(
                "Inverse transform not implemented for sparse matrices! Pass X.toarray()."
            )
        self._find_components(X)
        for stale in ("dual_coef_", "X_transformed_fit_"):
            self.__dict__.pop(stale, None)
        if self.fit_inverse_transform:
            self._fit_inverse(X)
        return self

    def _origin(self) -> Array | None:
        """Return the mean of linear features. Taking it off first keeps a large offset harmless."""
        linear = self.kernel == "linear" and not sparse.issparse(self.X_fit_)
        return self.X_fit_.mean(axis=0, dtype=np.float64) if linear else None

    def _find_components(self, X: Matrix) -> None:
        origin = self._origin()
        with solving(self) as report:
            gram = self._gram(X if origin is None else X - origin)
            spectrum = centred_eigenpairs(
                gram,
                self.n_components and min(self.n_components, gram.size),
                dense=self.eigen_solver == "dense",
                by_magnitude=self.eigen_solver == "randomized",
                tol=self.tol or DEFAULT_TOL,
                max_iter=self.max_iter or DEFAULT_MAX_ITER,
                report=report,
            )
            noise = _ROUNDING * np.abs(gram.diagonal).sum()
        if not spectrum.converged:
            warn_unconverged(self, spectrum.n_iter, "change gamma")
        self._store(spectrum, noise, X.dtype)

    def _store(self, spectrum: Spectrum, noise: float, dtype: np.dtype[Any]) -> None:
        values, (zero, negative) = spectrum.values, _LIMITS[dtype.name]
        largest = max(values.max(), 0.0)
        if self.n_components and values.min() < -max(negative * largest, 100 * noise):
            raise ValueError(
                f"There are significant negative eigenvalues ({values.min():.3g}, against a "
                f"largest of {largest:.3g}), for the kernel is indefinite. Lower n_components or "
                'set it to None, and do not use eigen_solver="randomized".'
            )
        values = np.where(values > max(zero * largest, noise), values, 0)
        kept = np.argsort(-values, kind="stable")
        if self.remove_zero_eig or self.n_components is None:
            kept = kept[: np.count_nonzero(values)]
        vectors = spectrum.vectors[:, kept]
        signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(kept))])
        vectors *= signs
        self.eigenvalues_ = values[kept].astype(dtype)
        self.eigenvectors_ = vectors.astype(dtype, copy=False)
        self._offset = signs * spectrum.means[kept] * self._scales()
        self.n_iter_ = spectrum.n_iter

    def _scales(self) -> Array:
        """Return 1 / √λ, which makes an eigenvector a unit vector in feature space, or 0."""
        roots = np.sqrt(self.eigenvalues_, dtype=np.float64)
        return np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)

    def _fit_inverse(self, X: Matrix) -> None:
        embedded = self.eigenvectors_ * np.sqrt(self.eigenvalues_)
        if not embedded.size:
            raise ValueError("Cannot fit_inverse_transform: no eigenvalue is above zero.")
        gram, alphas = (
            Gram(make_operator(self._kernel(), embedded)),
            np.full(X.shape[1], self.alpha),
        )
        with solving(self) as report:
            solution = solve_ridge(gram, X.astype(np.float64), alphas, report=report)
        if not solution.converged:
            warn_unconverged(self, solution.n_iter, "raise alpha")
        self.X_transformed_fit_, self.dual_coef_ = embedded, solution.coef

    def fit_transform(self, X: Input, y: Input = None) -> Array:
        """Fit the model and return the components of X, at no further cost."""
        self.fit(X)
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def _projection(self) -> tuple[Expansion, Array]:
        """Return the components as sums of kernel functions, and what to subtract from them."""
        coef, origin = self.eigenvectors_ * self._scales(), self._origin()
        coef -= coef.mean(axis=0)
        if origin is None:
            return Expansion(self._kernel(), self.X_fit_, coef), self._offset
        slopes = (self.X_fit_ - origin).T @ coef
        return Expansion(self._kernel(), self.X_fit_, coef, slopes), origin @ slopes

    def transform(self, X: Input) -> Array:
        """Return the components of X, of shape (n_samples, n_components)."""
        check_is_fitted(self, "eigenvalues_")
        X = check_X(self, X)
        with explaining_overflow():
            sources = self.X_fit_, self.eigenvectors_, self.eigenvalues_
            project, offset = self._derived(self._projection, *sources)
            components = project(X) - offset
        return components.astype(np.result_type(X.dtype, self.eigenvalues_.dtype), copy=False)

    def inverse_transform(self, X: Input) -> Array:
        """Return approximate pre-images of components, as learnt by kernel ridge regression."""
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError(
                "The inverse transform is not available. Fit with fit_inverse_transform=True."
            )
        X = check_matrix(X)
        if X.shape[1] != self._n_features_out:
            raise ValueError(f"X has {X.shape[1]} components, not {self._n_features_out}.")
        with explaining_overflow():
            original = Expansion(self._kernel(), self.X_transformed_fit_, self.dual_coef_)(X)
        return original.astype(np.result_type(X.dtype, self.eigenvalues_.dtype), copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
