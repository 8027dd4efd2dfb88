/* A narrow RBF kernel's matrix as a sparse one.
 *
 * Only near pairs have a value above a given floor. One sweep over half of the distances finds
 * them, with a margin for its rounding, and their values come from differences in float64.
 */
#ifndef SVM_GRAPH_H
#define SVM_GRAPH_H

#include "kernel/points.h"

enum { SVM_GRAPH_ENTRY_BYTES = sizeof(int32_t) + sizeof(double) };

/* Row i has the entries from start[i] up to start[i + 1]. All others are below `floor`. */
typedef struct {
    int64_t *start;
    int32_t *neighbours;
    double *values, floor;
} svm_graph;

/* The square piece of K to hold, and the most entries that are worth holding. */
typedef struct {
    const svm_points *points;
    double gamma, floor, most_entries;
    const int32_t *index;
    int32_t count;
    bool fits_float32;
} svm_graph_request;

/* The cost of an entry, besides the sweep. */
double svm_graph_entry_cycles(const svm_points *points);

/* Fill a zeroed graph, unless a sample or the sweep shows too many entries. Adds the distances that
 * it has computed to `entries`. */
bool svm_graph_build(svm_run *run, const svm_graph_request *request, svm_graph *graph,
                     int64_t *entries);

/* Leaves it zeroed. */
void svm_graph_free(svm_graph *graph);

#endif
