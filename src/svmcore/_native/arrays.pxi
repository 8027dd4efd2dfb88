# Checked views of NumPy and SciPy data.

cdef extern from "svmcore.h" nogil:
    ctypedef struct svm_matrix:
        int32_t n_rows, n_features
        svm_precision precision
        const void *values
        const int32_t *features
        const int64_t *row_start

cdef int64_t LARGEST_COUNT = 2**31 - 1024  # Counts are int32, with room for padding.


cdef int require(bint condition, str problem) except -1:
    if not condition:
        raise ValueError(problem)
    return 0


cdef int require_count(int64_t count) except -1:
    if count > LARGEST_COUNT:
        raise ValueError(f"svmcore takes at most {LARGEST_COUNT} rows or features, got {count}.")
    return 0


cdef int require_indices(const int32_t[::1] index, int64_t count) except -1:
    cdef Py_ssize_t i
    cdef bint outside = False
    for i in range(index.shape[0]):
        outside |= (index[i] < 0) | (index[i] >= count)
    return require(not outside, "An index points outside its array.")


cdef int require_offsets(const int64_t[::1] start, int64_t count, int64_t total) except -1:
    cdef Py_ssize_t i
    cdef bint valid = start.shape[0] == count + 1 and start[0] == 0 and start[count] <= total
    for i in range(start.shape[0] - 1):
        valid &= start[i] <= start[i + 1]
    return require(valid, "The row offsets of a sparse matrix are inconsistent.")


cdef svm_precision precision_of(dtype) except *:
    if dtype == np.float64:
        return SVM_FLOAT64
    require(dtype == np.float32, "Values must be float32 or float64.")
    return SVM_FLOAT32


cdef void *address_of(array) except? NULL:
    return <void *><uintptr_t>array.__array_interface__["data"][0]


cdef class Matrix:
    """A dense array or a CSR matrix as C sees it. Copies only what has another layout."""

    cdef svm_matrix c
    cdef object values
    cdef const int32_t[::1] features
    cdef const int64_t[::1] row_start

    def __cinit__(self, X):
        n_rows, n_features = X.shape
        require_count(max(n_rows, n_features))
        self.c.n_rows, self.c.n_features = n_rows, n_features
        self.c.precision = precision_of(X.dtype)
        dense = isinstance(X, np.ndarray)
        self.values = np.ascontiguousarray(X if dense else X.data)
        if not self.values.flags.aligned:
            self.values = self.values.copy()
        self.c.values = address_of(self.values)
        if dense:
            return
        require(X.format == "csr", "A sparse matrix must be in CSR format.")
        self.features = np.ascontiguousarray(X.indices, dtype=np.int32)
        self.row_start = np.ascontiguousarray(X.indptr, dtype=np.int64)
        require_offsets(self.row_start, n_rows, min(self.features.shape[0], len(self.values)))
        require_indices(self.features[: self.row_start[self.c.n_rows]], n_features)
        self.c.features, self.c.row_start = &self.features[0], &self.row_start[0]
