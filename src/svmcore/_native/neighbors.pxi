# Bindings to csrc/neighbors.

cdef extern from "neighbors/neighbors.h" nogil:
    svm_status svm_nearest(const svm_piece *, int32_t, const svm_monitor *, double *, int32_t *)
    svm_status svm_chosen_distances(const svm_matrix *, const svm_matrix *, const int32_t *,
                                    int32_t, const svm_monitor *, double *)
    svm_status svm_shifted_sums(const svm_piece *, double, const svm_weights *,
                                const svm_monitor *, double *)

cdef extern from "neighbors/tree.h" nogil:
    ctypedef struct svm_tree:
        pass

    svm_status svm_tree_build(const svm_matrix *, const svm_monitor *, svm_tree **)
    void svm_tree_free(svm_tree *)
    svm_status svm_tree_search(const svm_tree *, const svm_matrix *, int32_t, const svm_monitor *,
                               double *, int32_t *)


cdef svm_piece distance_piece(Points points, const int32_t[::1] rows, Columns columns) except *:
    require("distance" in points.space, "Neighbours need points with the distance metric.")
    require(columns.count > 0, "Neighbours need columns.")
    return as_piece(("linear", 1, 1, 0), points, rows, columns)


cdef tuple room_for_nearest(int32_t n_queries, int32_t k, int32_t n_rows):
    """Return arrays for the squared distances and the row numbers."""
    require(1 <= k <= n_rows, "k must lie between 1 and the number of rows searched.")
    return np.empty((n_queries, k)), np.empty((n_queries, k), dtype=np.int32)


def nearest(Points points not None, const int32_t[::1] rows, Columns columns not None, int32_t k):
    cdef svm_piece piece = distance_piece(points, rows, columns)
    cdef Monitor monitor = Monitor()
    cdef svm_status status
    result = room_for_nearest(piece.n_rows, k, columns.count)
    cdef double[:, ::1] squared = result[0]
    cdef int32_t[:, ::1] chosen = result[1]
    with nogil:
        status = svm_nearest(&piece, k, &monitor.c, &squared[0, 0], &chosen[0, 0])
    monitor.check(status)
    return result


def chosen_distances(X, Z, const int32_t[:, ::1] chosen not None):
    cdef Matrix rows = Matrix(X), queries = Matrix(Z)
    cdef Monitor monitor = Monitor()
    cdef svm_status status
    require(rows.c.row_start == queries.c.row_start == NULL and X.shape[1] == Z.shape[1]
            and chosen.shape[0] == len(Z), "Queries must be dense, with the rows' features.")
    require(np.max(chosen) < len(X), "An index points outside its array.")
    result = np.empty((chosen.shape[0], chosen.shape[1]))
    cdef double[:, ::1] squared = result
    with nogil:
        status = svm_chosen_distances(
            &rows.c, &queries.c, &chosen[0, 0], chosen.shape[1], &monitor.c, &squared[0, 0]
        )
    monitor.check(status)
    return result


def shifted_sums(Points points not None, const int32_t[::1] rows, Columns columns not None,
                 double gamma, Weights weights not None):
    cdef svm_piece piece = distance_piece(points, rows, columns)
    cdef Monitor monitor = Monitor()
    cdef svm_status status
    require(columns.dtype == np.float64, "Shifted sums need float64 columns.")
    require(weights.count == columns.count, "V needs one row for each column of K.")
    result = np.empty((piece.n_rows, weights.c.n_outputs))
    cdef double[:, ::1] out = result
    with nogil:
        status = svm_shifted_sums(&piece, gamma, &weights.c, &monitor.c, &out[0, 0])
    monitor.check(status)
    return result


cdef class Tree:
    """A k-d tree over the rows of an array."""

    cdef svm_tree *c
    cdef int32_t n_rows, n_features

    def __cinit__(self, X):
        cdef Matrix matrix = Matrix(X)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        require(isinstance(X, np.ndarray) and X.size > 0, "A tree needs a dense, non-empty array.")
        self.n_rows, self.n_features = X.shape
        with nogil:
            status = svm_tree_build(&matrix.c, &monitor.c, &self.c)
        monitor.check(status)

    def __dealloc__(self):
        svm_tree_free(self.c)

    def nearest(self, Z, int32_t k):
        cdef Matrix queries = Matrix(Z)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        require(isinstance(Z, np.ndarray) and queries.c.n_features == self.n_features,
                "Queries must be dense, with the tree's features.")
        result = room_for_nearest(queries.c.n_rows, k, self.n_rows)
        cdef double[:, ::1] squared = result[0]
        cdef int32_t[:, ::1] chosen = result[1]
        with nogil:
            status = svm_tree_search(self.c, &queries.c, k, &monitor.c, &squared[0, 0], &chosen[0, 0])
        monitor.check(status)
        return result
