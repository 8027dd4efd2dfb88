"""The kernel SVMs under scikit-learn's checks, and inside its other estimators."""

import numpy as np
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.inspection import DecisionBoundaryDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from svm_cases import assert_identical, each_estimator, make_data

import svmcore
from svmcore import SVC, SVR, NuSVC, NuSVR, OneClassSVM


def excused_checks(model):
    excused = {}
    if getattr(model, "probability", False):
        for layout in ("dense", "sparse"):
            excused[f"check_sample_weight_equivalence_on_{layout}_data"] = "folds split copies"
    if isinstance(model, NuSVC):
        excused["check_class_weight_classifiers"] = "its weights make nu infeasible"
    return excused


@parametrize_with_checks(
    [
        SVC(),
        SVC(kernel="linear"),
        SVC(probability=True),
        NuSVC(nu=0.3),
        SVR(),
        NuSVR(),
        OneClassSVM(),
    ],
    expected_failed_checks=excused_checks,
)
# Some checks draw random labels for equal rows, where NuSVC's margin vanishes.
@pytest.mark.filterwarnings("ignore:NuSVC .* the margin is too narrow")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


WRAPPERS = {
    "calibrated": lambda svc: CalibratedClassifierCV(svc()),
    "bagging": lambda svc: BaggingClassifier(svc(gamma=0.2), n_estimators=5, random_state=0),
    "boosting": lambda svc: AdaBoostClassifier(svc(gamma=0.2, C=200), n_estimators=4),
    "stacking": lambda svc: StackingClassifier([("a", svc()), ("b", svc(kernel="linear"))]),
    "one against the rest": lambda svc: OneVsRestClassifier(svc()),
    "elimination": lambda svc: RFE(svc(kernel="linear"), n_features_to_select=2),
    "pipeline": lambda svc: make_pipeline(StandardScaler(), svc()),
    "search": lambda svc: GridSearchCV(svc(), {"C": [0.1, 5], "gamma": [0.05, 1]}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_wrapped_classifier_predicts_as_scikit_learns(wrapper, n_classes):
    X, y = make_data(SVC, 400, n_classes=n_classes)

    def predictions(library):
        model = WRAPPERS[wrapper](lambda **parameters: library.SVC(tol=1e-8, **parameters))
        return model.fit(X[:200], y[:200]).predict(X[200:])

    assert_array_equal(predictions(svmcore), predictions(sklearn.svm))


def test_bagging_survives_samples_that_miss_a_class():
    X, y = make_data(SVC, 60, n_classes=2)
    y[0] = -1
    bag = BaggingClassifier(SVC(probability=True), n_estimators=8, random_state=0).fit(X, y)
    assert {len(member.classes_) for member in bag.estimators_} == {2, 3}
    assert_allclose(bag.predict_proba(X).sum(axis=1), 1)
    assert bag.score(X, y) > 0.8


def test_multi_output_regression():
    X, y = make_data(SVR)
    ours, theirs = (
        MultiOutputRegressor(library.SVR(tol=1e-8)).fit(X, np.c_[y, y**2]).predict(X)
        for library in (svmcore, sklearn.svm)
    )
    assert_allclose(ours, theirs, atol=1e-4)


def test_permutation_importance_finds_the_features_that_matter():
    X, y = make_data(SVR)
    found = permutation_importance(SVR().fit(X, y), X, y, random_state=0).importances_mean
    assert found.argsort()[-2:].tolist() == [4, 0]


@pytest.mark.parametrize("Model", [SVC, OneClassSVM])
def test_decision_boundary_display(Model):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    X, y = make_data(Model, n_features=2, n_classes=2)
    model = Model().fit(X, y)
    shown = DecisionBoundaryDisplay.from_estimator(model, X, grid_resolution=9, ax=axes)
    grid = np.c_[shown.xx0.ravel(), shown.xx1.ravel()]
    assert_allclose(shown.response.ravel(), model.decision_function(grid))


@each_estimator
def test_metadata_routing_delivers_sample_weight(Model):
    X, y = make_data(Model)
    weights, train = np.arange(len(y)) % 3, np.arange(150)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(
            make_pipeline(Model().set_fit_request(sample_weight="importance")),
            X,
            y,
            params={"importance": weights},
            cv=[(train, train)],
            scoring=lambda *_: 0,
            return_estimator=True,
        )["estimator"][0][-1]
    assert_identical(routed, Model().fit(X[train], y[train], sample_weight=weights[train]))


def test_subclass_with_parameters_of_its_own():
    class Wide(SVC):
        def __init__(self, width=1.0):
            super().__init__(gamma=1 / width)
            self.width = width

    X, y = make_data(SVC)
    assert_identical(sklearn.clone(Wide(4.0)).fit(X, y), SVC(gamma=0.25).fit(X, y))
    assert "gamma" in SVC().get_params()
