/* The float64 certificate.
 *
 * Residuals from the search carry rounding errors. Bound them, and recompute in float64 every
 * residual that could, within its bound, be a group's largest rise or least fall. The gap is then
 * that of a full float64 pass, for a fraction of its cost.
 *
 * The bound follows the probabilistic model of rounding (Higham and Mary 2019) with wide margins.
 * It is also checked: if a recomputed residual comes near it, all of them are recomputed.
 */
#include <float.h>
#include <string.h>

#include "smo/solver.h"

/* Errors that all have one sign, such as the exponential's: roundoffs for each term. */
static const double BIAS_ROUNDOFFS = 3;
/* Errors of random sign: standard deviations to allow for. */
static const double DEVIATIONS = 6;
/* Summing a tile in the search's precision: variance, in squared roundoffs for each term. */
static const double SUMMING_VARIANCE = 4;
/* Real errors are some fifty times below the bound, so it may exceed the residuals' scale a little. */
static const double LOST = 2;

/* A bound on the error that the search has added since the last certificate, per unit of a row's
 * magnitude. */
static double search_error(const svm_solver *s)
{
    double total = 0, variance = SUMMING_VARIANCE * s->squared_travel;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t j = s->admitted.items[k];
        if (s->beta[j] == s->certified[j]) continue;
        double term = fabs(s->beta[j] - s->certified[j]) * s->magnitude[j];
        double deviation = term * svm_noise(s->points, &s->kernel, s->problem.index[j]);
        total += term;
        variance += deviation * deviation;
    }
    double roundoff = (s->precision == SVM_FLOAT32 ? FLT_EPSILON : DBL_EPSILON) / 2;
    return roundoff * (BIAS_ROUNDOFFS * total + DEVIATIONS * sqrt(variance));
}

bool svm_float32_is_lost(const svm_solver *s)
{
    if (s->precision != SVM_FLOAT32) return false;
    double least = INFINITY, most = -INFINITY, magnitude = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t i = s->admitted.items[k];
        least = svm_smaller(s->problem.target[i], least);
        most = svm_larger(s->problem.target[i], most);
        magnitude += s->magnitude[i];
    }
    double scale = s->problem.relative_tol ? s->level[1] - s->level[0] : most - least + fabs(s->level[0]);
    return search_error(s) * magnitude / svm_count(&s->admitted) > LOST * fabs(scale);
}

bool svm_switch_to_float64(svm_solver *s)
{
    s->precision = SVM_FLOAT64;
    s->squared_travel = 0;
    for (int32_t i = 0; i < s->problem.size; i++) s->error[i] = s->certified[i] = 0;
    return svm_recompute(s, s->admitted.items, svm_count(&s->admitted), SVM_FLOAT64);
}

double svm_resolution(const svm_solver *s)
{
    double variance = 0, magnitude = 0, target = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t j = s->admitted.items[k];
        if (s->beta[j] == 0) continue;
        variance += s->beta[j] * s->magnitude[j] * s->beta[j] * s->magnitude[j];
        if (!svm_is_free(s, j)) continue;
        magnitude = svm_larger(s->magnitude[j], magnitude);
        target = svm_larger(fabs(s->problem.target[j]), target);
    }
    double level = svm_larger(fabs(s->level[0]), fabs(s->level[s->n_groups - 1]));
    return 2 * DBL_EPSILON * (magnitude * sqrt(variance) + target + level);
}

/* List in s->rows the variables whose error leaves the gap in doubt. */
static int32_t list_doubtful(svm_solver *s)
{
    int32_t count = 0;
    for (int g = 0; g < s->n_groups; g++) {
        double sure_rise = -INFINITY, sure_fall = INFINITY;
        for (int32_t i = s->admitted.start[g]; i < s->admitted.start[g + 1]; i++) {
            sure_rise = svm_larger(svm_rise(s, i) - s->error[i], sure_rise);
            sure_fall = svm_smaller(svm_fall(s, i) + s->error[i], sure_fall);
        }
        for (int32_t i = s->admitted.start[g]; i < s->admitted.start[g + 1]; i++) {
            s->rows[count] = i;
            count += svm_rise(s, i) + s->error[i] > sure_rise ||
                     svm_fall(s, i) - s->error[i] < sure_fall;
        }
    }
    return count;
}

bool svm_certify(svm_solver *s)
{
    int32_t size = s->problem.size;
    double added = search_error(s), resolution = svm_resolution(s);
    for (int32_t i = 0; i < size; i++) s->error[i] += added * s->magnitude[i];
    memcpy(s->certified, s->beta, size * sizeof *s->beta);
    s->squared_travel = 0;

    int32_t count = list_doubtful(s);
    double *searched = s->active.residual; /* unused until the next activation */
    for (int32_t k = 0; k < count; k++) searched[k] = s->residual[s->rows[k]];
    if (!svm_recompute(s, s->rows, count, SVM_FLOAT64)) return false;
    bool bound_held = true;
    for (int32_t k = 0; k < count; k++) {
        int32_t i = s->rows[k];
        bound_held &= fabs(searched[k] - s->residual[i]) <= s->error[i] / 2 + 4 * resolution;
        s->error[i] = 0;
    }
    if (bound_held) return true;
    memset(s->error, 0, size * sizeof *s->error);
    return svm_recompute(s, s->admitted.items, size, SVM_FLOAT64);
}
