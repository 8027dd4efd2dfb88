"""Reading the model files of LIBSVM's svm-train.

A file has lines of ``keyword values``, the line ``SV``, and a line for each support vector: its
coefficients, then ``index:value`` for its features. The header's counts are only ever compared
with what was read, so memory follows the size of the file.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from svmcore._typing import Array, Matrix
from svmcore.exchange.parts import KERNEL_PARAMETERS, KERNEL_TYPES, SVM_TYPES, Parts, assemble
from svmcore.kernels import Kernel
from svmcore.solvers.dual import offsets_of

_KEYWORDS = {
    keyword.lower(): keyword
    for keyword in (
        *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
        *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
    )
}
_LARGEST_INT = 2**31 - 1
_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_FEATURE = re.compile(rf"[0-9]{{1,10}}:{_NUMBER.pattern}")
_FEATURES = re.compile(rf"(?:{_FEATURE.pattern}(?:\s++|$))*+")


class _LineError(Exception):
    """A line number, and what is wrong there."""


def _quoted(word: str) -> str:
    return ascii(word if len(word) <= 30 else word[:30] + "...")


def _reals(words: list[str], line: int) -> Array:
    for word in words:
        if not (_NUMBER.fullmatch(word) and math.isfinite(float(word))):
            raise _LineError(line, f"expected a finite number, found {_quoted(word)}")
    return np.array(words, dtype=np.float64)


class _Lines:
    """The lines that hold anything, with the number of the latest."""

    def __init__(self, file: Iterable[str]) -> None:
        self._numbered, self.number = enumerate(file, 1), 1
        self.latest = self.previous = ""  # As in the file, with their ends.

    def __iter__(self) -> Iterator[str]:
        for number, line in self._numbered:
            self.number = number
            if text := line.strip():
                self.previous, self.latest = self.latest, line
                yield text


class _Header:
    """The entries above ``SV``, each checked when it is asked for."""

    def __init__(self, lines: _Lines) -> None:
        self._entries: dict[str, tuple[int, list[str]]] = {}
        for text in lines:
            word, *values = text.split()
            if text.upper() == "SV":
                self._end = lines.number
                return
            keyword = _KEYWORDS.get(word.lower())
            if keyword is None:
                raise _LineError(lines.number, self._stranger(word))
            if keyword in self:
                raise _LineError(lines.number, f"{keyword} is given a second time")
            self._entries[keyword] = lines.number, values
        state = "ends inside its header, so it is truncated" if self._entries else "is empty"
        raise _LineError(lines.number, f"the file {state}")

    def _stranger(self, word: str) -> str:
        if self._entries:
            return f"expected a header keyword or SV, found {_quoted(word)}"
        if word.lower() == "solver_type":
            return "this is a model of LIBLINEAR, not of LIBSVM"
        return (
            f"expected svm_type, found {_quoted(word)}. This is not the plain ASCII text that "
            "svm-train writes; for a data file, use sklearn.datasets.load_svmlight_file"
        )

    def __contains__(self, keyword: str) -> bool:
        return keyword in self._entries

    def error(self, keyword: str, problem: str) -> _LineError:
        return _LineError(self._entries[keyword][0], f"{keyword} {problem}")

    def _words(self, keyword: str, count: int) -> list[str]:
        if keyword not in self:
            raise _LineError(self._end, f"the header ends without {keyword}")
        words = self._entries[keyword][1]
        if len(words) != count:
            raise self.error(keyword, f"has {len(words)} values, and this model needs {count}")
        return words

    def choice(self, keyword: str, options: Collection[str]) -> str:
        word = self._words(keyword, 1)[0].lower()
        if word not in options:
            raise self.error(keyword, f"must be one of {', '.join(options)}, not {_quoted(word)}")
        return word

    def reals(self, keyword: str, count: int = 1, least: float = -math.inf) -> Array:
        values = _reals(self._words(keyword, count), self._entries[keyword][0])
        if values.min() < least:
            raise self.error(keyword, f"must be at least {least}, not {values.min():g}")
        return values

    def integers(self, keyword: str, count: int = 1, least: int = 0) -> Array:
        values = self.reals(keyword, count, least)
        if (values % 1).any() or values.max() > _LARGEST_INT:
            raise self.error(keyword, f"takes whole numbers up to {_LARGEST_INT}")
        return values.astype(np.int64)


class _Vector(NamedTuple):
    line: int
    coefficients: Array
    indices: Array
    values: Array


def _vector(text: str, n_coefficients: int, line: int) -> _Vector:
    words = text.split(None, n_coefficients)
    features = words.pop() if len(words) > n_coefficients else ""
    if len(words) < n_coefficients or ":" in words[-1]:
        raise _LineError(line, f"a support vector must begin with {n_coefficients} coefficient(s)")
    coefficients = _reals(words, line)
    if not _FEATURES.fullmatch(features):
        stranger = next(word for word in features.split() if not _FEATURE.fullmatch(word))
        raise _LineError(line, f"expected index:value, found {_quoted(stranger)}")
    numbers = np.array(features.replace(":", " ").split(), dtype=np.float64)
    indices, values = numbers[::2], numbers[1::2]
    if (indices[1:] <= indices[:-1]).any() or (len(indices) and indices[-1] >= _LARGEST_INT):
        raise _LineError(line, f"feature indices must ascend, and stay below {_LARGEST_INT}")
    if not np.isfinite(values).all():
        raise _LineError(line, "a feature's value is beyond the range of float64")
    return _Vector(line, coefficients, indices.astype(np.int32), values.copy())


def _seems_whole(lines: _Lines, vectors: list[_Vector]) -> bool:
    """Whether a last line without a newline ends as the others do.

    A cut through a vector leaves a well-formed line with other numbers. It shows in missing
    features, or in the lack of the blank that svm-train writes after each of them.
    """
    reach = [vector.indices.max(initial=-1) for vector in vectors]
    lacks_blank = lines.previous.endswith(" \n") and not lines.latest.endswith(" ")
    return len(reach) > 1 and reach[-1] == max(reach) and not lacks_blank


def _vectors(lines: _Lines, total: int, n_coefficients: int) -> list[_Vector]:
    vectors: list[_Vector] = []
    for text in lines:
        if len(vectors) == total:
            raise _LineError(lines.number, f"the file goes on after total_sv = {total} vectors")
        vectors.append(_vector(text, n_coefficients, lines.number))
    if len(vectors) < total:
        raise _LineError(
            lines.number,
            f"the file ends after {len(vectors)} of total_sv = {total} vectors, so it is truncated",
        )
    if not (lines.latest.endswith("\n") or _seems_whole(lines, vectors)):
        raise _LineError(
            lines.number,
            "the file stops in the middle of a line, so it seems truncated. If it is whole, add a "
            "final newline",
        )
    return vectors


def _kernel(header: _Header) -> Kernel:
    name = KERNEL_TYPES[header.choice("kernel_type", KERNEL_TYPES)]
    used = KERNEL_PARAMETERS.get(name, ())
    return Kernel(
        name,
        gamma=header.reals("gamma", least=0).item() if "gamma" in used else 0.0,
        degree=header.integers("degree").item() if "degree" in used else 3,
        coef0=header.reals("coef0").item() if "coef0" in used else 0.0,
    )


def _classes(header: _Header, n_classes: int, total: int) -> tuple[Array, Array, Array]:
    """Return a classifier's labels, its count of vectors for each, and its sigmoids."""
    labels = header.integers("label", n_classes, least=-_LARGEST_INT - 1)
    if len(np.unique(labels)) < n_classes:
        raise header.error("label", "names a class twice")
    counts = header.integers("nr_sv", n_classes)
    if counts.sum() != total:
        raise header.error("nr_sv", f"sums to {counts.sum()}, but total_sv is {total}")
    sigmoid = np.empty((2, 0))
    if "probA" in header or "probB" in header:
        n_pairs = math.comb(n_classes, 2)
        sigmoid = np.array([header.reals("probA", n_pairs), header.reals("probB", n_pairs)])
    return labels, counts, sigmoid


