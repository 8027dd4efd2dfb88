"""The kernel operator, through which every method reaches a kernel."""

from svmcore.kernels.operator import KernelOperator
from svmcore.kernels.parameters import Kernel, resolve_gamma

__all__ = ["Kernel", "KernelOperator", "resolve_gamma"]
