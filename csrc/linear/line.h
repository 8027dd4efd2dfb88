/* A line search on a convex, piecewise quadratic sum over rows. */
#ifndef SVM_LINE_H
#define SVM_LINE_H

#include "linear/linear.h"
#include "runtime/pool.h"

/* The first and second derivative along a line. */
typedef struct {
    double first, second;
} svm_derivatives;

/* `derivatives` covers the rows begin <= i < end, and its first is less its value at step 0. */
typedef struct {
    svm_derivatives (*derivatives)(const void *context, svm_run *run, double step, int32_t begin,
                                   int32_t end);
    const void *context;
    int32_t size;
    double cycles_per_row;
} svm_line;

/* As svm_loss_search. */
svm_status svm_line_search(const svm_line *line, double descent, double bend,
                           const svm_monitor *monitor, double *step);

/* Work that is done row by row comes in chunks of some microseconds, up to this many. */
enum { SVM_MOST_ROW_CHUNKS = 64, SVM_ROW_CHUNK_CYCLES = 12000 };

static inline int64_t svm_row_chunks(double cycles)
{
    return svm_min(1 + (int64_t)(cycles / SVM_ROW_CHUNK_CYCLES), SVM_MOST_ROW_CHUNKS);
}

static inline int32_t svm_chunk_start(int32_t size, int64_t chunk, int64_t n_chunks)
{
    return (int32_t)(size * chunk / n_chunks);
}

#endif
