/* The operator's two reductions, block and apply, for use inside the library. */
#ifndef SVM_OPERATOR_H
#define SVM_OPERATOR_H

#include "kernel/sweep.h"

/* Store column j of K at destinations[j]. */
svm_reduction svm_storing(void *const *destinations);

/* With the columns of a symmetric matrix stored down to the diagonal, mirror them below it. */
bool svm_reflect(svm_run *run, void *const *columns, int32_t count, svm_precision precision);

typedef struct {
    svm_weights weights;
    double *out;
} svm_product;

/* Add K V to `out`, row-major. */
svm_reduction svm_adding(const svm_product *product);

#endif
