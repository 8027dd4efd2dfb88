import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from svmcore import LandmarkFeatures, check_mercer, kernel_matrix
from svmcore.kernels.pairwise import KERNEL_NAMES

X, Y = np.split(np.random.default_rng(0).random((110, 5)), [70])


@pytest.mark.parametrize("kernel", sorted(KERNEL_NAMES - {"precomputed"}))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_kernel_matrix(kernel, form):
    params = {"gamma": 0.7, "degree": 2, "coef0": 0.5}
    for other in (None, Y):
        expected = pairwise_kernels(X, other, kernel, filter_params=True, **params)
        K = kernel_matrix(form(X), other, kernel, **params)
        assert_allclose(K, expected, atol=1e-13)
        assert K.flags.c_contiguous


def test_gamma_comes_from_the_training_side():
    assert_allclose(kernel_matrix(X, Y), rbf_kernel(X, Y, gamma=1 / (5 * Y.var())))


def test_functions_get_numbers_as_arrays_and_texts_as_they_are():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    assert_allclose(kernel_matrix([[1, 2]], [[3, 4]], lambda A, B: A @ B.T), [[11]])
    assert_allclose(kernel_matrix(["ab", "bcd"], kernel=shared_letters), [[2, 1], [1, 3]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[:, :2]), "must agree"),
        ((X, Y, "gauss"), "'kernel' parameter"),
        ((X * np.nan,), "NaN"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        kernel_matrix(*arguments)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian", lambda A, B: A @ B.T])
@pytest.mark.parametrize("data", [X, 1e5 * X, X.astype(np.float32), X.repeat(3, axis=0)])
def test_mercer_kernels_pass(kernel, data):
    assert check_mercer(kernel, data)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_mercer_failures(scale):
    indefinite = check_mercer("precomputed", scale * np.array([[1, 2], [2, 1]]))
    assert (indefinite.symmetric, indefinite.positive_semidefinite) == (True, False)
    assert_allclose(indefinite.least_eigenvalue, -scale)
    lopsided = check_mercer("precomputed", scale * np.array([[2, 1], [0, 2]]))
    assert (lopsided.symmetric, lopsided.positive_semidefinite) == (False, True)
    assert not indefinite
    assert not lopsided


def test_mercer_refuses_too_many_rows():
    with pytest.raises(ValueError, match="Take a sample"):
        check_mercer("rbf", np.zeros((10_001, 1)))


def test_landmarks_make_the_interval_separable():
    points = np.arange(-4, 5)[:, None]
    inside = np.abs(points[:, 0]) <= 2
    features = LandmarkFeatures([[-1], [1]], 0.3).fit_transform(points)
    assert_allclose(features, np.exp(-0.3 * (points - [-1, 1]) ** 2))
    assert LogisticRegression(C=1e4).fit(features, inside).score(features, inside) == 1
    with pytest.raises(ValueError, match="landmarks have 2 features"):
        LandmarkFeatures([[0, 1]]).fit(points)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_wide_data(offset):
    A, B = np.split(np.random.default_rng(0).normal(size=(50, 400)), [30])
    A[1:] += offset
    B += offset
    for other in (A, B):
        squared = ((A[:, None] - other) ** 2).sum(axis=2)
        assert_allclose(kernel_matrix(A, other, gamma=0.01), np.exp(-0.01 * squared), rtol=1e-11)
        assert_allclose(kernel_matrix(A, other, "linear"), np.einsum("ik,jk", A, other))


@pytest.mark.parametrize("kernel", ["linear", "cosine", "rbf", "sigmoid", "poly"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("degree", [2, 3])
def test_few_long_rows(kernel, dtype, form, degree):
    rng = np.random.default_rng(0)
    A, B = np.split(rng.normal(size=(50, 600)) * (rng.random((50, 600)) < 0.03), [30])
    B[0] = 0
    params = {"gamma": 0.05, "degree": degree, "coef0": 0.5}
    for other in (None, B):
        inputs = [M if M is None else form(M.astype(dtype)) for M in (A, other)]
        K = kernel_matrix(*inputs, kernel, **params)
        expected = pairwise_kernels(A, other, kernel, filter_params=True, **params)
        assert K.dtype == dtype
        assert_allclose(K, expected, atol=200 * np.finfo(dtype).eps)
