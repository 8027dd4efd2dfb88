"""PathSearchCV as a stand-in: scorers, splitters, pipelines, failures, workers, default grids."""

import pickle
import threading
import time

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_moons
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_search import CASES, CS, GAMMAS, TIGHT, assert_same_search, data_for, smooth_scorer

import svmcore
from svmcore import SVC, SVR, PathSearchCV

X, y = data_for(SVC(), n_rows=150)
SMOOTH = smooth_scorer(SVC())


def test_best_model_and_delegated_methods():
    ours, theirs = assert_same_search(SVC(**TIGHT), CS | GAMMAS, X, y)
    for name in ("best_params_", "best_index_", "best_score_", "n_splits_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    loaded = pickle.loads(pickle.dumps(ours))
    np.testing.assert_array_equal(loaded.decision_function(X), theirs.decision_function(X))
    assert loaded.score(X, y) == theirs.score(X, y)
    assert not hasattr(ours, "predict_proba")


def test_several_scorers_with_probabilities():
    model = SVC(probability=True, random_state=0, **TIGHT)
    scoring = {"loss": "neg_log_loss", "f1": "f1_macro", "smooth": SMOOTH}
    ours, theirs = assert_same_search(model, CS, X, y, scoring=scoring, refit="loss")
    assert ours.multimetric_
    assert ours.scorer_.keys() == scoring.keys()
    assert ours.best_params_ == theirs.best_params_


def test_a_scoring_function_gets_a_whole_fitted_pipeline_and_raw_rows():
    def scoring(model, X_test, y_test):
        model = pickle.loads(pickle.dumps(model))
        return {"raw": X_test.sum(), "other": model.decision_function(X[:7]).max()}

    pipeline = make_pipeline(StandardScaler(), SVC(**TIGHT))
    assert_same_search(pipeline, {"svc__C": [1, 5]}, X, y, scoring=scoring, refit="other")


def test_refit_may_be_a_function_or_off():
    assert PathSearchCV(SVC(), CS, refit=lambda _: 1).fit(X, y).best_estimator_.C == 0.1
    search = PathSearchCV(SVC(), CS).fit(X, y).set_params(refit=False).fit(X, y)
    assert not hasattr(search, "best_estimator_")


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(2, train_size=0.4, test_size=0.2, random_state=0),
        TimeSeriesSplit(3),
        [(np.arange(300) % 100, np.arange(90, 150))],
        [(np.arange(150) % 3 > 0, np.arange(150) % 3 == 0)],
        [(np.flatnonzero(y > 0), np.flatnonzero(y > 0)[:20])],
    ],
    ids=["shuffled", "time", "repeated rows", "masks", "missing class"],
)
@pytest.mark.parametrize("kernel", ["rbf", lambda A, B: np.exp(A @ B.T / 50)])
def test_any_splitter(cv, kernel):
    assert_same_search(SVC(kernel=kernel, **TIGHT), CS | GAMMAS, X, y, cv=cv)


def test_groups_and_weights_reach_splitter_and_steps():
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    params = {"groups": np.arange(len(y)) % 7}
    params |= {"svc__sample_weight": weights, "standardscaler__sample_weight": weights[::-1]}
    pipeline = make_pipeline(StandardScaler(), SVC(**TIGHT))
    assert_same_search(pipeline, {"svc__C": [1, 5]}, X, y, params, cv=GroupKFold(3), scoring=SMOOTH)


@pytest.mark.parametrize("piped", [False, True])
def test_metadata_routing(piped):
    params = {"sample_weight": np.random.default_rng(0).uniform(0.5, 2, len(y))}
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC(**TIGHT).set_fit_request(sample_weight=True)
        scoring = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        if piped:
            model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        assert_same_search(
            model, {"svc__C" if piped else "C": [1, 5]}, X, y, params, scoring=scoring
        )


