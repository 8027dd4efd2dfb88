/* Dense rows, less a centre, in the layouts that simd/metric.h reads. */
#ifndef SVM_PACKING_H
#define SVM_PACKING_H

#include "simd/tile.h"

typedef struct {
    /* Into a panel, whose spare lanes repeat a row. */
    void (*pack_panel)(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                       int32_t lanes, void *lines);
    /* Row-major. */
    void (*pack_rows)(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                      int32_t count, void *values);
    /* The squared length of each such row. */
    void (*measure_rows)(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                         int32_t count, double *squared);
} svm_packing_kernels;

SVM_DECLARE_BUILDS(const svm_packing_kernels, svm_packing);

#endif
