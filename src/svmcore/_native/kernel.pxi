# The kernel operator: points, packed columns, block and apply.

cdef extern from "svmcore.h" nogil:
    ctypedef enum svm_metric:
        SVM_DISTANCE, SVM_PRODUCT, SVM_CENTRED_PRODUCT, SVM_CITY_BLOCK, SVM_CHI_SQUARED

    ctypedef enum svm_transform:
        SVM_LINEAR, SVM_POLYNOMIAL, SVM_RBF, SVM_SIGMOID

    enum: SVM_FAR, SVM_MOST_BINARY_FEATURES, SVM_MOST_ONES

    ctypedef struct svm_table:
        svm_precision precision
        const void *values
        int64_t row_stride, column_stride

    ctypedef struct svm_function:
        bool (*evaluate)(void *, const int32_t *, int32_t, const int32_t *, int32_t,
                         double *) noexcept
        void *context

    ctypedef struct svm_points
    ctypedef struct svm_pack

    ctypedef struct svm_kernel:
        svm_transform transform
        double gamma, coef0
        int32_t degree

    ctypedef struct svm_piece:
        svm_kernel kernel
        const svm_points *points
        const int32_t *rows
        int32_t n_rows
        const svm_pack *columns

    ctypedef struct svm_weights:
        int32_t n_outputs
        const double *values
        const int32_t *outputs
        const int64_t *row_start

    svm_status svm_points_from_matrix(const svm_matrix *, const double *, svm_metric, bool,
                                      const svm_monitor *, svm_points **)
    svm_status svm_points_from_table(const svm_table *, int32_t, const double *, svm_points **)
    svm_status svm_points_from_function(const svm_function *, int32_t, const double *,
                                        svm_points **)
    svm_status svm_points_find_bytes(svm_points *, double, svm_precision, const svm_monitor *)
    bool svm_points_use_bytes(const svm_points *, svm_precision)
    void svm_points_free(svm_points *)
    double svm_points_largest_norm(const svm_points *)
    svm_status svm_pack_columns(const svm_points *, const int32_t *, int32_t, svm_precision,
                                const svm_monitor *, svm_pack **)
    void svm_pack_free(svm_pack *)
    svm_status svm_block(const svm_piece *, bool, const svm_monitor *, void *)
    svm_status svm_apply(const svm_piece *, const svm_weights *, const svm_monitor *, double *)
    svm_status svm_apply_symmetric(const svm_piece *, const svm_weights *, const svm_monitor *,
                                   double *)

FAR, MOST_BINARY_FEATURES, MOST_ONES = SVM_FAR, SVM_MOST_BINARY_FEATURES, SVM_MOST_ONES

cdef dict METRICS = {
    "distance": SVM_DISTANCE, "product": SVM_PRODUCT, "centred product": SVM_CENTRED_PRODUCT,
    "city block": SVM_CITY_BLOCK, "chi squared": SVM_CHI_SQUARED,
}
cdef dict TRANSFORMS = {
    "linear": SVM_LINEAR, "poly": SVM_POLYNOMIAL, "rbf": SVM_RBF, "sigmoid": SVM_SIGMOID
}


cdef svm_kernel as_kernel(tuple transform) except *:
    name, gamma, degree, coef0 = transform
    require(0 <= degree <= LARGEST_COUNT, f"degree must lie between 0 and {LARGEST_COUNT}.")
    return svm_kernel(TRANSFORMS[name], gamma, coef0, degree)


cdef class Points:
    """The rows of a data set as kernels see them. Made by the functions below."""

    cdef svm_points *c
    cdef readonly int32_t count
    cdef readonly int byte_precision  # Kernels of up to this many bits come from bytes.
    cdef tuple space  # Rows and columns of one piece must agree in this.
    cdef int64_t n_columns  # Of a table.
    cdef bint solvable  # Whether the solver can take these as both rows and columns.
    cdef const double[::1] diagonal
    cdef object borrowed, function, error

    def __dealloc__(self):
        svm_points_free(self.c)

    @property
    def largest_norm(self):
        return svm_points_largest_norm(self.c)

    cdef const double *keep_diagonal(self, diagonal) except? NULL:
        if diagonal is None:
            return NULL
        self.diagonal = diagonal
        require(self.diagonal.shape[0] == self.count, "The diagonal has the wrong length.")
        self.solvable = self.space != ("table",) or self.n_columns == self.count
        return &self.diagonal[0]

    cdef int check(self, Monitor monitor, svm_status status) except -1:
        """Raise for a failed call, which an exception in the kernel function may have ended."""
        if monitor.error is None:
            monitor.error, self.error = self.error, None
        return monitor.check(status)


def points_from_matrix(X, const double[::1] centre, str metric, bint compress):
    cdef Matrix matrix = Matrix(X)
    cdef Points points = Points()
    cdef Monitor monitor = Monitor()
    cdef svm_metric c_metric = METRICS[metric]
    cdef svm_status status
    require(centre.shape[0] == matrix.c.n_features, "The centre has the wrong length.")
    compress = compress or matrix.c.row_start != NULL
    require(not compress or c_metric < SVM_CITY_BLOCK, "This metric needs dense points.")
    points.count, points.space = matrix.c.n_rows, (matrix.c.n_features, metric, compress)
    points.borrowed, points.solvable = (centre, None if compress else matrix), True
    with nogil:
        status = svm_points_from_matrix(
            &matrix.c, &centre[0], c_metric, compress, &monitor.c, &points.c
        )
    monitor.check(status)
    return points


