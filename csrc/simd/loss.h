/* The micro-kernels of a linear model's loss, over the rows begin <= i < end. They exist in the
 * float64 builds only. */
#ifndef SVM_LOSS_H
#define SVM_LOSS_H

#include "linear/line.h"
#include "runtime/cpu.h"

typedef struct {
    /* Of the losses at residual - step slope; the first is less its value at step 0. */
    svm_derivatives (*derivatives)(const svm_loss *loss, const svm_rows *rows, const double *slope,
                                   double step, int32_t begin, int32_t end);
    /* As svm_loss_advance; returns the crossings. */
    int64_t (*advance)(const svm_loss *loss, const svm_rows *rows, double *slope, double step,
                       int32_t begin, int32_t end);
    svm_measures (*measure)(const svm_loss *loss, const double *residual, const double *beta);
} svm_loss_kernels;

SVM_DECLARE_BUILDS(const svm_loss_kernels, svm_loss);

#endif
