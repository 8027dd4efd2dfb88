#include "linear/momentum.h"

#include <math.h>
#include <string.h>

/* Easy problems are all but solved by then. */
enum { FIRST_EPOCH = 16 };
/* The share after k strides is k / (k + DELAY), up to a limit that bounds the growth of errors. */
static const double DELAY = 14, LARGEST_SHARE = 0.995;
/* In visits to an entry: what an epoch spends on each row besides those, and what a stride must
 * spend for each row and feature to repay the extrapolation. */
static const double ROW_VISITS = 30, STRIDE_ROW_VISITS = 8, STRIDE_FEATURE_VISITS = 6;

bool svm_stride_ends(const svm_anchor *anchor, const svm_design *features, double passes,
                     int32_t epochs)
{
    double one_pass = ROW_VISITS * features->size + svm_design_entries(features);
    return epochs >= FIRST_EPOCH &&
           (passes - anchor->passes) * one_pass >=
               STRIDE_ROW_VISITS * features->size +
                   STRIDE_FEATURE_VISITS * features->matrix.n_features;
}

static double dual_objective(const svm_design *features, const svm_epoch *epoch)
{
    double squares = 0, terms = 0;
    for (int32_t k = 0; k < features->matrix.n_features; k++)
        squares += epoch->coef[k] * epoch->coef[k];
    for (int32_t i = 0; i < features->size; i++) {
        const svm_coordinate *c = epoch->coordinates + i;
        terms += c->beta * (c->ridge * c->beta / 2 - c->target) + epoch->epsilon * fabs(c->beta);
    }
    return squares / 2 + terms;
}

static void move_on(double *values, double *anchored, int32_t count, double share)
{
    for (int32_t k = 0; k < count; k++) {
        double value = values[k];
        values[k] += share * (value - anchored[k]);
        anchored[k] = value;
    }
}

/* Move a free variable as far towards `wanted` as its bounds and the kink allow. */
static double clipped(const svm_coordinate *c, bool has_kink, double wanted)
{
    if (c->beta == c->low || c->beta == c->high) return c->beta;
    double low = has_kink && c->beta >= 0 ? 0 : c->low;
    double high = has_kink && c->beta <= 0 ? 0 : c->high;
    return wanted < low ? low : wanted > high ? high : wanted;
}

void svm_extrapolate(svm_anchor *anchor, const svm_design *features, double passes,
                     double offset_terms, svm_epoch *epoch, double sums[2])
{
    int32_t n_features = features->matrix.n_features;
    if (anchor->n_strides == 0) {
        memcpy(anchor->coef, epoch->coef, n_features * sizeof *anchor->coef);
        memcpy(anchor->offset, epoch->offset, sizeof anchor->offset);
        for (int32_t i = 0; i < features->size; i++) anchor->beta[i] = epoch->coordinates[i].beta;
    }
    double objective = dual_objective(features, epoch) + offset_terms;
    int32_t k = objective < anchor->objective ? anchor->n_strides : anchor->n_strides / 2;
    anchor->n_strides = k + 1, anchor->objective = objective, anchor->passes = passes;
    double share = fmin(k / (k + DELAY), LARGEST_SHARE);
    move_on(epoch->coef, anchor->coef, n_features, share);
    move_on(epoch->offset, anchor->offset, 2, share);
    const svm_design_kernels *kernels = svm_kernels_of(features);
    for (int32_t i = 0; i < features->size; i++) {
        svm_coordinate *c = epoch->coordinates + i;
        double beta = c->beta, wanted = beta + share * (beta - anchor->beta[i]);
        anchor->beta[i] = beta;
        if (wanted == beta) continue;
        c->beta = clipped(c, epoch->epsilon > 0, wanted);
        sums[c->group] += c->beta - beta;
        if (c->beta != wanted) kernels->add_row(features, i, c->beta - wanted, epoch->coef);
    }
}
