/* The micro-kernels of the neighbour methods; see tile.h for tiles. */
#ifndef SVM_EXTREMES_H
#define SVM_EXTREMES_H

#include "simd/tile.h"

enum { SVM_LEAF_POINTS = 32, SVM_MOST_RANKED = 80 };

typedef struct {
    /* line = the largest of the tile's `count` lines, lane by lane. */
    void (*largest)(const void *tile, int32_t count, int32_t lanes, void *line);
    /* out = exp(rate (tile - line)), where no value of the tile is above the line. */
    void (*shifted_exp)(const void *tile, int32_t count, int32_t lanes, const void *line,
                        double rate, void *out);
    /* out = the squared distances from z to a leaf's points, which have a line for each feature.
     * Returns the least. */
    double (*leaf_distances)(const void *lines, const void *z, int32_t n_features, void *out);
    /* ranks[i] = how many values are less than values[i], or equal to it and later. Both arrays
     * hold SVM_MOST_RANKED initialised entries. */
    void (*rank)(const void *values, int32_t count, void *ranks);
} svm_extreme_kernels;

SVM_DECLARE_BUILDS(const svm_extreme_kernels, svm_extremes);

#endif
