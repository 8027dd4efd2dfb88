"""Models in and out: scikit-learn's estimators and namespaces, and LIBSVM's model files."""

from svmcore.exchange.convert import from_sklearn, to_sklearn
from svmcore.exchange.libsvm_reader import read_libsvm_model
from svmcore.exchange.libsvm_writer import write_libsvm_model
from svmcore.exchange.patch import patch_sklearn, unpatch_sklearn

__all__ = [
    "from_sklearn",
    "patch_sklearn",
    "read_libsvm_model",
    "to_sklearn",
    "unpatch_sklearn",
    "write_libsvm_model",
]
