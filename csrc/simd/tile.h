/* Tiles of K, with their transforms and reductions.
 *
 * A panel is up to SVM_PANEL_BYTES worth of points side by side: feature k of all of them fills
 * line k. A tile has the same layout, with one line for each of up to SVM_TILE_COLUMNS columns of
 * K. A tile passes through a metric (metric.h), a transform and a reduction without leaving the L1
 * cache.
 *
 * `void *` data is in the precision of the build. A kernel works on the first `lanes` entries of
 * each line and may touch the rest of the line.
 */
#ifndef SVM_TILE_H
#define SVM_TILE_H

#include "runtime/cpu.h"

enum { SVM_PANEL_BYTES = 256, SVM_TILE_COLUMNS = 48 };
/* Dense columns are measured in groups of so many. */
enum { SVM_GROUP_COLUMNS = 6 };

/* What a feature adds to a metric: x z, (x - z)^2, |x - z| or (x - z)^2 / (x + z). */
typedef enum { SVM_PRODUCTS, SVM_SQUARES, SVM_ABSOLUTES, SVM_CHI_SQUARES } svm_summand;

typedef struct {
    void (*transform)(const svm_kernel *kernel, int32_t count, int32_t lanes, void *tile);

    /* Add tile V to `sums`, which has a panel's width of doubles for each output. Column j of the
     * tile is row first + j of V. */
    void (*reduce)(const void *tile, int32_t count, int32_t lanes, const svm_weights *weights,
                   int64_t first, int64_t n_columns, double *sums);

    /* Bit i of above[j] tells whether lane i of column j reaches bars[j]. */
    void (*compare)(const void *tile, int32_t count, int32_t lanes, const double *bars,
                    uint64_t *above);

    /* For each entry of the tile that is K(i, j) with i < j, set columns[i][j]. */
    void (*reflect)(const void *tile, int32_t count, int32_t lanes, int32_t first_row,
                    int32_t first_column, void *const *columns);

    /* sums[i] += weights[j] * columns[j][i] over all j, for begin <= i < end (whole panels). */
    void (*combine)(void *const *columns, const double *weights, int32_t count, int32_t begin,
                    int32_t end, double *sums);
} svm_tile_kernels;

SVM_DECLARE_BUILDS(const svm_tile_kernels, svm_tile);

#endif
