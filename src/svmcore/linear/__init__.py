"""Linear support vector machines, which fit w itself and so scale to millions of rows."""

from svmcore.linear.classifier import LinearSVC
from svmcore.linear.regressor import LinearSVR

__all__ = ["LinearSVC", "LinearSVR"]
