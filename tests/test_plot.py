"""The pictures show what the models compute."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from svmcore import (
    SVC,
    SVR,
    KernelNeighborsClassifier,
    KernelRidge,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    plot,
)

X, y = make_blobs(60, centers=[[8, 0], [12, 1], [10, 5]], random_state=0)
t = np.linspace(0, 6, 50)[:, None]
wave = np.sin(t[:, 0]) + np.random.default_rng(0).normal(scale=0.2, size=len(t))


@pytest.fixture(autouse=True)
def _render_and_close():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def vertices(contours):
    return np.vstack([path.vertices for path in contours.get_paths()])


@pytest.mark.parametrize("svm", [SVC(), NuSVC(nu=0.2), LinearSVC()])
def test_two_classes_get_the_levels_minus_one_zero_and_one(svm):
    model, ax = make_pipeline(StandardScaler(), svm).fit(X, y > 0), plt.subplot()
    drawn = plot.decision_boundary(model, X, y > 0, ax=ax)
    assert drawn.ax is ax
    for contours, level in zip(drawn.margins + drawn.boundaries, [-1, 1, 0], strict=True):
        assert_allclose(model.decision_function(vertices(contours)), level, atol=1e-3)
    inside = np.where(y > 0, 1, -1) * model.decision_function(X) < 1
    assert_array_equal(drawn.support_vectors.get_offsets(), X[getattr(svm, "support_", inside)])


def test_a_class_margin_is_that_of_its_closest_pair():
    model = SVC().fit(X, y)
    drawn = plot.decision_boundary(model, X, y)
    assert model.decision_function_shape == "ovr"
    pairs = model.set_params(decision_function_shape="ovo").decision_function
    assert_allclose((pairs(vertices(drawn.margins[1])) * [-1, 0, 1])[:, ::2].min(1), 1, atol=0.02)


@pytest.mark.parametrize(
    "model",
    [SVC(), LinearSVC(), LinearSVC(multi_class="crammer_singer"), KernelNeighborsClassifier()],
)
def test_a_point_has_the_colour_of_its_region(model):
    scaled = StandardScaler().fit_transform(X)
    drawn = plot.decision_boundary(model.fit(scaled, y), scaled)
    left, right, bottom, top = drawn.regions.get_extent()
    column, row = (299 * (scaled - [left, bottom]) / [right - left, top - bottom]).round().T
    beneath = drawn.regions.get_array()[row.astype(int), column.astype(int)]
    assert_allclose(beneath, drawn.points.get_facecolors())
    assert len(drawn.margins) == (0 if isinstance(model, KernelNeighborsClassifier) else 3)


def test_one_class():
    model = OneClassSVM(nu=0.2).fit(X)
    drawn = plot.decision_boundary(model, sparse.csr_array(X))
    assert_allclose(model.decision_function(vertices(*drawn.boundaries)), 0, atol=1e-2)
    assert_array_equal(drawn.support_vectors.get_offsets(), model.support_vectors_)


def test_other_points_than_the_training_rows_get_no_false_rings():
    model = make_pipeline(StandardScaler(), SVC()).fit(X, y)
    rings = plot.decision_boundary(model, X[::-1], y[::-1]).support_vectors
    assert_allclose(rings.get_offsets(), X[model[-1].support_])
    model = make_pipeline(PolynomialFeatures(), SVC()).fit(X, y)
    assert plot.decision_boundary(model, X[::-1], y[::-1]).support_vectors is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_and_labels_stay_text(frame):
    table, labels = frame({"$x^$": X[:, 0], "b": X[:, 1]}), np.array(["$a_$", "_b", "c"])[y]
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 2]})
    ax = plot.decision_boundary(search.fit(table, labels), table, labels).ax
    assert ax.get_xlabel() == "$x^$"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a_$", "_b", "c"]


@pytest.mark.parametrize("svm", [SVR(epsilon=0.3), NuSVR(nu=0.3), LinearSVR(epsilon=0.6)])
def test_the_tube_holds_all_but_the_ringed_points(svm):
    model = make_pipeline(StandardScaler(), svm).fit(t, wave)
    drawn = plot.regression_tube(model, t, wave)
    grid, curve = drawn.line.get_data()
    assert_allclose(curve, model.predict(grid[:, None]))
    edge = drawn.tube.get_paths()[0].vertices
    assert_allclose(np.abs(edge[:, 1] - model.predict(edge[:, :1])), drawn.epsilon)
    errors = np.abs(model.predict(t) - wave)
    ringed = np.isin(t[:, 0], drawn.support_vectors.get_offsets()[:, 0])
    assert errors[~ringed].max() - 2e-3 <= drawn.epsilon <= errors[ringed].min() + 2e-3


def test_other_regressors_have_no_tube():
    drawn = plot.regression_tube(KernelRidge().fit(t, wave), t, wave)
    assert (drawn.tube, drawn.support_vectors, drawn.epsilon) == (None, None, None)


def test_the_heatmap_holds_each_cells_best_score():
    grid = {"C": [10, 1e-3, 0.1], "gamma": ["scale", 30.0, 1e-3], "shrinking": [True, False]}
    search = GridSearchCV(SVC(), grid, cv=2).fit(X, y)
    drawn = plot.search_heatmap(search)
    Cs, gammas = [1e-3, 0.1, 10], [1e-3, 30.0, "scale"]
    best = pd.DataFrame(search.cv_results_).groupby(["param_gamma", "param_C"], sort=False)
    expected = [[best.mean_test_score.max()[gamma, C] for C in Cs] for gamma in gammas]
    assert_allclose(drawn.scores.get_array(), expected)
    assert [text.get_text() for text in drawn.ax.get_yticklabels()] == ["0.001", "30", "scale"]
    star = [Cs.index(search.best_params_["C"]), gammas.index(search.best_params_["gamma"])]
    assert drawn.best.get_xydata().tolist() == [star]


def test_one_parameter_gives_a_curve_of_the_chosen_metric():
    scoring = ["accuracy", "f1_macro"]
    search = GridSearchCV(SVC(), {"gamma": [1e-2, 100]}, scoring=scoring, refit=False)
    drawn = plot.search_heatmap(make_pipeline(search).fit(X, y), metric="f1_macro")
    assert_allclose(drawn.scores.get_ydata(), search.cv_results_["mean_test_f1_macro"])
    assert drawn.best.get_ydata() == drawn.scores.get_ydata().max()


def searched():
    return GridSearchCV(SVC(), {"C": [1]}).fit(X, y)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.decision_boundary(SVC(), X, y), NotFittedError, "not fitted"),
        (lambda: plot.decision_boundary(SVC().fit(t, t[:, 0] > 1), t), ValueError, "2 feature"),
        (lambda: plot.decision_boundary(SVR().fit(X, y), X, y), TypeError, "regression_tube"),
        (lambda: plot.decision_boundary(SVC().fit(X, y), X, y[1:]), ValueError, "inconsistent"),
        (lambda: plot.regression_tube(SVR().fit(X, y), X, y), ValueError, "1 feature"),
        (lambda: plot.search_heatmap(SVC()), TypeError, "parameter search"),
        (lambda: plot.search_heatmap(searched(), metric="f1"), ValueError, "score"),
        (lambda: plot.search_heatmap(searched(), parameters=["nu"]), ValueError, "'C'"),
    ],
)
def test_misuse_is_named_and_opens_no_figure(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()


def test_only_drawing_needs_matplotlib():
    code = (
        "import sys; sys.modules['matplotlib'] = None; from svmcore import SVR, plot\n"
        "plot.regression_tube(SVR().fit([[0], [1]], [0, 1]), [[0], [1]], [0, 1])"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "svmcore[plot]" in result.stderr.splitlines()[-1]
