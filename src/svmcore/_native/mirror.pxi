# Bindings to csrc/kernel/mirror.h.

cdef extern from "kernel/mirror.h" nogil:
    svm_status svm_apply_mirrored(const svm_piece *, const svm_weights *, const double *,
                                  const svm_monitor *, double *, double *)


def apply_mirrored(tuple transform, Points points not None, const int32_t[::1] rows,
                   Columns columns not None, Weights V not None, Weights U not None):
    cdef svm_piece piece = as_piece(transform, points, rows, columns)
    cdef Monitor monitor = Monitor()
    cdef svm_status status
    require(V.count == columns.count > 0 and U.count == piece.n_rows > 0,
            "V needs one row for each column of K, and U one for each row.")
    require(U.c.outputs == NULL and U.c.n_outputs == V.c.n_outputs,
            "U must be dense and as wide as V.")
    result = np.empty((U.count, V.c.n_outputs)), np.empty((V.count, V.c.n_outputs))
    cdef double[:, ::1] out = result[0], mirrored = result[1]
    with nogil:
        status = svm_apply_mirrored(
            &piece, &V.c, U.c.values, &monitor.c, &out[0, 0], &mirrored[0, 0]
        )
    points.check(monitor, status)
    return result