def _training_row(vector: _Vector) -> int:
    """Return the row that stands for a support vector of a precomputed kernel."""
    number = vector.values[0] if vector.indices.tolist() == [0] else 0
    if not 1 <= number <= _LARGEST_INT or number % 1:
        raise _LineError(vector.line, "with a precomputed kernel, expected 0:row, counted from 1")
    return int(number) - 1


def _width(vectors: list[_Vector], needs: list[int], n_features: int | None) -> int:
    """Return the number of columns, given how many each vector needs."""
    needed = max([1, *needs])
    if n_features is not None and needed > n_features:
        line = vectors[needs.index(needed)].line
        raise _LineError(line, f"this vector needs {needed} features; n_features is {n_features}")
    return n_features or needed


def _first_index(vectors: list[_Vector], zero_based: bool | str) -> int:
    at_zero = next((v.line for v in vectors if len(v.indices) and v.indices[0] == 0), None)
    if at_zero and not zero_based:
        raise _LineError(at_zero, "a feature has the index 0, but zero_based is False")
    return 0 if (at_zero if zero_based == "auto" else zero_based) else 1


def _features(vectors: list[_Vector], n_features: int | None, first: int) -> Matrix:
    needs = [int(v.indices[-1]) + 1 - first if len(v.indices) else 0 for v in vectors]
    shape = len(vectors), _width(vectors, needs, n_features)
    if not vectors:
        return sparse.csr_matrix(shape)
    _, _, indices, values = zip(*vectors, strict=True)
    starts = offsets_of(np.array([len(some) for some in indices]))
    matrix = sparse.csr_matrix(
        (np.concatenate(values), np.concatenate(indices) - first, starts), shape
    )
    matrix.eliminate_zeros()
    return matrix


