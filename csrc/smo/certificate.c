/* The float64 certificate.
 *
 * Residuals from the search carry rounding errors. Bound them, and recompute in float64 every
 * residual that could, within its bound, take the gap beyond tol or is likely to be the one that
 * sets it. That proves what a full float64 pass would, for a fraction of its cost.
 *
 * The bound follows the probabilistic model of rounding (Higham and Mary 2019) with wide margins.
 * It is also checked: if a recomputed residual comes near it, all of them are recomputed.
 */
#include <float.h>
#include <string.h>

#include "kernel/chord.h"
#include "smo/solver.h"

/* Errors that all have one sign, such as the exponential's: roundoffs for each term. */
static const double BIAS_ROUNDOFFS = 3;
/* Errors of random sign: standard deviations to allow for. */
static const double DEVIATIONS = 6;
/* Summing a tile in the search's precision: variance, in squared roundoffs for each term. */
static const double SUMMING_VARIANCE = 4;
/* Real errors are ten to fifty times below the bound. So it may exceed the residuals' scale a
 * little, and a small share of it covers the likely extremes. */
static const double LOST = 2, LIKELY_SHARE = 0.1;
/* Rounding makes a nearly singular K indefinite, and SMO can run away along that curvature. So
 * refining is lost once the bound on its errors is this many times the gap that it began with. */
static const double LOST_GAPS = 3;
/* Weighing pays for a bound above this share of tol. It spares about this share of the free rows. */
static const double NOTABLE_ERROR = 0.1, SPARED_SHARE = 0.5;
/* What a symmetric product costs, as a share of a plain one. */
static const double SYMMETRIC_COST = 0.7;

/* The terms |beta - certified| m that have entered the residuals since the last certificate. */
typedef struct {
    double total, variance; /* their sum, and that of their squares times squared noise */
    double largest_variance; /* the largest of those squares, over its term */
} terms;

/* Also lists the variables that changed, with their terms as scratch weights. */
static terms sum_terms(svm_solver *s, int32_t *n_changed)
{
    terms sums = {0};
    *n_changed = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t j = s->admitted.items[k];
        if (s->beta[j] == s->certified[j]) continue;
        double term = fabs(s->beta[j] - s->certified[j]) * s->magnitude[j];
        double noise = svm_noise(s->points, &s->kernel, s->precision, s->problem.index[j]);
        sums.total += term;
        sums.variance += term * noise * term * noise;
        sums.largest_variance = svm_larger(term * noise * noise, sums.largest_variance);
        s->columns[*n_changed] = j;
        s->weights[(*n_changed)++] = term;
    }
    return sums;
}

/* A bound on the error that such terms leave in a residual, per unit of its row's magnitude. */
static double error_of(svm_precision precision, double total, double variance)
{
    double roundoff = (precision == SVM_FLOAT32 ? FLT_EPSILON : DBL_EPSILON) / 2;
    return roundoff * (BIAS_ROUNDOFFS * total + DEVIATIONS * sqrt(variance));
}

static double search_error(const svm_solver *s, svm_precision precision, terms sums)
{
    return error_of(precision, sums.total, sums.variance + SUMMING_VARIANCE * s->squared_travel);
}

/* Whether reading the changed variables' columns costs less than the float64 rows it spares. */
static bool reading_pays(const svm_solver *s)
{
    int32_t size = s->problem.size, n_free = 0;
    if (!s->active.cached || s->cache.n_rows != size || s->cache.overflowed ||
        svm_count(&s->active.variables) != size)
        return false;
    for (int32_t i = 0; i < size; i++) n_free += svm_is_free(s, i);
    return SPARED_SHARE * n_free * svm_entry_cycles(s->points, &s->kernel, SVM_FLOAT64) >
           SVM_CACHED_ENTRY_CYCLES * size;
}

typedef enum { UNWEIGHED, BY_CACHE, BY_CHORD } weighing;

/* An RBF value's error is in proportion to the value, which may be far below its bound of 1. So it
 * may pay to weigh each term by its own value from the cache, or else by a cheap bound. */
