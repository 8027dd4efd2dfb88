/* A narrow RBF kernel's matrix as a sparse one.
 *
 * Only near pairs have a value above a given floor. One sweep over half of the distances finds
 * them, with a margin for its rounding, and their values come from differences in float64.
 */
#ifndef SVM_GRAPH_H
#define SVM_GRAPH_H

#include "kernel/points.h"

enum { SVM_GRAPH_ENTRY_BYTES = sizeof(int32_t) + sizeof(double) };
/* What a product pays for an entry. */
#define SVM_GRAPH_ENTRY_CYCLES 3.0

/* Row i has the entries from start[i] up to start[i + 1]. All others are below `floor`. */
typedef struct {
    int64_t *start;
    int32_t *neighbours;
    double *values, floor;
} svm_graph;

/* The square piece of K to hold, over points with the distance metric. */
typedef struct {
    const svm_points *points;
    const int32_t *index;
    int32_t count;
    double gamma, floor, most_bytes;
} svm_graph_request;

/* Fill a zeroed graph, unless it would take too much memory or too long to repay. Adds the number
 * of distances computed to `entries`. */
bool svm_graph_build(svm_run *run, const svm_graph_request *request, svm_graph *graph,
                     int64_t *entries);
/* The same as a call of its own. */
svm_status svm_graph_of(const svm_graph_request *request, const svm_monitor *monitor,
                        svm_graph *graph);

/* Leaves it zeroed. */
void svm_graph_free(svm_graph *graph);

#endif