def points_from_bytes(X, centre, str metric, bint compress, double step, int precision):
    """Return points that use bytes for kernels of up to `precision` bits, if they can."""
    cdef Points points = points_from_matrix(X, centre, metric, compress)
    cdef Monitor monitor = Monitor()
    cdef svm_precision highest = SVM_FLOAT64 if precision == 64 else SVM_FLOAT32
    cdef svm_status status
    with nogil:
        status = svm_points_find_bytes(points.c, step, highest, &monitor.c)
    monitor.check(status)
    if svm_points_use_bytes(points.c, SVM_FLOAT32):
        points.byte_precision = 64 if svm_points_use_bytes(points.c, SVM_FLOAT64) else 32
        points.space += (step, points.byte_precision)
    return points


def points_from_table(K, diagonal=None):
    cdef Points points = Points()
    cdef svm_table table
    require_count(max(K.shape))
    if not K.flags.aligned:
        K = K.copy()
    points.count, points.n_columns = K.shape
    points.space, points.borrowed = ("table",), K
    table.precision, table.values = precision_of(K.dtype), address_of(K)
    table.row_stride, table.column_stride = [stride // K.itemsize for stride in K.strides]
    Monitor().check(
        svm_points_from_table(&table, points.count, points.keep_diagonal(diagonal), &points.c)
    )
    return points


def points_from_function(function, count, diagonal=None):
    cdef Points points = Points()
    cdef svm_function callback = svm_function(evaluate_function, <void *>points)
    require_count(count)
    points.count, points.space, points.function = count, ("function",), function
    Monitor().check(
        svm_points_from_function(&callback, count, points.keep_diagonal(diagonal), &points.c)
    )
    return points


cdef bool evaluate_function(void *context, const int32_t *rows, int32_t n_rows,
                            const int32_t *columns, int32_t n_columns,
                            double *out) noexcept with gil:
    cdef Points points = <Points>context
    try:
        values = points.function(
            np.array(<int32_t[:n_rows]><int32_t *>rows),
            np.array(<int32_t[:n_columns]><int32_t *>columns),
        )
        np.asarray(<double[:n_columns, :n_rows]>out).T[...] = values
    except BaseException as error:
        points.error = error
        return False
    return True


cdef class Columns:
    """Chosen points, packed in one precision to serve as the columns of K."""

    cdef svm_pack *c
    cdef Points points
    cdef readonly int32_t count
    cdef readonly object dtype

    def __cinit__(self, Points points not None, const int32_t[::1] index, dtype):
        cdef Monitor monitor = Monitor()
        cdef svm_precision precision = precision_of(dtype)
        cdef svm_status status
        require_count(index.shape[0])
        require_indices(index, points.count)
        self.points, self.count, self.dtype = points, index.shape[0], dtype
        with nogil:
            status = svm_pack_columns(
                points.c, &index[0], self.count, precision, &monitor.c, &self.c
            )
        monitor.check(status)

    def __dealloc__(self):
        svm_pack_free(self.c)


cdef class Weights:
    """A dense array or CSR matrix V with a row for each column of K."""

    cdef svm_weights c
    cdef Matrix matrix
    cdef int32_t count

    def __cinit__(self, V):
        self.count, self.c.n_outputs = V.shape
        self.matrix = Matrix(V.T if isinstance(V, np.ndarray) else V)
        require(self.matrix.c.precision == SVM_FLOAT64, "Weights must be float64.")
        self.c.values = <const double *>self.matrix.c.values
        self.c.outputs, self.c.row_start = self.matrix.c.features, self.matrix.c.row_start


cdef svm_piece as_piece(tuple transform, Points points, const int32_t[::1] rows,
                        Columns columns, bint symmetric=False) except *:
    require(not symmetric or (rows.shape[0] == columns.count and points.space != ("function",)),
            "A symmetric piece is square, and not a function's.")
    require(points.space == columns.points.space, "Rows and columns are points of different kinds.")
    require(points.space != ("table",) or columns.points.count <= points.n_columns,
            "The kernel matrix has too few columns.")
    require_count(rows.shape[0])
    require_indices(rows, points.count)
    return svm_piece(as_kernel(transform), points.c, &rows[0], rows.shape[0], columns.c)


def block(tuple transform, Points points not None, const int32_t[::1] rows,
          Columns columns not None, bint symmetric=False):
    cdef svm_piece piece = as_piece(transform, points, rows, columns, symmetric)
    cdef Monitor monitor = Monitor()
    cdef svm_status status
    result = np.empty((piece.n_rows, columns.count), dtype=columns.dtype, order="F")
    cdef void *out = address_of(result)
    with nogil:
        status = svm_block(&piece, symmetric, &monitor.c, out)
    points.check(monitor, status)
    return result


def apply(tuple transform, Points points not None, const int32_t[::1] rows,
          Columns columns not None, Weights weights not None, bint symmetric=False):
    cdef svm_piece piece = as_piece(transform, points, rows, columns, symmetric)
    cdef Monitor monitor = Monitor()
    cdef svm_status status
    require(weights.count == columns.count, "V needs one row for each column of K.")
    require(not symmetric or weights.c.outputs == NULL, "A symmetric product takes a dense V.")
    result = np.empty((piece.n_rows, weights.c.n_outputs))
    cdef double[:, ::1] out = result
    with nogil:
        if symmetric:
            status = svm_apply_symmetric(&piece, &weights.c, &monitor.c, &out[0, 0])
        else:
            status = svm_apply(&piece, &weights.c, &monitor.c, &out[0, 0])
    points.check(monitor, status)
    return result
