"""The parts of their docstrings that the kernel SVMs share."""

KERNEL = """kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two blocks of rows and returns their kernel matrix.
    degree : int, default=3
        Degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        Kernel coefficient. "scale" is ``1 / (n_features * X.var())``, counting rows by their
        sample weights; "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        Constant term of the polynomial and sigmoid kernels."""

SOLVER = """tol : float, default=1e-3
        A fit that gives no warning has a KKT gap within `tol`, checked in float64 on all rows.
    shrinking : bool, default=True
        Whether the solver may set rows aside. It changes the time, not the optimum.
    cache_size : float, default=200
        The most memory, in MB, that cached kernel values may take.
    max_iter : int, default=-1
        The most SMO steps for each binary problem; -1 leaves the limit to the solver.
    warm_start : bool, default=False
        Start from the last fit's solution, if that had the same number of rows.
    verbose : bool, default=False
        Show a progress bar that follows the KKT gap."""

CLASSIFIER = """class_weight : dict or "balanced", default=None
        A factor on each class's sample weights. "balanced" evens out the classes' total weights.
    probability : bool, default=False
        Calibrate probabilities by five-fold cross-validation, for `predict_proba`.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One score for each class, or one for each pair of classes. Training is one-vs-one.
    break_ties : bool, default=False
        Settle tied votes by the summed decision values, instead of by the order of the classes.
    random_state : int, RandomState or None, default=None
        Draws the folds for `probability`. Nothing else is random."""

ATTRIBUTES = """support_ : ndarray of shape (n_SV,)
        The rows of X that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows; empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,) or (1,)
        The number of support vectors, by class for a classifier.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV) or (1, n_SV)
        Their signed coefficients, laid out as in scikit-learn.
    intercept_ : ndarray of shape (n_problems,)
        The constant of each decision function; a classifier has one for each pair of classes.
    coef_ : ndarray or sparse matrix of shape (n_problems, n_features)
        The weights of the features, for a linear kernel.
    kkt_gap_ : float
        The largest violation of the optimality conditions.
    fit_status_ : int
        0 if the gap is within `tol`, else 1.
    n_iter_ : int, or ndarray of shape (n_problems,) for a classifier
        SMO steps taken.
    shape_fit_ : tuple of int
        The shape of the training data.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names."""

CLASSIFIER_ATTRIBUTES = """classes_ : ndarray of shape (n_classes,)
        The sorted labels that have a positive weight.
    class_weight_ : ndarray of shape (n_classes,)
        The factor of each class.
    probA_, probB_ : ndarray of shape (n_problems,)
        Platt's sigmoid for each pair of classes; empty without `probability`."""
