"""Writing model files for LIBSVM's svm-predict, with every digit of each number."""

from __future__ import annotations

import itertools
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from svmcore._typing import Array
from svmcore._validation import canonical
from svmcore.exchange.parts import KERNEL_PARAMETERS, KERNEL_TYPES, SVM_TYPES, Parts, parts_of


def _joined(numbers: Array) -> str:
    return " ".join(map(repr, numbers.tolist()))


def _labels(classes: Array) -> Array:
    labels = np.array(classes.tolist())
    if labels.dtype.kind not in "biuf" or (labels % 1).any() or abs(labels + 0.5).max() > 2**31:
        raise ValueError(
            f"LIBSVM's labels are 32-bit integers, and this model's are {classes}. "
            "Encode them with sklearn.preprocessing.LabelEncoder before the fit."
        )
    return labels.astype(np.int64)


def _header(svm_type: str, parts: Parts) -> Iterator[str]:
    kernel_type = next(key for key, name in KERNEL_TYPES.items() if name == parts.kernel.name)
    yield f"svm_type {svm_type}"
    yield f"kernel_type {kernel_type}"
    for name in KERNEL_PARAMETERS.get(KERNEL_TYPES[kernel_type], ()):
        yield f"{name} {getattr(parts.kernel, name)}"
    yield f"nr_class {len(parts.coefficients) + 1}"
    yield f"total_sv {len(parts.support)}"
    yield f"rho {_joined(-parts.intercept)}"
    if parts.classes is not None:
        yield f"label {_joined(_labels(parts.classes))}"
        if parts.sigmoid.size:
            yield f"probA {_joined(parts.sigmoid[0])}"
            yield f"probB {_joined(parts.sigmoid[1])}"
        yield f"nr_sv {_joined(parts.counts)}"
    yield "SV"


def _features(parts: Parts, first_index: int) -> Iterator[str]:
    if not parts.kernel.is_builtin:
        yield from (f"0:{row + 1}" for row in parts.support)
        return
    vectors = canonical(sparse.csr_matrix(parts.vectors))
    last = vectors.shape[1] - 1
    for number, (start, end) in enumerate(itertools.pairwise(vectors.indptr)):
        row = dict(
            zip(vectors.indices[start:end].tolist(), vectors.data[start:end].tolist(), strict=True)
        )
        if number == 0:  # Stated zeros tell a reader where the features begin and end.
            row = {0: 0, **row, last: row.get(last, 0)}
        yield " ".join([f"{index + first_index}:{value!r}" for index, value in row.items()])


def _replace_file(path: Path, lines: Iterable[str]) -> None:
    """Write beside the file and rename, so that it is either the old one or the whole new one."""
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file. Name a file for the model.")
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="ascii", newline="\n") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.writelines(f"{line}\n" for line in lines)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_libsvm_model(
    model: Any, path: str | os.PathLike[str], *, zero_based: bool | None = None
) -> None:
    """Save a kernel SVM for LIBSVM and its ports. A failed write leaves an old file whole.

    Parameters
    ----------
    model : fitted SVC, NuSVC, SVR, NuSVR or OneClassSVM
        With integer labels, and a kernel that is not a function.
    path : str or path-like
    zero_based : bool, default=None
        Give the first feature the index 0, not 1. It must match the data files. By default only
        for a model that was read from such a file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from svmcore import SVC, write_libsvm_model
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "svc.model")
    ...     write_libsvm_model(SVC(kernel="linear").fit([[-1], [1]], [0, 1]), path)
    ...     path.read_text().splitlines()[-3:]
    ['SV', '0.5 1:-1.0 ', '-0.5 1:1.0 ']
    """
    svm_type = next((name for name, cls in SVM_TYPES.items() if isinstance(model, cls)), None)
    if svm_type is None:
        raise TypeError(
            f"A LIBSVM file holds one SVC, NuSVC, SVR, NuSVR or OneClassSVM, not {type(model)}. "
            "Of a pipeline, write the last step and transform the data yourself; pass "
            "scikit-learn's models through from_sklearn."
        )
    check_is_fitted(model)
    parts = parts_of(model, in_vote_order=True)
    if callable(parts.kernel.name):
        raise ValueError('LIBSVM cannot call a kernel function. Fit with kernel="precomputed".')
    first_index = parts.first_index if zero_based is None else int(not zero_based)
    rows = zip(parts.coefficients.T, _features(parts, first_index), strict=True)
    # As in svm-train's files, a final blank shows that the last number is whole.
    vectors = (f"{_joined(coefficients)} {features} " for coefficients, features in rows)
    _replace_file(Path(path), itertools.chain(_header(svm_type, parts), vectors))
