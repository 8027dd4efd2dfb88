"""Kernel methods other than support vector machines.

Each is a thin estimator over a module of `svmcore.solvers`. None stores an n × n matrix unless n
is small or the answer is that large.
"""

from svmcore.methods.landmarks import LandmarkFeatures
from svmcore.methods.local_regression import LocallyWeightedRegression
from svmcore.methods.logistic import KernelLogisticRegression
from svmcore.methods.matrix import MercerCheck, check_mercer, kernel_matrix
from svmcore.methods.neighbors import KernelNeighborsClassifier, KernelNeighborsRegressor
from svmcore.methods.pca import KernelPCA
from svmcore.methods.ridge import KernelRidge

__all__ = [
    "KernelLogisticRegression",
    "KernelNeighborsClassifier",
    "KernelNeighborsRegressor",
    "KernelPCA",
    "KernelRidge",
    "LandmarkFeatures",
    "LocallyWeightedRegression",
    "MercerCheck",
    "check_mercer",
    "kernel_matrix",
]
