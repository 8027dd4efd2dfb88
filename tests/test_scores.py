"""`score` and the reading of labels, against scikit-learn's metrics and NumPy's sort."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import accuracy_score, r2_score

from svmcore import SVC, SVR, KernelRidge, LinearSVC

X = np.random.default_rng(0).normal(size=(60, 3))
CODES = np.arange(60) % 3
WORDS = np.array(["é", "Z", "a b"])[CODES]
LABELS = {
    "integers": CODES,
    "floats": CODES * 2.0,
    "flags": CODES > 0,
    "strings": WORDS,
    "objects": WORDS.astype(object),
    "list": WORDS.tolist(),
    "series": pd.Series(WORDS, index=range(60, 0, -1)),
    "categories": pd.Series(WORDS, dtype="category"),
    "nullable": pd.Series(CODES, dtype="Int64"),
    "polars": pl.Series(WORDS),
}
TARGETS = {
    "column": CODES[:, None],
    "short": CODES[:-1],
    "fractions": CODES / 2,
    "NaN": np.where(CODES, CODES, np.nan),
    "infinite": np.where(CODES, CODES, np.inf),
    "missing word": np.where(CODES, WORDS.astype(object), None),
    "numbers as objects": CODES.astype(object),
    "constant": np.ones(60),
    "none": None,
} | LABELS


def outcome(function, *arguments, **keywords):
    try:
        return round(function(*arguments, **keywords), 10)
    except (ValueError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_any_kind_give_the_same_model(name):
    classes, codes = np.unique(np.asarray(LABELS[name]), return_inverse=True)
    model = LinearSVC().fit(X, LABELS[name])
    assert_array_equal(model.classes_, classes)
    assert_array_equal(model.coef_, LinearSVC().fit(X, codes).coef_)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scores_and_errors_are_those_of_the_metrics(name):
    y = TARGETS[name]
    cases = [(SVC().fit(X, LABELS[k]), accuracy_score) for k in ("integers", "strings", "objects")]
    cases += [(SVR().fit(X, CODES), r2_score), (KernelRidge().fit(X, CODES[:, None]), r2_score)]
    for model, metric in cases:
        for weights in (None, CODES + 0.5):
            expected = outcome(metric, y, model.predict(X), sample_weight=weights)
            assert outcome(model.score, X, y, weights) == expected
