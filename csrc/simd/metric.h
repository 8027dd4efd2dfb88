/* The metrics between a panel of rows and a tile's columns; tile.h describes the layouts. */
#ifndef SVM_METRIC_H
#define SVM_METRIC_H

#include "simd/tile.h"

/* A shorter row does not fill a vector, nor repay summing across its lanes. */
enum { SVM_LONE_FEATURES = 16 };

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

/* The metric s goes to `tile`. But if `weights` are given, one for each column, the tile is work
 * space and sums += exp(2 gamma s) weights: with s in registers, the three steps overlap. */
typedef struct {
    void *tile;
    const double *weights;
    double gamma, *sums;
} svm_destination;

/* Those with a destination may ignore its `weights`, and return whether they took them. */
typedef struct {
    /* s = x.z + term(x) + term(z), or minus half the sum of any other summand. Unlike products,
     * those lose no digits to cancellation. */
    bool (*dense)(const svm_panel *panel, const svm_columns *columns, svm_summand by,
                  const svm_destination *to);
    /* The same, for a panel of one row with at least SVM_LONE_FEATURES. */
    bool (*lone_row)(const svm_panel *panel, const svm_columns *columns, svm_summand by,
                     const svm_destination *to);
    /* The squares of one column, into one line. */
    void (*lone_column)(const svm_panel *panel, const void *values, void *line);
    /* The first sum, where feature k of the panel is in line line_of[k], or k if that is NULL. */
    bool (*sparse)(const svm_panel *panel, const int32_t *line_of, const svm_columns *columns,
                   const svm_destination *to);
} svm_metric_kernels;

SVM_DECLARE_BUILDS(const svm_metric_kernels, svm_metrics);

#endif
