# The design matrix of the linear solvers; linear.pxi has the declarations.


def checked_matrix(X):
    """Return X as C sees it, for any number of designs to share."""
    return Matrix(X)


cdef narrowed(offsets):
    """SciPy would widen a matrix's indices to the type of its offsets."""
    return offsets if offsets[len(offsets) - 1] > LARGEST_COUNT else offsets.astype(np.int32)


cdef class DesignRows:
    """Chosen rows of a matrix, followed by offset columns: svm_design."""

    cdef svm_design c
    cdef Matrix matrix
    cdef const int32_t[::1] index
    cdef readonly int32_t size, width

    def __cinit__(self, Matrix matrix not None, const int32_t[::1] index, int n_offsets,
                  double offset_scale, int64_t split):
        self.matrix, self.index = matrix, index
        self.size, self.width = matrix.c.n_rows, matrix.c.n_features + n_offsets
        require(0 <= n_offsets <= 2, "A design has at most two offsets.")
        if index is not None:
            require_count(index.shape[0])
            require_indices(index, matrix.c.n_rows)
            self.size, self.c.index = index.shape[0], &index[0]
        require(0 <= split <= self.size, "The split lies outside the rows.")
        self.c.matrix, self.c.size = matrix.c, self.size
        self.c.n_offsets, self.c.offset_scale = n_offsets, offset_scale
        self.c.split = split if n_offsets == 2 else self.size

    def product(self, w):
        """Return Z w, or each row's squared norm if w is None."""
        cdef const double *coef = NULL
        if w is not None:
            coef = vector_of(w, self.width)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        result = np.empty(self.size)
        cdef double *out = output_of(result, self.size)
        with nogil:
            status = svm_design_product(&self.c, coef, &monitor.c, out)
        monitor.check(status)
        return result

    cdef sum(self, svm_summand summand, factor, const double *w, int64_t length,
             bint precise=False):
        cdef const double *factors = vector_of(factor, self.size)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        result = np.empty(length)
        cdef double *out = output_of(result, length)
        with nogil:
            if precise:
                status = svm_design_precise_sum(&self.c, factors, &monitor.c, out)
            else:
                status = svm_design_sum(&self.c, summand, factors, w, &monitor.c, out)
        monitor.check(status)
        return result

    def sum_rows(self, factor, bint precise=False):
        return self.sum(SVM_SUM_ROWS, factor, NULL, self.width, precise)

    def sum_squares(self, factor):
        return self.sum(SVM_SUM_SQUARES, factor, NULL, self.width)

    def sum_normal(self, factor, w):
        return self.sum(SVM_SUM_NORMAL, factor, vector_of(w, self.width), self.width)

    def sum_outer(self, factor):
        """Return the upper triangle of the sum of factor z zᵀ."""
        flat = self.sum(SVM_SUM_OUTER, factor, NULL, <int64_t>self.width * self.width)
        cdef double *entries = output_of(flat, len(flat))
        cdef int64_t i, j
        for i in range(self.width):
            for j in range(i):
                entries[i * self.width + j] = 0
        return flat.reshape(self.width, self.width)

    def add_gram(self, factor, double sign, int32_t begin, int32_t end, int32_t step,
                 double[::1, :] gram not None):
        """Add factor z zᵀ for the rows of a range whose factor has this sign, `step` at a time."""
        cdef const double *factors = vector_of(factor, self.size)
        cdef int64_t order = self.width, count, j
        cdef int32_t i = begin
        cdef double one = 1
        require(0 <= begin <= end <= self.size, "The range lies outside the rows.")
        require(gram.shape[0] == gram.shape[1] == order > 0 and step > 0,
                "A matrix has the wrong shape.")
        step = min(step, self.size)
        cdef double *block = <double *>PyMem_Malloc(step * (order + 2) * sizeof(double))
        if block == NULL:
            raise MemoryError
        cdef double *scales = block + step * order
        cdef int32_t *rows = <int32_t *>(scales + step)
        try:
            while i < end:
                with nogil:
                    count = 0
                    while i < end and count < step:
                        rows[count], scales[count] = i, sign * factors[i]
                        count += scales[count] > 0
                        i += 1
                    for j in range(count):
                        scales[j] = sqrt(scales[j])
                    svm_design_take(&self.c, rows, scales, count, block)
                    dsyrk(b"L", b"N", &order, &count, &sign, block, &order, &one, &gram[0, 0], &order)
                PyErr_CheckSignals()
        finally:
            PyMem_Free(block)

    def take(self, const int32_t[::1] rows not None, scale):
        require_count(rows.shape[0])
        require_indices(rows, self.size)
        cdef const double *scales = vector_of(scale, rows.shape[0])
        result = np.empty((rows.shape[0], self.width))
        cdef double[:, ::1] out = result
        with nogil:
            svm_design_take(&self.c, &rows[0], scales, rows.shape[0], &out[0, 0])
        return result

    def take_columns(self, const int32_t[::1] rows not None, scale,
                     const int32_t[::1] features not None):
        require(self.c.matrix.features == NULL, "Sparse columns come from the transpose.")
        require_count(max(rows.shape[0], features.shape[0]))
        require_indices(rows, self.size)
        require_indices(features, self.width)
        cdef const double *scales = vector_of(scale, rows.shape[0])
        result = np.empty((features.shape[0], rows.shape[0]))
        cdef double[:, ::1] out = result
        with nogil:
            svm_design_take_columns(&self.c, &rows[0], scales, rows.shape[0], &features[0],
                                    features.shape[0], &out[0, 0])
        return result

    def transposed(self):
        """Return the CSR arrays of Zᵀ, for a sparse matrix, by a counting sort."""
        cdef svm_matrix X = self.c.matrix
        require(X.features != NULL, "The design must be sparse.")
        cdef int64_t i, row, e, at, offset
        offsets = np.zeros(self.width + 2, np.int64)
        cdef int64_t[::1] ends = offsets  # Shifted by one place while they serve as cursors.
        with nogil:
            for i in range(self.size):
                row = self.c.index[i] if self.c.index else i
                for e in range(X.row_start[row], X.row_start[row + 1]):
                    ends[X.features[e] + 2] += 1
                if self.c.n_offsets:
                    ends[X.n_features + (i >= self.c.split) + 2] += 1
        count = np.cumsum(offsets, out=offsets)[self.width + 1]
        parts = np.empty(count), np.empty(count, np.int32)
        cdef double[::1] values = parts[0]
        cdef int32_t[::1] places = parts[1]
        with nogil:
            for i in range(self.size):
                row = self.c.index[i] if self.c.index else i
                for e in range(X.row_start[row], X.row_start[row + 1]):
                    at = ends[X.features[e] + 1]
                    ends[X.features[e] + 1], places[at] = at + 1, i
                    values[at] = ((<const float *>X.values)[e] if X.precision == SVM_FLOAT32
                                  else (<const double *>X.values)[e])
                if self.c.n_offsets:
                    offset = X.n_features + (i >= self.c.split) + 1
                    places[ends[offset]], values[ends[offset]] = i, self.c.offset_scale
                    ends[offset] += 1
        return parts[0], parts[1], narrowed(offsets[: self.width + 1])

    def take_sparse(self, const int32_t[::1] rows not None, const int32_t[::1] features not None,
                    scale):
        """Return the CSR arrays of Z[rows][:, features] diag(scale), for rising `features`."""
        cdef svm_matrix Z = self.c.matrix
        require(Z.features != NULL and Z.precision == SVM_FLOAT64 and self.index is None
                and not self.c.n_offsets, "The design must be a whole float64 CSR matrix.")
        require_indices(rows, self.size)
        require_indices(features, self.width)
        cdef const double *scales = vector_of(scale, features.shape[0])
        cdef const double *stored = <const double *>Z.values
        cdef int64_t k, e, count = 0
        for k in range(rows.shape[0]):
            count += Z.row_start[rows[k] + 1] - Z.row_start[rows[k]]
        parts = np.empty(count), np.empty(count, np.int32), np.zeros(len(rows) + 1, np.int64)
        cdef double[::1] values = parts[0], factor = np.zeros(self.width)
        cdef int32_t[::1] places = parts[1], place = np.zeros(self.width, np.int32)
        cdef int64_t[::1] ends = parts[2]
        with nogil:
            for k in range(features.shape[0]):
                factor[features[k]], place[features[k]] = scales[k], k
            count = 0
            for k in range(rows.shape[0]):
                for e in range(Z.row_start[rows[k]], Z.row_start[rows[k] + 1]):
                    values[count] = stored[e] * factor[Z.features[e]]
                    places[count] = place[Z.features[e]]
                    count += values[count] != 0
                ends[k + 1] = count
        return parts[0][:count], parts[1][:count], narrowed(parts[2])
