"""How the five kernel SVMs are fitted: check the data, state dual problems, solve, store."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from svmcore._base import atomic_fit, warn_caller
from svmcore._progress import Report, progress_bar, renumbered
from svmcore._typing import Array, Input
from svmcore.kernels import Kernel, KernelOperator, resolve_gamma
from svmcore.kernels.known_functions import built_in_form
from svmcore.kernels.pairwise import dense
from svmcore.kernels.sources import call_kernel, take_rows
from svmcore.solvers.dual import DualProblems, Outcome, Solutions, Start
from svmcore.solvers.handover import solve
from svmcore.solvers.smo import Settings
from svmcore.solvers.tables import solve_on_tables
from svmcore.svm.fitted import FittedSVM, is_array

# Up to this many rows, one call of a kernel function for the whole matrix is the cheapest.
_WHOLE_MATRIX_ROWS = 2048
# A hard margin is a bound this large, over K(x, x). Near it float64 can no longer resolve a margin.
_HARD_MARGIN_BOUND = 1e11
_SAMPLE_ROWS = 256  # Enough for a typical K(x, x), and for a first try at a hard margin.
_SYMMETRY_ROWS = 32  # A sample; reading a whole matrix across its rows can take longer than a fit.
_ASYMMETRY = 1e-4  # Well above the rounding of a matrix computed in float32.
_SCALE = "Consider pre-processing your data with StandardScaler or MinMaxScaler."

POSITIVE_C = [Interval(Real, 0.0, None, closed="right")]
NU = [Interval(Real, 0.0, 1.0, closed="right")]


class Training(NamedTuple):
    """Checked training data. Rows of weight zero take no part."""

    X: Input
    y: Array  # real targets, or positions in classes_
    sample_weight: Array
    weights: Array  # the same, times any class weights

    @property
    def rows(self) -> Array:
        """The rows that take part. NumPy searches flags several times faster than floats."""
        return np.flatnonzero(self.weights != 0)


class Machines(NamedTuple):
    """Solved problems, each as the decision function Σ value·K(x, row) + intercept."""

    # For each non-zero coefficient:
    problem: Array
    row: Array
    value: Array
    # For each problem:
    intercept: Array
    gap: Array
    outcome: Array
    steps: Array
    sigmoid: Array  # Platt's A and B, or no columns


def _warn_if_asymmetric(K: Array) -> None:
    step = -(-len(K) // _SYMMETRY_ROWS)
    sample = K[::step, ::step]
    if np.abs(sample / 2 - sample.T / 2).max() > _ASYMMETRY * np.abs(sample).max():
        warn_caller(
            "The kernel matrix is not symmetric, so the model has no optimum to reach. Put its "
            "rows and columns in the same order, or use (K + K.T) / 2.",
            UserWarning,
        )


def _snapped(beta: Array, problems: DualProblems) -> Array:
    """Put back on its bound each coefficient that rescaling left a rounding error short of it."""
    bound = np.where(beta > 0, problems.high, problems.low)
    return np.where(np.abs(beta) >= (1 - 1e-12) * np.abs(bound), bound, beta)


class KernelSVM(FittedSVM):
    """A subclass checks the targets, states its dual problems and stores their coefficients."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0.0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0.0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "warm_start": ["boolean"],
    }
    _cure: ClassVar[str] = "lower C"  # What makes this estimator's problem better conditioned.
    _why_stalled: ClassVar[str] = "float64 cannot resolve so small a gap for this problem"

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, given as its ``locals()``."""
        self.__dict__.update({k: v for k, v in arguments.items() if k not in ("self", "__class__")})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    # ---- What subclasses provide ----

    def _check_targets(self, X: Input, y: Input, sample_weight: Input) -> Training:
        raise NotImplementedError

    def _problems(self, data: Training) -> Iterator[DualProblems]:
        """Yield the dual problems in order, in batches of bounded size."""
        raise NotImplementedError

    def _previous_beta(
        self, previous: Self, data: Training, problems: DualProblems
    ) -> Array | None:
        """Return an earlier fit's coefficients as variables of these problems, if they fit."""
        beta = np.zeros(len(data.weights))
        beta[previous.support_] = dense(previous.dual_coef_)[0]
        return beta[problems.index]

    def _table_keys(
        self, operator: KernelOperator, data: Training, problems: DualProblems
    ) -> Array | None:
        """Return a key for each problem, if those with one key should share a table of K."""
        return None

    def _margins(self, problems: DualProblems, solutions: Solutions) -> Array:
        """Return what each problem's solution is divided by to give its decision function."""
        return np.ones(len(problems))

    def _calibrate(
        self, operator: KernelOperator, data: Training, problems: DualProblems, full: Solutions
    ) -> Array:
        return np.empty((len(problems), 0))

    def _store_coefficients(self, data: Training, machines: Machines) -> None:
        """Set support_, n_support_, dual_coef_ (dense), intercept_ and n_iter_."""
        coefficients = np.bincount(machines.row, machines.value, len(data.weights))
        self.support_ = np.flatnonzero(coefficients).astype(np.int32)
        self.n_support_ = np.array([len(self.support_)], dtype=np.int32)
        self.dual_coef_ = coefficients[None, self.support_].astype(np.float64)
        self.intercept_ = machines.intercept
        self.n_iter_: Any = int(machines.steps[0])

    # ---- Fitting ----

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Fit the model. A fit that fails or is interrupted leaves the estimator as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows; for ``kernel="precomputed"``, their square kernel matrix.
        y : array-like of shape (n_samples,)
            Class labels or real targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row; zero or less removes it.

        Returns
        -------
        self : object
        """
        previous = None
        if self.warm_start and hasattr(self, "support_"):
            previous = object.__new__(type(self))
            previous.__dict__.update(self.__dict__)
        data = self._check_training_data(X, y, sample_weight)
        if previous is not None and previous.shape_fit_[0] != len(data.weights):
            previous = None
        try:
            operator = self._operator(self._without_removed_rows(data))
            if self._is_hard and self.max_iter < 0:
                self._try_samples(operator, data)
            machines = self._solve_all(operator, data, previous)
        except OverflowError as error:
            raise ValueError(
                f"The dual coefficients or intercepts are not finite, because {error}. Scale the "
                "data, for example with StandardScaler, or lower gamma, degree or C."
            ) from None
        self._store(operator, data, machines)
        return self

    def _check_training_data(self, X: Input, y: Input, sample_weight: Input) -> Training:
        if callable(self.kernel):  # Its data may have no features; forget an earlier fit's.
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
        X = self._check_X(X, reset=True)
        data = self._check_targets(X, y, sample_weight)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return data

    def _without_removed_rows(self, data: Training) -> Training:
        """Put a row that counts in place of each that does not, whose values may be anything."""
        if data.weights.all() or not Kernel(self.kernel).is_builtin:
            return data
        rows = np.arange(len(data.weights))
        counts = (data.weights > 0) | (data.sample_weight > 0)
        return data._replace(X=data.X[np.where(counts, rows, counts.argmax())])

    def _operator(self, data: Training) -> KernelOperator:
        """Settle the kernel's parameters and the bound C, and return the training operator."""
        X, n_rows = data.X, len(data.weights)
        self._kernel, self._degree, self._coef0 = self.kernel, int(self.degree), float(self.coef0)
        self._gamma = 0.0
        if self._fitted_kernel.is_builtin:
            self._gamma = resolve_gamma(self.gamma, X, data.sample_weight)
        kernel = built_in_form(self._fitted_kernel, X)
        small = n_rows <= _WHOLE_MATRIX_ROWS and 8 * n_rows**2 <= self.cache_size * 2**20
        if callable(kernel.name) and small:
            kernel, X = Kernel("precomputed"), call_kernel(self.kernel, X, X)
        if kernel.name == "precomputed":
            _warn_if_asymmetric(X)
        operator = KernelOperator(kernel, X, diagonal=True, centred=self._sums_to_zero)
        self._C = float(getattr(self, "C", 1.0))
        if self._is_hard:
            rows = data.rows
            rows = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
            typical = np.abs(operator.block(rows, rows).diagonal()).mean()
            self._C = _HARD_MARGIN_BOUND / (float(typical) or 1.0)
        return operator

    @property
    def _is_hard(self) -> bool:
        return getattr(self, "C", 1.0) == np.inf

    def _bounds(self, weights: Array) -> Array:
        """Return C times the weights. A hard margin holds for every row, however light."""
        return self._C * (weights > 0 if self._is_hard else weights)

    def _settings(self, report: Report | None = None) -> Settings:
        return Settings(self.cache_size, bool(self.shrinking), self.max_iter, report)

    def _warm_start(self, previous: Self | None, data: Training, problems: DualProblems) -> Start:
        beta = None if previous is None else self._previous_beta(previous, data, problems)
        if previous is None or beta is None:
            return Start.at(problems)
        if problems.sums.any():  # The sums say how the coefficients were scaled.
            found = problems.total(np.abs(beta))
            wanted = np.abs(problems.sums).sum(axis=1)
            beta *= problems.spread(wanted / np.where(found, found, 1))
            return Start.at(problems, _snapped(beta, problems))
        if self._is_hard:
            return Start.at(problems, beta)
        # Coefficients at their bounds mostly stay there, so they follow C.
        scaled = beta * (self._C / previous._C)
        bounded = problems.total(np.abs(scaled) > 0.999 * np.maximum(problems.high, -problems.low))
        return Start.at(
            problems, _snapped(np.where(problems.spread(bounded), scaled, beta), problems)
        )

    def _solve(
        self, operator: KernelOperator, problems: DualProblems, start: Start, settings: Settings
    ) -> Solutions:
        return solve(operator, problems, start, settings)

    def _try_samples(self, operator: KernelOperator, data: Training) -> None:
        """Raise if a hard margin already fails on a sample, which takes far less time to learn.

        The first sample is spread out. The others surround its hardest row, since a smooth kernel
        has most trouble with rows that lie close together.
        """
        rows = data.rows
        sample, size = rows[:: max(1, len(rows) // _SAMPLE_ROWS)], _SAMPLE_ROWS // 2
        nearest = None
        while 4 * size <= len(rows):
            weights = np.zeros(len(data.weights))
            weights[sample] = 1.0
            if is_classifier(self):  # Every class must take part.
                weights[rows[np.unique(data.y[rows], return_index=True)[1]]] = 1.0
            for problems in self._problems(data._replace(weights=weights)):
                solutions = self._solve(operator, problems, Start.at(problems), self._settings())
                self._require_separated(problems, solutions)
            if nearest is None:
                hardest = problems.index[[np.abs(solutions.beta).argmax()]]
                nearest = rows[np.argsort(-operator.block(rows, hardest)[:, 0])]
            size *= 2
            sample = nearest[:size]

    def _require_separated(self, problems: DualProblems, solutions: Solutions) -> None:
        beta = solutions.beta
        bounded = (beta != 0) & ((beta == problems.high) | (beta == problems.low))
        # An early stop that was asked for proves nothing, and gets a warning instead.
        solved = solutions.outcome == Outcome.OPTIMAL
        if np.where(solved, problems.total(bounded) > 0, self.max_iter < 0).any():
            raise ValueError(
                "C=inf asks for a hard margin, but this kernel cannot fit every row without "
                "error: the data is not separable within the precision of float64. Use a finite C."
            )

    def _solve_all(
        self, operator: KernelOperator, data: Training, previous: Self | None
    ) -> Machines:
        parts, solved = [], 0
        with progress_bar(type(self).__name__, self.verbose, self._n_problems) as report:
            for problems in self._problems(data):
                settings = self._settings(renumbered(report, solved))
                start = self._warm_start(previous, data, problems)
                keys = self._table_keys(operator, data, problems)
                solutions = solve_on_tables(self._solve, operator, problems, start, settings, keys)
                sigmoid = self._calibrate(operator, data, problems, solutions)
                parts.append(self._machines(problems, solutions, sigmoid, solved))
                solved += len(problems)
                if report:
                    report(solved, float(parts[-1].gap.max()) / self.tol)
        return Machines(*map(np.concatenate, zip(*parts, strict=True)))

    def _machines(
        self, problems: DualProblems, solutions: Solutions, sigmoid: Array, first: int = 0
    ) -> Machines:
        at = np.flatnonzero(solutions.beta != 0)
        problem = np.searchsorted(problems.offsets, at, side="right") - 1
        beta, margins = solutions.beta[at], self._margins(problems, solutions)
        if self._is_hard:
            self._require_separated(problems, solutions)
        return Machines(
            first + problem,
            problems.index[at],
            beta / margins[problem],
            solutions.multipliers.sum(axis=1) / (2 * margins),
            solutions.gap / margins,
            solutions.outcome,
            solutions.steps,
            sigmoid,
        )

    def _store(self, operator: KernelOperator, data: Training, machines: Machines) -> None:
        """Set every fitted attribute, and warn of a problem that is not solved to tol."""
        X = data.X
        self._store_coefficients(data, machines)
        self.shape_fit_ = X.shape if is_array(X) else (len(data.weights),)
        self.kkt_gap_ = float(machines.gap.max())
        self.fit_status_ = int(machines.outcome.any())
        self.support_vectors_ = np.empty((0, 0))
        self._kernel_rows = None
        if callable(self._kernel):
            self._kernel_rows = take_rows(X, self.support_) if is_array(X) else X
        elif self._kernel != "precomputed":
            self.support_vectors_ = X[self.support_].astype(np.float64, copy=False)
        if sparse.issparse(self.support_vectors_):
            as_arrays = get_config().get("sparse_interface") == "sparray"
            container = sparse.csr_array if as_arrays else sparse.csr_matrix
            self.support_vectors_ = container(self.support_vectors_)
            self.dual_coef_ = container(self.dual_coef_)
        if operator.origin is not None:
            self.intercept_ = self.intercept_ - self._linear_sums(operator.origin)
        if self.fit_status_:
            warn_caller(self._shortfall(machines), ConvergenceWarning)

    def _shortfall(self, machines: Machines) -> str:
        limited = machines.outcome == Outcome.STEP_LIMIT
        if self.max_iter >= 0 and limited.any():
            return f"Solver terminated early (max_iter={self.max_iter}).  {_SCALE}"
        cause = (
            "the problem is so ill-conditioned that the solver has almost stopped gaining"
            if limited.any()
            else self._why_stalled
        )
        return (
            f"{type(self).__name__} could not be certified at tol={self.tol:g}, because {cause}. "
            f"It stopped at a KKT gap of {self.kkt_gap_:.3g}. {_SCALE} Or {self._cure}, lower a "
            "polynomial kernel's gamma or degree, or raise tol."
        )
