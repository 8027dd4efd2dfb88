/* The micro-kernel that multiplies with a tile's transpose; see tile.h for tiles. */
#ifndef SVM_SIMD_MIRROR_H
#define SVM_SIMD_MIRROR_H

#include "simd/tile.h"

typedef struct {
    /* out[c] = the sum of tile[c][lane] * weights[lane] over the first `lanes` lanes. */
    void (*column_sums)(const void *tile, int32_t count, int32_t lanes, const double *weights,
                        double *out);
} svm_mirror_kernels;

SVM_DECLARE_BUILDS(const svm_mirror_kernels, svm_mirror);

#endif
