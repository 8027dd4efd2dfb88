"""Parameter search that shares work between candidates.

`plan` sorts candidates into paths, `evaluate` fits and scores them, `kernel_svm` and `families`
know what the models of a path can share, and `cv` wraps it all as a scikit-learn search.
"""

from svmcore.search.cv import PathSearchCV

__all__ = ["PathSearchCV"]
