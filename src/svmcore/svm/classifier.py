"""What SVC and NuSVC share: one-vs-one training, votes and probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _num_samples, check_is_fitted

from svmcore._scores import AccuracyMixin
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_labels
from svmcore._weights import check_weights, class_weights
from svmcore.kernels import KernelOperator
from svmcore.kernels.pairwise import dense
from svmcore.solvers.dual import DualProblems, Solutions, offsets_of
from svmcore.solvers.probability import couple, fit_sigmoids
from svmcore.solvers.tables import solve_on_tables, table_for_classes, tables_suit_folds
from svmcore.svm import pairs
from svmcore.svm.base import KernelSVM, Machines, Training
from svmcore.svm.label_order import most_votes_in_order

_BATCH_VARIABLES = 2**20  # Bounds the memory for stating problems, however many classes there are.
_FOLDS = 5


def _has_probability(model: OneVsOneSVM) -> bool:
    if not model._calibrates:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


def _stratified_folds(labels: Array, rows: Array, random_state: Any) -> Array:
    """Deal each class's rows out to the folds, in random order."""
    order = pairs.rows_by_class(labels, check_random_state(random_state).permutation(rows))
    starts = offsets_of(np.bincount(labels[rows]))
    fold = np.zeros(len(labels), dtype=np.intp)
    fold[order] = (np.arange(len(order)) - starts[labels[order]]) % _FOLDS
    return fold


