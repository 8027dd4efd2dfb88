/* Packs: chosen points, centred and laid out in one precision for the micro-kernels.
 *
 * Rows lie in panels, except wide sparse ones, which stay CSR. Dense columns are row-major. Sparse
 * columns are CSR, each cut into parts whose features' lines fit in the L1 cache together.
 * Tables and functions need only the index.
 */
#ifndef SVM_PACK_H
#define SVM_PACK_H

#include "kernel/points.h"
#include "simd/binary.h"

typedef enum { SVM_AS_ROWS, SVM_AS_COLUMNS } svm_role;

struct svm_pack {
    const svm_points *points;
    svm_precision precision;
    int32_t count;
    int32_t *index;
    char *values, *terms;
    int32_t *features;
    int64_t *start; /* of each part of each point */
    int32_t n_parts;
    svm_arena arena;
};

/* Fill a zeroed or used pack; release it by freeing its arena. */
bool svm_pack_fill(svm_run *run, svm_pack *pack, const svm_points *points, const int32_t *index,
                   int32_t count, svm_precision precision, svm_role role);

/* What the values of one point take, unless they are packed as CSR. */
static inline size_t svm_dense_bytes(const svm_points *points, svm_precision precision)
{
    if (svm_is_binary(points))
        return (points->matrix.n_features + 2) * SVM_BINARY_LINE_BYTES * svm_size_of(precision) /
               SVM_PANEL_BYTES;
    return points->bytes.serve[precision] ? points->bytes.depth * sizeof(uint32_t)
                                          : points->matrix.n_features * svm_size_of(precision);
}

/* The cost of packing one point. */
double svm_packing_cycles(const svm_points *points);

/* All that one point takes in a pack of rows. */
double svm_row_bytes(const svm_points *points, svm_precision precision);

static inline int32_t svm_panel_lanes(svm_precision precision)
{
    return (int32_t)(SVM_PANEL_BYTES / svm_size_of(precision));
}

/* `count` rounded up to whole panels of either precision. */
static inline int64_t svm_padded(int64_t count)
{
    int64_t lanes = svm_panel_lanes(SVM_FLOAT32);
    return (count + lanes - 1) / lanes * lanes;
}

#endif