def _parse(lines: _Lines, n_features: int | None, zero_based: bool | str) -> tuple[str, Parts]:
    header = _Header(lines)
    svm_type, kernel = header.choice("svm_type", SVM_TYPES), _kernel(header)
    n_classes, total = (
        header.integers("nr_class", least=2).item(),
        header.integers("total_sv").item(),
    )
    labels, counts, sigmoid = None, np.array([total]), np.empty((2, 0))
    if svm_type.endswith("svc"):
        labels, counts, sigmoid = _classes(header, n_classes, total)
    elif n_classes != 2:
        raise header.error("nr_class", f"must be 2 for {svm_type}")
    elif "label" in header:
        raise header.error("label", f"belongs to a classifier, but svm_type is {svm_type}")
    intercept = -header.reals("rho", math.comb(n_classes, 2))
    vectors = _vectors(lines, total, n_classes - 1)
    first = _first_index(vectors, zero_based) if kernel.is_builtin else 1
    if kernel.is_builtin:
        support, features = np.arange(total), _features(vectors, n_features, first)
        shape = features.shape
    else:
        support, features = np.array([_training_row(v) for v in vectors], int), np.empty((0, 0))
        shape = (_width(vectors, (support + 1).tolist(), n_features),) * 2
    coefficients = np.reshape([v.coefficients for v in vectors], (total, n_classes - 1)).T.copy()
    return svm_type, Parts(
        kernel, labels, counts, support, features, coefficients, intercept, sigmoid, shape, first
    )


def read_libsvm_model(
    path: str | os.PathLike[str], *, n_features: int | None = None, zero_based: bool | str = "auto"
) -> Any:
    """Read a model that LIBSVM saved, as a fitted estimator for dense or sparse input.

    The file does not hold `C`, `nu` or `epsilon`, so they keep their defaults. `classes_` is
    sorted; tied votes go by the file's order of labels, as in svm-predict.

    Parameters
    ----------
    path : str or path-like
    n_features : int, default=None
        The number of columns of X; for a precomputed kernel, of training rows. By default the
        largest index in the file, which is too few if no support vector has the last feature.
    zero_based : bool or "auto", default="auto"
        Whether the first feature has the index 0. "auto" takes 1, unless the file holds a 0.

    Returns
    -------
    SVC, NuSVC, SVR, NuSVR or OneClassSVM

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent or no LIBSVM model. The message names the line.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from svmcore import SVC, read_libsvm_model, write_libsvm_model
    >>> with TemporaryDirectory() as folder:
    ...     write_libsvm_model(SVC(gamma=0.5).fit([[0], [1]], [3, 7]), f"{folder}/svc.model")
    ...     model = read_libsvm_model(f"{folder}/svc.model")
    >>> model, model.predict([[0.9]]).tolist()
    (SVC(gamma=0.5), [7])
    """
    if n_features is not None:
        n_features = int(check_scalar(n_features, "n_features", Integral, min_val=1))
    if zero_based not in (True, False, "auto"):
        raise ValueError(f'zero_based must be True, False or "auto", got {zero_based!r}.')
    with open(os.fspath(path), encoding="utf-8-sig", errors="replace") as file:
        try:
            svm_type, parts = _parse(_Lines(file), n_features, zero_based)
        except _LineError as error:
            line, problem = error.args
            raise ValueError(f"{os.fspath(path)}, line {line}: {problem}.") from None
    used = KERNEL_PARAMETERS.get(str(parts.kernel.name), ())
    settings = {name: getattr(parts.kernel, name) for name in used}
    model = SVM_TYPES[svm_type]().set_params(kernel=parts.kernel.name, **settings)
    assemble(model, parts)
    return model
