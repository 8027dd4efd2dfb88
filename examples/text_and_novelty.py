"""A pipeline from texts to topics, and a detector of points unlike any it has seen."""

import inspect

import matplotlib.pyplot as plt
import numpy as np
from scipy import linalg, signal, stats
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from svmcore import LinearSVC, OneClassSVM, plot

_, (words, novelty) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")

# Texts that need no download: from how a function's help begins, tell its part of SciPy.
texts, topics = [], []
for module in (linalg, signal, stats):
    for _, function in inspect.getmembers(module, inspect.isfunction):
        texts.append((inspect.getdoc(function) or "")[:300])
        topics.append(module.__name__)
train, test, train_topics, test_topics = train_test_split(texts, topics, random_state=0)

vectorizer, svm = TfidfVectorizer(stop_words="english"), LinearSVC()
accuracy = make_pipeline(vectorizer, svm).fit(train, train_topics).score(test, test_topics)
print(f"topics of {len(test)} unseen texts: {accuracy:.0%} right")
for topic, weights in zip(svm.classes_, svm.coef_, strict=True):
    top = np.argsort(weights)[-5:]
    words.barh(vectorizer.get_feature_names_out()[top], weights[top], label=topic)
words.set(title=f"The most telling words ({accuracy:.0%} held out)", xlabel="weight")
words.legend(reverse=True)

X, _ = make_blobs(300, centers=[[-2, 1], [2, -1]], cluster_std=0.7, random_state=0)
detector = OneClassSVM(nu=0.05, gamma=0.2).fit(X)
strangers = np.array([[-3.0, -2.5], [0.5, 3.0], [4.5, 1.5], [-0.5, -3.0]])
print("verdicts on four strangers:", detector.predict(strangers))
plot.decision_boundary(detector, np.vstack([X, strangers]), ax=novelty)
novelty.set_title("Novelty detection, nu = 0.05")
plt.show()
