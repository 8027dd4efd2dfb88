/* The micro-kernel that multiplies with a tile's transpose; see tile.h for tiles. */
#ifndef SVM_SIMD_MIRROR_H
#define SVM_SIMD_MIRROR_H

#include "simd/tile.h"

/* sums[k][c] += the sum of tile[c][lane] * weights[k][lane] over the first `lanes` lanes, for each
 * output k. It may leave anything in the sums from `count` up to a whole tile's columns. */
typedef void svm_mirror_kernel(const void *tile, int32_t count, int32_t lanes, int32_t n_outputs,
                               const double *weights, int64_t weights_stride, double *sums,
                               int64_t sums_stride);

SVM_DECLARE_BUILDS(svm_mirror_kernel, svm_mirror);

#endif
