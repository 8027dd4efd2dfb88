/* The micro-kernels of the kernel operator.
 *
 * A panel is up to SVM_PANEL_BYTES worth of points side by side: feature k of all of them fills
 * line k. A tile has the same layout, with one line for each of up to SVM_TILE_COLUMNS columns of
 * K. A tile passes through a metric, a transform and a reduction without leaving the L1 cache.
 *
 * `void *` data is in the precision of the build. A kernel works on the first `lanes` entries of
 * each line and may touch the rest of the line.
 */
#ifndef SVM_TILE_H
#define SVM_TILE_H

#include "runtime/cpu.h"

enum { SVM_PANEL_BYTES = 256, SVM_TILE_COLUMNS = 48 };

typedef struct {
    const void *lines, *terms;
    int32_t depth, lanes;
} svm_panel;

/* Row-major points, or sparse ones: then point c has the entries from start[c * (n_parts + 1)], in
 * parts of even length. */
typedef struct {
    const void *values, *terms;
    const int32_t *features;
    const int64_t *start;
    int32_t count, n_parts;
} svm_columns;

typedef struct {
    /* Copy dense rows, less the centre, into a panel (spare lanes repeat a row) or row-major. */
    void (*pack_panel)(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                       int32_t lanes, void *lines);
    void (*pack_rows)(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                      int32_t count, void *values);

    /* tile = x.z + term(x) + term(z). A column whose term is below `far` would lose digits to
     * cancellation, so it gets -|x - z|^2 / 2 from differences. */
    void (*dense_metric)(const svm_panel *panel, const svm_columns *columns, double far,
                         void *tile);
    /* The same sum, where feature k of the panel is in line line_of[k], or k if that is NULL. */
    void (*sparse_metric)(const svm_panel *panel, const int32_t *line_of,
                          const svm_columns *columns, void *tile);

    void (*transform)(const svm_kernel *kernel, int32_t count, int32_t lanes, void *tile);

    /* Add tile V to `sums`, which has a panel's width of doubles for each output. Column j of the
     * tile is row first + j of V. */
    void (*reduce)(const void *tile, int32_t count, int32_t lanes, const svm_weights *weights,
                   int64_t first, int64_t n_columns, double *sums);

    /* sums[i] += weights[j] * columns[j][i] over all j, for begin <= i < end (whole panels). */
    void (*combine)(void *const *columns, const double *weights, int32_t count, int32_t begin,
                    int32_t end, double *sums);
} svm_tile_kernels;

SVM_DECLARE_BUILDS(const svm_tile_kernels, svm_tile);

#endif
