/* What a kernel value costs, how large it can be, and how much rounding it carries. */
#ifndef SVM_MODEL_H
#define SVM_MODEL_H

#include "kernel/points.h"

/* Cycles for one kernel value, as measured with AVX-512. Decisions use the ratios of such costs,
 * whatever the CPU. */
double svm_entry_cycles(const svm_points *points, const svm_kernel *kernel,
                        svm_precision precision);

/* The fewest columns that repay the cost of setting up the rows for them. */
int32_t svm_least_columns(const svm_points *points);

#define SVM_CACHED_ENTRY_CYCLES 0.25

/* Whether a kernel value costs enough to repay writing it to memory and reading it back. */
bool svm_worth_caching(const svm_points *points, const svm_kernel *kernel, int32_t n_rows);

/* m(x), such that m(x) m(z) bounds |K(x, z)| and sets the scale of its rounding error. */
double svm_magnitude(const svm_points *points, const svm_kernel *kernel, int32_t row);

/* A bound on the standard deviation of the rounding error of K(x, z) for this z and any x, in
 * units of m(x) m(z) times the unit roundoff. */
double svm_noise(const svm_points *points, const svm_kernel *kernel, svm_precision precision,
                 int32_t column);

/* Expanding |x - z|^2 leaves an RBF value with a relative error of about gamma |z - centre|^2
 * roundoffs. Columns whose term is below this limit use differences instead. */
double svm_far_term(const svm_kernel *kernel);
/* For a far column with this term, an expanded metric below this needs no second look. */
double svm_harmless_metric(const svm_kernel *kernel, svm_precision precision, double term);

/* Whether float32 holds the points, the kernel's parameters and values of this magnitude. */
bool svm_fits_float32(const svm_points *points, const svm_kernel *kernel, double magnitude);

#endif
