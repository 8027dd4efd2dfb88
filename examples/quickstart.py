"""Train an SVM on 30,000 rows with svmcore and with scikit-learn, and check the result."""

import time

from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

import svmcore

X, y = make_classification(40_000, n_features=20, n_informative=8, flip_y=0.05, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=10_000, random_state=0)

svmcore.show_config()
print(f"\nRBF SVC on {len(X_train):,} rows with {X.shape[1]} features\n")
print(f"{'':14}{'fit':>9}{'predict':>10}{'accuracy':>10}{'KKT gap':>10}{'dual objective':>16}")
for name, model in [("svmcore", svmcore.SVC()), ("scikit-learn", svm.SVC())]:
    began = time.perf_counter()
    model.fit(X_train, y_train)
    fitted = time.perf_counter()
    accuracy = model.score(X_test, y_test)
    scored = time.perf_counter()
    proof = svmcore.certify(model, X_train, y_train)
    print(
        f"{name:14}{fitted - began:7.2f} s{scored - fitted:8.2f} s{accuracy:10.4f}"
        f"{proof.kkt_gap:10.1e}{proof.dual_objective:16.3f}"
    )
print("\nThe KKT gap is recomputed in float64 over all rows; tol is 1e-3.")