def test_earlier_steps_are_fitted_once_for_each_fold_on_its_training_rows():
    sizes = []

    class Counted(StandardScaler):
        def fit(self, X, y=None):
            sizes.append(len(X))
            return super().fit(X)

    grid = {"svc__C": [1, 5], "svc__gamma": [0.1, 1], "counted__with_std": [True, False]}
    PathSearchCV(make_pipeline(Counted(), SVC()), grid, cv=3, refit=False).fit(X, y)
    assert sizes == [100] * 6


def test_grids_that_swap_steps():
    pipeline = Pipeline([("first", FunctionTransformer(np.tanh)), ("model", SVC(**TIGHT))])
    grid = [
        {"first": [PCA(3), "passthrough", None], "model__C": [1, 5]},
        {"model": [LogisticRegression(), svmcore.LinearSVC(**TIGHT)], "model__C": [1, 5]},
        {},
    ]
    assert_same_search(pipeline, grid, X, y, scoring=SMOOTH)


def test_data_frames_with_text_labels_and_a_target_encoder():
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=(X[:, 0] * 3).round().astype(str))
    labels = pd.Series(np.array(["a", "b", "c"])[y])
    encoder = make_column_transformer(
        (TargetEncoder(cv=2, shuffle=False), ["kind"]), remainder="passthrough"
    )
    encoder.set_output(transform="pandas")
    pipeline = make_pipeline(encoder, SVC(**TIGHT))
    ours, _ = assert_same_search(
        pipeline, {"svc__C": [1, 5]}, frame, labels, return_train_score=True
    )
    assert list(ours.feature_names_in_) == list(frame)


def test_ridge_with_several_targets_and_an_alpha_for_each():
    grid = {"alpha": [0.1, [1.0, 0.01]], "kernel": ["rbf", "linear"]}
    assert_same_search(svmcore.KernelRidge(**TIGHT), grid, X[:, 2:], X[:, :2])


def test_tied_neighbours_are_chosen_as_for_each_k_alone():
    rng = np.random.default_rng(0)
    rows, targets = rng.integers(0, 12, (3000, 2)), rng.normal(size=3000)
    grid = {"n_neighbors": [1, 5, 40]}
    assert_same_search(svmcore.KernelNeighborsRegressor(), grid, rows, targets)


def test_a_hard_margin_among_the_candidates():
    assert_same_search(SVC(gamma=1, **TIGHT), {"C": [1, np.inf]}, X, y, scoring=SMOOTH)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVC(), {"C": [-1, 1, "two"]}),
        (SVC(), {"C": [1, 2], "kernel": ["rbf", "unknown"]}),
        (svmcore.NuSVC(), {"nu": [0.1, 0.2, 0.99]}),
        (SVC(kernel="poly", degree=60), {"gamma": [1e-3, 1e10], "C": [1, 2]}),
        (svmcore.KernelNeighborsClassifier(), {"n_neighbors": [0, 3]}),
        (make_pipeline(PCA(), SVC()), {"pca__n_components": [2, 99], "svc__C": [1, 2]}),
    ],
)
def test_failing_candidates_follow_error_score(model, grid):
    uneven = y == 0
    with pytest.warns(FitFailedWarning):
        ours, _ = assert_same_search(model, grid, X, uneven, error_score=-1.0)
    assert ours.cv_results_["mean_test_score"].min() == -1 < 0 < ours.best_score_
    with pytest.raises(ValueError):  # noqa: PT011
        PathSearchCV(model, grid, error_score="raise").fit(X, uneven)


def test_bad_input_names_its_cause_and_leaves_the_search_as_it_was():
    search = PathSearchCV(SVC(), CS).fit(X, y)
    results = search.cv_results_
    with pytest.raises(ValueError, match="contains NaN"):
        search.fit(X * np.nan, y)
    with pytest.raises(ValueError, match="Invalid parameter 'gama'"):
        search.set_params(param_grid={"gama": [1]}).fit(X, y)
    with pytest.raises(ValueError, match="no default grid for LogisticRegression"):
        PathSearchCV(LogisticRegression()).fit(X, y)
    assert search.cv_results_ is results


