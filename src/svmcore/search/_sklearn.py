"""The private parts of scikit-learn that the search builds on, the same from version 1.6 on.

Its public hook, ``_run_search``, chooses candidates but always fits them one by one. Borrowing
these keeps splitting, scoring and the reports of failures exactly those of GridSearchCV.
"""

from sklearn.metrics._scorer import _BaseScorer as MetricScorer
from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _score as score
from sklearn.model_selection._validation import (
    _warn_or_raise_about_fit_failures as report_failures,
)
from sklearn.utils.metaestimators import _safe_split as split_data
from sklearn.utils.validation import _check_method_params as split_params

__all__ = [
    "MetricScorer",
    "MultimetricScorer",
    "PassthroughScorer",
    "insert_error_scores",
    "report_failures",
    "score",
    "split_data",
    "split_params",
]
