"""scikit-learn's estimator checks, and what all kernel methods promise alike."""

import numpy as np
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmcore

ESTIMATORS = [
    svmcore.KernelRidge(),
    svmcore.KernelRidge(kernel="rbf", alpha=0.1),
    svmcore.KernelPCA(),
    svmcore.KernelPCA(2, kernel="rbf"),
    svmcore.KernelLogisticRegression(),
    svmcore.KernelNeighborsClassifier(),
    svmcore.KernelNeighborsClassifier(3),
    svmcore.KernelNeighborsRegressor(),
    svmcore.KernelNeighborsRegressor(3, bandwidth=np.inf),
    svmcore.LocallyWeightedRegression(),
    svmcore.LandmarkFeatures(),
]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