def test_a_step_limit_warns_and_stops_where_a_single_fit_does():
    with pytest.warns(ConvergenceWarning):
        assert_same_search(SVC(max_iter=5), CS, X, y, scoring=SMOOTH)


def test_an_interrupt_stops_the_threads_at_once():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(4000, 6)), rng.normal(size=4000)
    interrupted = []

    def interrupt(*_):
        interrupted.append(time.perf_counter())
        raise KeyboardInterrupt

    grid = [{"C": [0.01], "gamma": [0.1]}, {"C": [1e5], "gamma": [0.2]}]
    with pytest.raises(KeyboardInterrupt):
        PathSearchCV(SVR(), grid, cv=2, scoring=interrupt).fit(rows, targets)
    assert time.perf_counter() - interrupted[0] < 5
    assert not [thread for thread in threading.enumerate() if "search" in thread.name]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_give_the_same_scores_and_one_bar(backend, capsys):
    alone = PathSearchCV(SVC(), CS | GAMMAS).fit(X, y)
    with joblib.parallel_config(backend):
        search = PathSearchCV(SVC(), CS | GAMMAS, n_jobs=2, verbose=1).fit(X, y)
    for key in ("mean_test_score", "split4_test_score"):
        np.testing.assert_array_equal(search.cv_results_[key], alone.cv_results_[key])
    shown = capsys.readouterr()
    assert not shown.out
    assert shown.err.count("\n") == 1
    assert "30/30" in shown.err
    assert f"best score {search.best_score_:.4g}" in shown.err


@pytest.mark.filterwarnings("ignore:The best candidate|The penalty on the intercept")
@pytest.mark.parametrize(
    "kind", sorted({type(model) for model, _ in CASES} - {svmcore.OneClassSVM}, key=str)
)
def test_the_default_grid_follows_the_scale_and_matches_the_default_model(kind):
    rows, targets = data_for(kind(), n_classes=2, n_rows=120)
    model = kind(kernel="rbf") if kind is svmcore.KernelRidge else kind()
    search = PathSearchCV(model, cv=3).fit(rows, targets)
    assert search.best_score_ >= cross_val_score(model, rows, targets, cv=3).mean() - 0.03
    wider = PathSearchCV(model, cv=3, refit=False).fit(10 * rows, targets)
    name = next(name for name in ("gamma", "bandwidth", "C") if name in search.param_grid_)
    factor = 10 if name == "bandwidth" else 0.01
    expected = factor * np.array(search.param_grid_[name])
    np.testing.assert_allclose(wider.param_grid_[name], expected, rtol=0.01)


@pytest.mark.filterwarnings("ignore:The best candidate")
def test_the_default_nus_are_feasible_for_uneven_classes():
    search = PathSearchCV(svmcore.NuSVC(), cv=3, error_score="raise").fit(X, y == 0)
    assert 0.5 < max(search.param_grid_["nu"]) < 2 * np.mean(y == 0)


def test_the_default_grid_warns_only_of_an_edge(recwarn):
    PathSearchCV(make_pipeline(StandardScaler(), SVC())).fit(*load_iris(return_X_y=True))
    assert not recwarn.list
    rows, _ = make_moons(400, noise=0.3, random_state=0)
    with pytest.warns(UserWarning, match="edge of the default grid.*gamma above") as caught:
        PathSearchCV(SVR(), cv=3).fit(rows, np.sin(6 * rows[:, 0]) * np.sin(6 * rows[:, 1]))
    assert caught[0].filename == __file__


@parametrize_with_checks([PathSearchCV(SVR(), {"C": [1, 2]}, cv=2, error_score="raise")])
def test_scikit_learn_conformance(estimator, check):
    check(estimator)
