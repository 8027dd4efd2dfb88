"""Data and assertions that the tests of the kernel SVMs share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier, is_regressor

from svmcore import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
each_estimator = pytest.mark.parametrize("Model", ESTIMATORS)
each_classifier = pytest.mark.parametrize("Model", [SVC, NuSVC])


def targets_for(Model, signal, n_classes=3):
    """Return the signal, or for a classifier its quantile, so that classes are equally large."""
    if is_classifier(Model()):
        return signal.argsort().argsort() * n_classes // len(signal)
    return signal


def make_data(Model, n_rows=200, n_features=5, *, n_classes=3, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    signal = X[:, 0] + np.sin(X[:, -1]) + noise * rng.normal(size=n_rows)
    return X, targets_for(Model, signal, n_classes)


def make_sparse_data(Model, n_rows, n_features, stored_per_row, *, n_classes=3, seed=0):
    """Return rows like those of text: a few columns are common, and most are rare."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(n_rows), stored_per_row)
    columns = (n_features * rng.random(len(rows)) ** 4).astype(np.int32)
    values = rng.random(len(rows)) / np.sqrt(stored_per_row)
    X = sparse.csr_matrix((values, (rows, columns)), shape=(n_rows, n_features))
    return X, targets_for(Model, X @ rng.normal(size=n_features), n_classes)


def rbf(A, B, gamma=0.2):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def dense(M):
    return M.toarray() if sparse.issparse(M) else np.asarray(M)


def outputs(model, X):
    """Return the model's real values, which are unique even where its coefficients are not."""
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def assert_same_function(model, other, X, atol=1e-6):
    assert_allclose(outputs(model, X), outputs(other, X), rtol=0, atol=atol)


def assert_identical(model, other):
    for name in ("support_", "dual_coef_", "intercept_", "n_iter_", "kkt_gap_"):
        assert_array_equal(dense(getattr(model, name)), dense(getattr(other, name)), err_msg=name)


def assert_certified(model, X, y, sample_weight=None, rounding=1e-12):
    assert model.fit_status_ == 0
    assert 0 <= model.kkt_gap_ <= model.tol
    assert np.max(certify(model, X, y, sample_weight).kkt_gap) <= model.tol + rounding