static weighing choose_weighing(const svm_solver *s, double error)
{
    if (s->kernel.transform != SVM_RBF || s->precision != SVM_FLOAT32 || svm_has_graph(s) ||
        error <= NOTABLE_ERROR * s->problem.tol)
        return UNWEIGHED;
    if (reading_pays(s)) return BY_CACHE;
    bool is_near = s->kernel.gamma * s->points->largest_norm <= SVM_FAR;
    return svm_is_wide(s->points) && is_near ? BY_CHORD : UNWEIGHED;
}

/* Bound K times the listed terms for every variable, in s->sums. */
static bool weigh_terms(svm_solver *s, weighing by, int32_t n_changed)
{
    int32_t size = s->problem.size;
    if (by == BY_CHORD)
        return svm_bound_by_chord(s->run, s->points, s->kernel.gamma, s->problem.index, size,
                                  svm_points_of(s, s->columns, n_changed), s->weights, n_changed,
                                  s->sums);
    /* The small values of a far sparse column have errors as if they were 1. */
    double far = s->points->kind == SVM_SPARSE ? svm_far_term(&s->kernel) : -INFINITY, whole = 0;
    for (int32_t k = 0; k < n_changed; k++)
        whole += s->points->term[s->problem.index[s->columns[k]]] < far ? s->weights[k] : 0;
    for (int64_t i = 0; i < svm_padded(size); i++) s->sums[i] = whole;
    memcpy(s->rows, s->columns, n_changed * sizeof *s->rows);
    return svm_add_active(s, s->rows, n_changed, s->sums);
}

static bool add_search_errors(svm_solver *s)
{
    int32_t size = s->problem.size, n_changed;
    terms sums = sum_terms(s, &n_changed);
    double *weighed = s->sums;
    double error = svm_has_graph(s)
                       ? s->graph.floor * sums.total + search_error(s, SVM_FLOAT64, sums)
                       : search_error(s, s->precision, sums);
    weighing by = choose_weighing(s, error);
    if (by != UNWEIGHED && !weigh_terms(s, by, n_changed)) return false;
    for (int32_t i = 0; i < size; i++) {
        double own = error;
        if (by != UNWEIGHED) {
            double noise = svm_noise(s->points, &s->kernel, s->precision, s->problem.index[i]);
            double variance =
                (sums.largest_variance + noise * noise * sums.total / n_changed) * weighed[i];
            variance += SUMMING_VARIANCE * s->squared_travel;
            own = svm_smaller(error_of(s->precision, weighed[i], variance), error);
        }
        s->error[i] += own * s->magnitude[i];
    }
    memcpy(s->certified, s->beta, size * sizeof *s->beta);
    s->squared_travel = 0;
    s->refining = true;
    return true;
}

bool svm_float32_is_lost(svm_solver *s, double refined_gap)
{
    if (s->precision != SVM_FLOAT32) return false;
    double least = INFINITY, most = -INFINITY, magnitude = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t i = s->admitted.items[k];
        least = svm_smaller(s->problem.target[i], least);
        most = svm_larger(s->problem.target[i], most);
        magnitude += s->magnitude[i];
    }
    double scale =
        s->problem.relative_tol ? s->level[1] - s->level[0] : most - least + fabs(s->level[0]);
    int32_t n_changed;
    double error = search_error(s, SVM_FLOAT32, sum_terms(s, &n_changed));
    return error * magnitude / svm_count(&s->admitted) >
           svm_smaller(LOST * fabs(scale), LOST_GAPS * refined_gap);
}

bool svm_switch_to_float64(svm_solver *s)
{
    s->precision = SVM_FLOAT64;
    return svm_renew_residuals(s);
}

double svm_resolution(const svm_solver *s)
{
    double variance = 0, magnitude = 0, target = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t j = s->admitted.items[k];
        variance += s->beta[j] * s->magnitude[j] * s->beta[j] * s->magnitude[j];
        if (!svm_is_free(s, j) || s->beta[j] == 0) continue;
        magnitude = svm_larger(s->magnitude[j], magnitude);
        target = svm_larger(fabs(s->problem.target[j]), target);
    }
    double level = svm_larger(fabs(s->level[0]), fabs(s->level[s->n_groups - 1]));
    return 2 * DBL_EPSILON * (magnitude * sqrt(variance) + target + level);
}

