from sklearn.utils.estimator_checks import parametrize_with_checks

from svmcore import LinearSVC, LinearSVR


@parametrize_with_checks(
    [
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LinearSVC(penalty="l1"),
        LinearSVC(multi_class="crammer_singer"),
        LinearSVR(),
        LinearSVR(loss="squared_epsilon_insensitive"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
