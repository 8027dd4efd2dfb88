/* Micro-kernels that work relative to each row's largest value in a tile; see tile.h for tiles. */
#ifndef SVM_EXTREMES_H
#define SVM_EXTREMES_H

#include "simd/tile.h"

typedef struct {
    /* line = the largest of the tile's `count` lines, lane by lane. */
    void (*largest)(const void *tile, int32_t count, int32_t lanes, void *line);
    /* out = exp(rate (tile - line)), where no value of the tile is above the line. */
    void (*shifted_exp)(const void *tile, int32_t count, int32_t lanes, const void *line,
                        double rate, void *out);
} svm_extreme_kernels;

SVM_DECLARE_BUILDS(const svm_extreme_kernels, svm_extremes);

#endif