/* The extremes of group g, if each residual is off by this share of its error towards a wider gap.
 */
static void extremes(const svm_solver *s, int g, double share, double *max_rise, double *min_fall)
{
    double most = -INFINITY, least = INFINITY;
    for (int32_t i = s->admitted.start[g]; i < s->admitted.start[g + 1]; i++) {
        most = svm_larger(svm_rise(s, i) + share * s->error[i], most);
        least = svm_smaller(svm_fall(s, i) - share * s->error[i], least);
    }
    *max_rise = most, *min_fall = least;
}

/* List in s->rows the variables whose error leaves the gap in doubt. */
static int32_t list_doubtful(svm_solver *s, double tol, double likely_share)
{
    int32_t count = 0;
    double negligible = svm_has_graph(s) ? SVM_NEGLIGIBLE_SHARE * tol : 0;
    for (int g = 0; g < s->n_groups; g++) {
        double max_rise, min_fall;
        extremes(s, g, 0, &max_rise, &min_fall);
        /* Each end may take a little under half of what is left below tol. */
        double spare =
            isfinite(max_rise - min_fall) ? 0.45 * svm_larger(tol - (max_rise - min_fall), 0) : 0;
        for (int32_t i = s->admitted.start[g]; i < s->admitted.start[g + 1]; i++) {
            double reach = svm_larger(s->error[i] - spare, likely_share * s->error[i]);
            s->rows[count] = i;
            count += s->error[i] > negligible &&
                     (svm_rise(s, i) + reach >= max_rise || svm_fall(s, i) - reach <= min_fall);
        }
    }
    return count;
}

/* Where most support vectors are listed, list them all instead: their block of K is symmetric. */
static int32_t prefer_support(svm_solver *s, int32_t count)
{
    int32_t n_listed = 0, n_support = 0;
    for (int32_t k = 0; k < count; k++) n_listed += s->beta[s->rows[k]] != 0;
    for (int32_t i = 0; i < s->problem.size; i++) {
        if (s->beta[i] == 0) continue;
        if (s->error[i] == 0) return count; /* some are done already */
        s->columns[n_support++] = i;
    }
    if (n_listed < SYMMETRIC_COST * n_support || !svm_symmetry_pays(s, n_support)) return count;
    memcpy(s->rows, s->columns, n_support * sizeof *s->rows);
    return n_support;
}

/* Raises `likely_share` to twice the largest share of its bound that an error turns out to take. */
static bool recompute_doubtful(svm_solver *s, int32_t count, double *likely_share)
{
    int32_t size = s->problem.size;
    double *searched = s->earlier;
    for (int32_t k = 0; k < count; k++) searched[k] = s->residual[s->rows[k]];
    if (!svm_recompute(s, s->rows, count, SVM_FLOAT64)) return false;
    double resolution = svm_resolution(s);
    bool bound_held = true;
    for (int32_t k = 0; k < count; k++) {
        int32_t i = s->rows[k];
        double error = fabs(searched[k] - s->residual[i]) - 4 * resolution;
        bound_held &= error <= s->error[i] / 2;
        *likely_share = svm_larger(2 * error / s->error[i], *likely_share);
        s->error[i] = 0;
    }
    if (bound_held) return true;
    memset(s->error, 0, size * sizeof *s->error);
    return svm_recompute(s, s->admitted.items, size, SVM_FLOAT64);
}

bool svm_certify(svm_solver *s, double tol, double *widest_gap)
{
    if (!add_search_errors(s)) return false;
    /* Recomputing moves the extremes, which can put more residuals in doubt. */
    double likely_share = LIKELY_SHARE;
    for (int32_t count; (count = list_doubtful(s, tol, likely_share)) > 0;)
        if (!recompute_doubtful(s, prefer_support(s, count), &likely_share)) return false;
    *widest_gap = 0;
    for (int g = 0; g < s->n_groups; g++) {
        double max_rise, min_fall;
        extremes(s, g, 1, &max_rise, &min_fall);
        *widest_gap = svm_larger(max_rise - min_fall, *widest_gap);
    }
    return true;
}
