"""Linear support vector regression."""

from __future__ import annotations

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from svmcore._base import atomic_fit, public
from svmcore._scores import R2Mixin
from svmcore._typing import Array, Input
from svmcore._validation import check_real_y, check_X
from svmcore._weights import check_weights
from svmcore.linear.base import LARGEST_SCALE, LinearSVM
from svmcore.solvers.linear_problem import LinearProblem


@public
class LinearSVR(R2Mixin, LinearSVM):
    """Linear support vector regression: minimises ½‖w‖² + C Σ weight · loss(y − f(x)).

    The objectives are scikit-learn's. The fit reaches the optimum whether or not the features are
    scaled, and proves it by a duality gap.

    Parameters
    ----------
    epsilon : float, default=0
        Residuals up to this size cost nothing.
    tol : float, default=1e-4
        Bounds the duality gap as a share of the objective, and the violation of the optimality
        conditions: in units of y, or of its standard deviation if that is below 1.
    C : float, default=1
        The weight of the loss.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
    fit_intercept : bool, default=True
        Whether to append a constant feature. Its weight is penalised like the others.
    intercept_scaling : float, default=1
        The value of that feature. A larger one weakens the penalty on the intercept.
    dual : "auto" or bool, default="auto"
        Checked as in scikit-learn. The solver is chosen by the shape of X and by its progress.
    verbose : bool or int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        Accepted for compatibility. Every fit is reproducible.
    max_iter : int, default=1000
        Most epochs of coordinate descent, and most Newton steps after them. With many rows and
        features, descent may first go on for ten epochs in place of each such step.
    warm_start : bool, default=False
        Whether to start from the last fit, which saves time after a small change of C or data.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,), or 0.0 without `fit_intercept`
    duality_gap_ : float
        How far the objective can at most be above the optimum.
    n_iter_ : int
        The epochs or Newton steps of the last method.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from svmcore import LinearSVR
    >>> model = LinearSVR(C=10).fit([[-2], [-1], [0], [1], [2]], [-4, -2, 0, 2, 40])
    >>> model.coef_.round(2)  # The outlier has no say.
    array([2.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearSVM._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        warm_start: bool = False,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Fit the model to dense or sparse X; return the estimator."""
        self._check_combination("l2")
        X = check_X(self, X, reset=True)
        y = check_real_y(self, y, X.shape[0])
        if np.abs(y).max() > LARGEST_SCALE**0.5:
            raise ValueError("y is so large that the objective would overflow. Scale it.")
        weights = check_weights(sample_weight, len(y))
        design = self._design(X, weights)
        target, costs = np.array(design.of_rows(y)), self._costs(design.of_rows(weights))
        squared = self.loss.startswith("squared")
        high = np.full(design.size, np.inf) if squared else costs
        problem = LinearProblem(design, target, costs, -high, high, self.epsilon, squared / 2)
        self._fit_problems(design, lambda _: problem, 1)
        self.coef_ = self.coef_[0]
        return self

    def _spread(self, problem: LinearProblem) -> float:
        return float(problem.target.std() or abs(problem.target[0]) or 1.0)

    def predict(self, X: Input) -> Array:
        """Return the predictions."""
        return self._outputs(X)[:, 0]
