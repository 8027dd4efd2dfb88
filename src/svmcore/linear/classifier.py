"""Linear support vector classification."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from svmcore._base import atomic_fit, public
from svmcore._progress import progress_bar
from svmcore._scores import AccuracyMixin
from svmcore._typing import Array, Input
from svmcore._validation import check_labels, check_X
from svmcore._weights import check_weights, class_weights
from svmcore.linear.base import LinearSVM
from svmcore.linear.intercept import ROUGH_GOAL, check_intercept, loss_of
from svmcore.solvers.crammer_singer import solve_crammer_singer, step_from
from svmcore.solvers.design import Design, compressed_if_empty
from svmcore.solvers.linear_problem import LinearProblem


def _hinge(design: Design, positive: Array, costs: Array, squared: bool) -> LinearProblem:
    signs = 2.0 * positive - 1
    bounds = signs * (np.inf if squared else costs)
    low, high = np.minimum(bounds, 0), np.maximum(bounds, 0)
    return LinearProblem(design, signs, costs, low, high, softness=squared / 2)


@public
class LinearSVC(AccuracyMixin, LinearSVM):
    """Linear support vector classification: minimises penalty(w) + C Σ weight · loss(y f(x)).

    The objectives are scikit-learn's. The fit reaches the optimum whether or not the features are
    scaled, and proves it by a duality gap.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        ½‖w‖², or ‖w‖₁, which makes `coef_` sparse and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        Checked as in scikit-learn. The solver is chosen by the shape of X and by its progress.
    tol : float, default=1e-4
        Bounds the duality gap as a share of the objective, and the violation of the optimality
        conditions.
    C : float, default=1
        The weight of the loss.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One problem for each class against the rest, or Crammer and Singer's joint problem, which
        ignores `penalty`, `loss` and `dual`.
    fit_intercept : bool, default=True
        Whether to append a constant feature. Its weight is penalised like the others.
    intercept_scaling : float, default=1
        The value of that feature. A larger one weakens the penalty on the intercept.
    class_weight : dict, "balanced" or None, default=None
        Factors on C. With more than two classes and "ovr", a class's factor counts only in its own
        problem, as in scikit-learn.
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
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without `fit_intercept`
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    duality_gap_ : float, or ndarray of shape (n_classes,) with a problem for each class
        How far the objective can at most be above the optimum.
    n_iter_ : int
        The most epochs or Newton steps that the last method took on any problem.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from svmcore import LinearSVC
    >>> X, y = load_breast_cancer(return_X_y=True)  # Not scaled.
    >>> model = LinearSVC(loss="hinge").fit(X, y)
    >>> round(model.score(X, y), 2), model.duality_gap_ < 1e-3
    (0.96, True)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearSVM._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": [None, dict, StrOptions({"balanced"})],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Fit the model to dense or sparse X; return the estimator."""
        joint = self.multi_class == "crammer_singer"
        if not joint:
            self._check_combination(self.penalty)
        X = check_X(self, X, reset=True)
        self.classes_, labels = check_labels(self, y, X.shape[0])
        n_classes, weights = len(self.classes_), check_weights(sample_weight, len(labels))
        if n_classes < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {self.classes_[0]!r}"
            )
        factors = class_weights(self.class_weight, self.classes_, labels, weights)
        self.class_weight_ = factors
        one_against_rest = n_classes > 2 and not joint
        if self.class_weight is not None and not one_against_rest:
            weights *= factors[labels]
        # Many classes make enough passes to repay a copy.
        design = self._design(compressed_if_empty(X) if one_against_rest else X, weights)
        labels, weights = design.of_rows(labels), design.of_rows(weights)
        costs, squared = self._costs(weights), self.loss == "squared_hinge"

        def against_rest(k: int) -> LinearProblem:
            own = labels == k
            weighted = costs if factors[k] == 1 else self._costs(weights * factors[k] ** own)
            return _hinge(design, own, weighted, squared)

        if one_against_rest:
            self._fit_problems(design, against_rest, n_classes, self.penalty == "l1")
        elif not joint:
            problem = _hinge(design, labels, costs, squared)
            self._fit_problems(design, lambda _: problem, 1, self.penalty == "l1")
        elif n_classes == 2:  # With W = (−w/2, w/2), the joint objective is half of this one.
            problem = _hinge(design, labels, 2 * costs, squared=False)
            self._fit_problems(design, lambda _: problem, 1)
            self.duality_gap_ /= 2
        else:
            self._fit_jointly(design, labels, costs)
        return self

    def _fit_jointly(self, design: Design, labels: Array, costs: Array) -> None:
        n_classes, beta = len(self.classes_), None
        previous = self._previous(design, n_classes)
        if previous and previous[1].shape == (n_classes, design.X.shape[0]):
            beta = self.C * design.of_rows(previous[1].toarray().T).T

        def loss_if_free(freed: Design) -> float:
            coef = found.coef.copy()
            coef[:, -1] *= design.offset_scale / freed.offset_scale
            return loss_of(step_from(freed, labels, costs, found._replace(coef=coef), ROUGH_GOAL))

        with progress_bar(type(self).__name__, self.verbose) as report:
            found = solve_crammer_singer(
                design, labels, costs, n_classes, self._goal(design), beta, report
            )
            (loss,) = self._store(design, [found], n_classes)
            if report:
                report(1, 0.0)
        if self.fit_intercept:  # A constant model loses about as much as on the commonest class.
            commonest = _hinge(design, labels == np.bincount(labels).argmax(), costs, squared=False)
            check_intercept(self, commonest, loss, loss_if_free)

    def decision_function(self, X: Input) -> Array:
        """Return each class's score, or with two classes that of ``classes_[1]`` alone."""
        scores = self._outputs(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Input) -> Array:
        """Return the class with the highest score."""
        scores = self.decision_function(X)
        best = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[best]