class OneVsOneSVM(AccuracyMixin, KernelSVM):
    """A subclass states the dual problem of each pair of classes."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        # "deprecated" is scikit-learn's default, so it arrives with copied parameters.
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    _one_class_left: ClassVar[str] = (
        "Invalid input - all samples with positive weights belong to the same class. "
        "Give rows of at least two classes a positive weight."
    )
    # The order in which classes win ties, if the model came from a LIBSVM file that has another.
    _vote_order: Array | None = None

    def _pair_problems(self, pairs: pairs.PairRows, weights: Array) -> DualProblems:
        raise NotImplementedError

    @property
    def _calibrates(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    @property
    def _n_problems(self) -> int:
        return len(self.classes_) * (len(self.classes_) - 1) // 2

    def _check_targets(self, X: Input, y: Input, sample_weight: Input) -> Training:
        classes, labels = check_labels(self, y, _num_samples(X))
        if len(classes) < 2:
            raise ValueError(
                f"The number of classes has to be greater than one; got {len(classes)} class"
            )
        sample_weight = check_weights(sample_weight, len(labels))
        factors = class_weights(self.class_weight, classes, labels, sample_weight)
        weights = sample_weight * factors[labels]
        present = np.bincount(labels, weights) > 0
        if np.count_nonzero(present) < 2:
            raise ValueError(self._one_class_left)
        if not present.all():  # Their rows weigh nothing, so any label will do for them.
            labels = np.maximum(np.cumsum(present) - 1, 0)[labels]
            sample_weight = np.where(weights > 0, sample_weight, 0.0)
        self.classes_, self.class_weight_ = classes[present], factors[present]
        return Training(X, labels, sample_weight, weights)

    def _problems(self, data: Training) -> Iterator[DualProblems]:
        most = _BATCH_VARIABLES // (_FOLDS if self._calibrates else 1)
        for batch in pairs.pair_batches(data.y, data.rows, len(self.classes_), most):
            yield self._pair_problems(batch, data.weights[batch.rows])

    def _previous_beta(
        self, previous: Self, data: Training, problems: DualProblems
    ) -> Array | None:
        if not np.array_equal(previous.classes_, self.classes_):
            return None
        column = np.full(len(data.y), -1)
        column[previous.support_] = np.arange(len(previous.support_))
        sizes = np.abs(np.pad(dense(previous.dual_coef_), ((0, 0), (0, 1))))
        own = data.y[problems.index]
        both = own[problems.offsets[:-1]] + own[problems.offsets[1:] - 1]
        row = pairs.coefficient_row(own, problems.spread(both) - own)
        return sizes[row, column[problems.index]] * np.sign(problems.low + problems.high)

    def _table_keys(
        self, operator: KernelOperator, data: Training, problems: DualProblems
    ) -> Array | None:
        most = table_for_classes(operator, problems, self.cache_size) if len(problems) > 1 else 0
        if not most:
            return None
        groups = pairs.class_groups(np.bincount(data.y[data.rows]), most)
        ends = problems.offsets[:-1], problems.offsets[1:] - 1
        first, second = (groups[data.y[problems.index[end]]] for end in ends)
        return first * len(groups) + second

    def _calibrate(
        self, operator: KernelOperator, data: Training, problems: DualProblems, full: Solutions
    ) -> Array:
        """Fit each pair's sigmoid to decision values from folds that start at the full solution."""
        if not self._calibrates:
            return super()._calibrate(operator, data, problems, full)
        fold_of_row = _stratified_folds(data.y, data.rows, self.random_state)
        positive, size = problems.high > 0, len(problems.index)
        copies = np.tile(np.arange(len(problems)), _FOLDS)
        index = np.tile(problems.index, _FOLDS)
        held_out = fold_of_row[problems.index] * size + np.arange(size)
        weights = data.weights[index]
        weights[held_out] = 0.0
        rows = pairs.PairRows(
            index,
            np.tile(np.where(positive, 1.0, -1.0), _FOLDS),
            offsets_of(problems.sizes[copies]),
            problems.total(positive)[copies],
        )
        folds = self._pair_problems(rows, weights)
        by_pair = tables_suit_folds(operator, problems, full.beta, self.cache_size)
        keys = copies if by_pair else self._table_keys(operator, data, folds)
        start = full.take(problems, copies)
        solved = solve_on_tables(self._solve, operator, folds, start, self._settings(), keys)

        def decisions(batch: DualProblems, solutions: Solutions) -> Array:
            intercept = batch.spread(solutions.multipliers.mean(axis=1))
            return (solutions.outputs + intercept) / batch.spread(self._margins(batch, solutions))

        # A fold that lacks one of the two classes has no margin to learn from.
        usable = (folds.total(folds.high) > 0) & (folds.total(folds.low) < 0)
        values = np.where(
            folds.spread(usable)[held_out],
            decisions(folds, solved)[held_out],
            decisions(problems, full),
        )
        return fit_sigmoids(values, positive, data.sample_weight[problems.index], problems.offsets)

    def _store_coefficients(self, data: Training, machines: Machines) -> None:
        n_classes = len(self.classes_)
        self.__dict__.pop("_vote_order", None)
        column, used = np.empty(len(data.y), dtype=np.intp), np.zeros(len(data.y), dtype=bool)
        used[machines.row] = True
        self.support_ = pairs.rows_by_class(data.y, np.flatnonzero(used))
        self.n_support_ = np.bincount(data.y[self.support_], minlength=n_classes).astype(np.int32)
        column[self.support_] = np.arange(len(self.support_))
        own = data.y[machines.row]
        other = np.add(*pairs.class_pairs(n_classes))[machines.problem] - own
        # scikit-learn makes the second class positive when there are only two.
        sign = -1.0 if n_classes == 2 else 1.0
        self.dual_coef_ = np.zeros((n_classes - 1, len(self.support_)))
        self.dual_coef_[pairs.coefficient_row(own, other), column[machines.row]] = (
            sign * machines.value
        )
        self.intercept_ = sign * machines.intercept
        self.n_iter_ = np.minimum(machines.steps, 2**31 - 1).astype(np.int32)
        self.probA_, self.probB_ = machines.sigmoid.reshape(-1, 2).T.copy()

    def _coefficients(self) -> Matrix:
        if len(self.classes_) == 2:
            return super()._coefficients()
        return pairs.coefficients_by_pair(dense(self.dual_coef_), self.n_support_)

    def decision_function(self, X: Input) -> Array:
        """Return the decision values.

        With two classes the shape is (n_samples,), and positive values favour ``classes_[1]``.
        Otherwise there is a column for each class or pair, as `decision_function_shape` says.
        """
        return self._decide(X, self._shaped)

    def _shaped(self, decisions: Array) -> Array:
        if len(self.classes_) == 2:
            return decisions[:, 0]
        if self.decision_function_shape == "ovo":
            return decisions
        return pairs.class_scores(decisions, len(self.classes_))

    def predict(self, X: Input) -> Array:
        """Return the class that wins most of its pairs, for each row of X."""
        if self.break_ties and self.decision_function_shape == "ovo":
            check_is_fitted(self)
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._decide(X, self._winners)

    def _winners(self, decisions: Array) -> Array:
        n_classes = len(self.classes_)
        if self._vote_order is not None and not self.break_ties:
            return self.classes_.take(most_votes_in_order(decisions, self._vote_order))
        if n_classes == 2:
            return self.classes_.take(decisions[:, 0] >= 0)
        if self.break_ties:
            return self.classes_.take(pairs.class_scores(decisions, n_classes).argmax(axis=1))
        return self.classes_.take(pairs.most_votes(decisions, n_classes))

    @available_if(_has_probability)
    def predict_proba(self, X: Input) -> Array:
        """Return the probability of each class, in the order of `classes_`.

        They are calibrated on held-out rows, so near a boundary the likeliest class may differ
        from that of `predict`.
        """
        return self._decide(X, self._probabilities)

    def _probabilities(self, decisions: Array) -> Array:
        if np.size(self.probA_) == 0:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        sized = np.shape(self.probA_) == np.shape(self.probB_) == decisions.shape[1:]
        if not (sized and np.isfinite([self.probA_, self.probB_]).all()):
            raise ValueError("probA_ or probB_ was altered: each needs one number for each pair.")
        n_classes = len(self.classes_)
        return couple(
            -decisions if n_classes == 2 else decisions, self.probA_, self.probB_, n_classes
        )

    @available_if(_has_probability)
    def predict_log_proba(self, X: Input) -> Array:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))
