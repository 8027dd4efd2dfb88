/* K V and K'U from one sweep. A symmetric matrix then costs half its entries. */
#ifndef SVM_MIRROR_H
#define SVM_MIRROR_H

#include "svmcore.h"

/* out = K V and mirrored = K'U, both row-major. U is dense and column-major, with a row for each
 * row of K and as many outputs as V. Work space grows with the size of K, so keep K narrow. */
svm_status svm_apply_mirrored(const svm_piece *piece, const svm_weights *V, const double *U,
                              const svm_monitor *monitor, double *out, double *mirrored);

#endif
