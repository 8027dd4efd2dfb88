/* Momentum for coordinate descent on ill-conditioned problems.
 *
 * Epochs soon remove the rough part of the error, and then creep along directions of little
 * curvature. So after each stride of epochs, repeat a share of the move since the last stride. The
 * share grows slowly, since a random order makes the moves noisy, and falls back when the objective
 * rises (O'Donoghue and Candes 2015). The weights are linear in beta, so only rows that meet a
 * bound are read.
 */
#ifndef SVM_LINEAR_MOMENTUM_H
#define SVM_LINEAR_MOMENTUM_H

#include "simd/design.h"

/* Where the last stride ended. It starts zeroed, with room in both arrays. */
typedef struct {
    double *beta, *coef, offset[2];
    double objective, passes;
    int32_t n_strides; /* that count towards the share; 0 before the first */
} svm_anchor;

/* Whether descent has come so far, in these passes and epochs, that a stride ends. */
bool svm_stride_ends(const svm_anchor *anchor, const svm_design *features, double passes,
                     int32_t epochs);

/* Anchor here and move on; `sums` follow each group's beta. `offset_terms` is the offsets' part of
 * the dual objective. */
void svm_extrapolate(svm_anchor *anchor, const svm_design *features, double passes,
                     double offset_terms, svm_epoch *epoch, double sums[2]);

#endif
