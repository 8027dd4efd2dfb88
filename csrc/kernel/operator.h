/* The operator's two reductions, block and apply, for use inside the library. */
#ifndef SVM_OPERATOR_H
#define SVM_OPERATOR_H

#include "kernel/sweep.h"

/* Store column j of K at destinations[j]. Only half of a symmetric piece is computed. */
svm_reduction svm_storing(void *const *destinations, bool symmetric);

typedef struct {
    svm_weights weights;
    double *out;
} svm_product;

/* Add K V to `out`, row-major. */
svm_reduction svm_adding(const svm_product *product);

/* Add the product of a piece whose rows are its columns, from half of its entries. */
bool svm_add_symmetric(svm_run *run, const svm_piece *piece, const svm_product *product);

#endif
