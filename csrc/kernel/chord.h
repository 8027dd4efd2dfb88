/* An upper bound on sums of RBF values between sparse points, in time linear in their entries.
 *
 * K(x, z) = e(x) e(z) exp(2 gamma x.z) with e(x) = exp(-gamma |x|^2). Let t >= x.z be the product
 * of the entries' magnitudes. Up to the largest norm, exp(2 gamma t) lies below its chord, which is
 * linear in z. Texts share few words, so there t is small and the bound is close.
 */
#ifndef SVM_CHORD_H
#define SVM_CHORD_H

#include "kernel/points.h"

/* out[i] >= K(rows[i], columns) weights, for weights that are not negative. */
bool svm_bound_by_chord(svm_run *run, const svm_points *points, double gamma, const int32_t *rows,
                        int32_t n_rows, const int32_t *columns, const double *weights,
                        int32_t n_columns, double *out);

#endif
