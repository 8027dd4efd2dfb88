# A narrow RBF kernel's matrix as a sparse one.

cdef extern from "kernel/graph.h" nogil:
    ctypedef struct svm_graph:
        int64_t *start
        int32_t *neighbours
        double *values
        double floor

    ctypedef struct svm_graph_request:
        const svm_points *points
        const int32_t *index
        int32_t count
        double gamma, floor, most_bytes

    svm_status svm_graph_of(const svm_graph_request *, const svm_monitor *, svm_graph *)
    void svm_graph_free(svm_graph *)


def near_pairs(Points points not None, const int32_t[::1] rows, double gamma, double floor,
               double most_bytes):
    """Return the CSR arrays of the values from `floor` up, or None if they are too many."""
    require("distance" in points.space, "A graph needs points with the distance metric.")
    require(0 < floor < 1, "The floor must lie between 0 and 1.")
    require_count(rows.shape[0])
    require_indices(rows, points.count)
    cdef int32_t count = rows.shape[0]
    cdef svm_graph_request request = svm_graph_request(
        points.c, &rows[0], count, gamma, floor, most_bytes
    )
    cdef svm_graph graph = svm_graph(NULL, NULL, NULL, 0)
    cdef Monitor monitor = Monitor()
    cdef svm_status status
    with nogil:
        status = svm_graph_of(&request, &monitor.c, &graph)
    try:
        monitor.check(status)
        if graph.values == NULL:
            return None
        return (
            np.array(<double[:graph.start[count]]>graph.values),
            np.array(<int32_t[:graph.start[count]]>graph.neighbours),
            np.array(<int64_t[:count + 1]>graph.start),
        )
    finally:
        svm_graph_free(&graph)
