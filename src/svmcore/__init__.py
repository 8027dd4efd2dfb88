"""Support vector machines and kernel methods with scikit-learn's interface.

Imports point one way: estimators → `solvers` → `kernels` → `_native` → the C core.
"""

from importlib.metadata import version

from svmcore._config import show_config
from svmcore.certificate import Certificate, certify
from svmcore.exchange import *  # noqa: F403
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
from svmcore.search import *  # noqa: F403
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
    "certify",
    "check_mercer",
    "kernel_matrix",
    "show_config",
]
