/* K v for the linear kernel, through w = sum v(j) z(j): one pass over the columns, one over the
 * rows, and all in float64. */
#ifndef SVM_KERNEL_LINEAR_H
#define SVM_KERNEL_LINEAR_H

#include "kernel/points.h"

/* Cycles for each row of such a product; infinite if the kernel is not linear. */
double svm_linear_cycles(const svm_points *points, const svm_kernel *kernel);

/* out += K(rows, columns) weights */
bool svm_add_linear(svm_run *run, const svm_points *points, const int32_t *rows, int32_t n_rows,
                    const int32_t *columns, const double *weights, int32_t n_columns, double *out);

#endif
