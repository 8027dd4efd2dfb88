"""Support vector machines and kernel methods with scikit-learn's interface.

Imports point one way: estimators → `solvers` → `kernels` → `_native` → the C core.
"""

from importlib.metadata import version

from svmcore import plot
from svmcore._config import show_config
from svmcore.certificate import Certificate, certify
from svmcore.exchange import (
    from_sklearn,
    patch_sklearn,
    read_libsvm_model,
    to_sklearn,
    unpatch_sklearn,
    write_libsvm_model,
)
from svmcore.linear import LinearSVC, LinearSVR
from svmcore.methods import (
    KernelLogisticRegression,
    KernelNeighborsClassifier,
    KernelNeighborsRegressor,
    KernelPCA,
    KernelRidge,
    LandmarkFeatures,
    LocallyWeightedRegression,
    MercerCheck,
    check_mercer,
    kernel_matrix,
)
from svmcore.search import PathSearchCV
from svmcore.svm.one_class import OneClassSVM
from svmcore.svm.svc import SVC, NuSVC
from svmcore.svm.svr import SVR, NuSVR

__version__ = version("svmcore")

__all__ = [
    "SVC",
    "SVR",
    "Certificate",
    "KernelLogisticRegression",
    "KernelNeighborsClassifier",
    "KernelNeighborsRegressor",
    "KernelPCA",
    "KernelRidge",
    "LandmarkFeatures",
    "LinearSVC",
    "LinearSVR",
    "LocallyWeightedRegression",
    "MercerCheck",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PathSearchCV",
    "certify",
    "check_mercer",
    "from_sklearn",
    "kernel_matrix",
    "patch_sklearn",
    "plot",
    "read_libsvm_model",
    "show_config",
    "to_sklearn",
    "unpatch_sklearn",
    "write_libsvm_model",
]
