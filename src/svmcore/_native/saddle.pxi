# The inner loop of solvers/l1_saddle.py.

#: Entries of the matrix between two looks for Ctrl-C: some ten milliseconds.
cdef double WATCHED_ENTRIES = 1e7


def seek_saddle(DesignRows columns not None, Loss loss not None, target, coef_steps, beta_steps,
                coef, beta, int64_t count, watch):
    """Move `coef` and `beta` by `count` iterations. `columns` is Zᵀ; `watch()` may raise."""
    cdef int32_t i, n_features = columns.size, n_rows = columns.width
    require(loss.c.size == n_rows, "The loss needs one term for each row.")
    cdef const double *t = vector_of(target, n_rows)
    cdef const double *tau = vector_of(coef_steps, n_features)
    cdef const double *sigma = vector_of(beta_steps, n_rows)
    cdef const double *low = loss.c.low
    cdef const double *high = loss.c.high
    cdef const double *first_w = output_of(coef, n_features)
    cdef const double *first_b = output_of(beta, n_rows)
    cdef double[:, ::1] by_feature = np.array([coef] * 3), by_row = np.array([beta] * 3)
    # A step takes (w, b) to (new_w, new_b), which first hold the products that it needs.
    cdef double *w = &by_feature[0, 0]
    cdef double *new_w = &by_feature[1, 0]
    cdef double *reflected = &by_feature[2, 0]
    cdef double *b = &by_row[0, 0]
    cdef double *new_b = &by_row[1, 0]
    cdef double *shrink = &by_row[2, 0]
    cdef Monitor monitor = Monitor()
    cdef svm_status status = SVM_OK
    cdef double free, anchor
    cdef int64_t k, stride = 1 + <int64_t>(WATCHED_ENTRIES / (1 + svm_design_entries(&columns.c)))
    with nogil:
        for i in range(n_rows):
            shrink[i] = 1 / (1 + sigma[i] * loss.c.softness / loss.c.weight[i])
        for k in range(count):
            anchor = 1.0 / (k + 2)
            svm_design_product(&columns.c, b, NULL, new_w)  # Without a monitor it cannot fail.
            for i in range(n_features):
                free = w[i] + tau[i] * new_w[i]
                new_w[i] = free - min(max(free, -tau[i]), tau[i])
                reflected[i] = 2 * new_w[i] - w[i]
                w[i] = reflected[i] + anchor * (first_w[i] - reflected[i])
            status = svm_design_sum(&columns.c, SVM_SUM_ROWS, reflected, NULL, NULL, new_b)
            if status != SVM_OK:
                break
            for i in range(n_rows):
                free = shrink[i] * (b[i] + sigma[i] * (t[i] - new_b[i]))
                new_b[i] = min(max(free, low[i]), high[i])
                free = 2 * new_b[i] - b[i]
                b[i] = free + anchor * (first_b[i] - free)
            if (k + 1) % stride == 0:
                with gil:
                    PyErr_CheckSignals()
                    watch()
    monitor.check(status)
    coef[:], beta[:] = by_feature[1], by_row[1]
