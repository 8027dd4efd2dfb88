/* All of the solver's kernel work, each time by the cheapest route: tiles computed afresh, cached
 * columns, a graph, or the weight vector of a linear kernel. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/linear.h"
#include "smo/solver.h"

/* The weight vector serves a linear kernel better than a cache does beyond this many rows. */
enum { MOST_CACHED_LINEAR_ROWS = 4096 };
/* With fewer, much of a symmetric product lies in blocks on the diagonal, which save nothing. */
enum { LEAST_SYMMETRIC_ROWS = 1000 };

/* From here on, storing or mirroring an entry costs far less than computing it. */
static const double DEAR_CYCLES = 4;
/* The share of columns that must be cached, and of variables unsettled, to complete the cache. */
static const double TELLING_SHARE = 0.1, COMPLETING_SHARE = 0.8;
/* This share of columns tells as much if they have settled no more variables than their own. */
static const double EARLY_SHARE = 0.015;
/* The error of a sum in the order of the classes, in roundoffs of its terms' total size times the
 * root of their number. Only each tile's sum meets the large partial sums. */
static const double SORTED_ROUNDOFFS = 0.06;

static double entry_cycles(const svm_solver *s, svm_precision precision)
{
    return svm_entry_cycles(s->points, &s->kernel, precision);
}

bool svm_cache_pays(const svm_solver *s, int32_t count)
{
    if (svm_has_graph(s)) return false;
    if (isfinite(svm_linear_cycles(s->points, &s->kernel)) && count > MOST_CACHED_LINEAR_ROWS)
        return false;
    return svm_worth_caching(s->points, &s->kernel, s->problem.size) &&
           svm_cache_capacity(&s->cache, count, s->precision) >=
               svm_min(count, SVM_LARGEST_WORKING_SET);
}

bool svm_cache_suffices(const svm_solver *s, int32_t count)
{
    return svm_cache_pays(s, count) &&
           svm_cache_capacity(&s->cache, count, s->precision) >= count / 4;
}

static bool is_dear(const svm_solver *s)
{
    return svm_has_features(s->points) && entry_cycles(s, s->precision) >= DEAR_CYCLES;
}

bool svm_keeping_pays(const svm_solver *s)
{
    return is_dear(s) && !s->sum_of_pair && svm_cache_suffices(s, s->problem.size) &&
           !isfinite(svm_linear_cycles(s->points, &s->kernel));
}

bool svm_symmetry_pays(const svm_solver *s, int32_t count)
{
    return count >= LEAST_SYMMETRIC_ROWS && svm_least_columns(s->points) == 0 &&
           svm_has_features(s->points) && !s->sum_of_pair &&
           count * svm_row_bytes(s->points, SVM_FLOAT64) <= SVM_MOST_SPARE_BYTES &&
           !isfinite(svm_linear_cycles(s->points, &s->kernel));
}

const int32_t *svm_points_of(svm_solver *s, const int32_t *variables, int32_t count)
{
    for (int32_t k = 0; k < count; k++) s->point_index[k] = s->problem.index[variables[k]];
    return s->point_index;
}

/* Book the time since `began` to the operator, and pass `done` on. */
static bool timed(svm_solver *s, double began, bool done)
{
    s->seconds_in_apply += svm_seconds() - began;
    return done;
}

/* Pack the scratch columns, and book the entries that they are about to give. */
static bool pack_columns(svm_solver *s, int32_t n_columns, int64_t entries, svm_precision precision)
{
    s->entries += entries;
    s->cycles += (double)entries * entry_cycles(s, precision);
    return svm_pack_fill(s->run, &s->column_pack, s->points,
                         svm_points_of(s, s->columns, n_columns), n_columns, precision,
                         SVM_AS_COLUMNS);
}

static bool are_the_columns(const svm_solver *s, const int32_t *variables, int32_t count,
                            int32_t n_columns)
{
    return svm_has_features(s->points) && count == n_columns &&
           memcmp(variables, s->columns, count * sizeof *variables) == 0;
}

/* Reduce K(variables, scratch columns). Only the active variables have a lasting pack. */
static bool sweep(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_columns,
                  svm_precision precision, svm_reduction reduction)
{
    if (n_columns == 0) return true;
    double began = svm_seconds();
    int64_t entries = (int64_t)count * n_columns / (reduction.upper_only ? 2 : 1);
    if (!pack_columns(s, n_columns, entries, precision)) return false;
    const svm_pack *packed =
        variables == s->active.variables.items && s->active.packed ? &s->active.rows : NULL;
    svm_piece piece = {s->kernel, s->points,
                       packed ? packed->index : svm_points_of(s, variables, count), count,
                       &s->column_pack};
    return timed(s, began, svm_sweep(s->run, &piece, packed, &reduction));
}

bool svm_fill_columns(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_columns)
{
    bool symmetric = are_the_columns(s, variables, count, n_columns);
    svm_reduction storing = svm_storing(s->working.columns, symmetric);
    return sweep(s, variables, count, n_columns, s->precision, storing);
}

/* out += K(variables, scratch columns) weights */
static bool add_product(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_columns,
                        svm_precision precision, double *out)
{
    double through_w = svm_linear_cycles(s->points, &s->kernel) * ((double)count + n_columns);
    double by_tiles = n_columns * entry_cycles(s, precision) + svm_packing_cycles(s->points);
    if (through_w < count * by_tiles) {
        double began = svm_seconds();
        s->cycles += through_w;
        for (int32_t j = 0; j < n_columns; j++) s->columns[j] = s->problem.index[s->columns[j]];
        return timed(s, began,
                     svm_add_linear(s->run, s->points, svm_points_of(s, variables, count), count,
                                    s->columns, s->weights, n_columns, out));
    }
    svm_product product = {{.n_outputs = 1, .values = s->weights}, out};
    if (!svm_symmetry_pays(s, count) || !are_the_columns(s, variables, count, n_columns))
        return sweep(s, variables, count, n_columns, precision, svm_adding(&product));
    double began = svm_seconds();
    if (!pack_columns(s, count, (int64_t)count * count / 2, precision)) return false;
    svm_piece piece = {s->kernel, s->points, s->column_pack.index, count, &s->column_pack};
    return timed(s, began, svm_add_symmetric(s->run, &piece, &product));
}

/* Replace a list of variables by one with a single variable for each pair, and return its length.
 */
static int32_t list_pairs(svm_solver *s, const int32_t **variables, int32_t count)
{
    int32_t n_pairs = 0;
    for (int32_t k = 0; k < count; k++) s->sum_of_pair[svm_pair_of(s, (*variables)[k])] = -1;
    for (int32_t k = 0; k < count; k++) {
        int32_t pair = svm_pair_of(s, (*variables)[k]);
        if (s->sum_of_pair[pair] < 0) s->pairs[s->sum_of_pair[pair] = n_pairs++] = pair;
    }
    *variables = s->pairs;
    return n_pairs;
}

bool svm_update(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_columns,
                svm_precision precision)
{
    if (count == 0 || n_columns == 0) return true;
    const int32_t *rows = variables;
    int32_t n_rows = s->sum_of_pair ? list_pairs(s, &rows, count) : count;
    memset(s->sums, 0, n_rows * sizeof *s->sums);
    if (!add_product(s, rows, n_rows, n_columns, precision, s->sums)) return false;
    for (int32_t k = 0; k < count; k++)
        s->residual[variables[k]] +=
            s->sums[s->sum_of_pair ? s->sum_of_pair[svm_pair_of(s, variables[k])] : k];
    return true;
}

/* List the support vectors as the scratch columns, and set these residuals to their targets. */
static int32_t begin_residuals(svm_solver *s, const int32_t *variables, int32_t count)
{
    int32_t n_columns = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t j = s->admitted.items[k];
        s->columns[n_columns] = j;
        s->weights[n_columns] = -s->beta[j];
        n_columns += s->beta[j] != 0;
    }
    for (int32_t k = 0; k < count; k++) s->residual[variables[k]] = s->problem.target[variables[k]];
    return n_columns;
}

/* In the order of the classes, partial sums grow far beyond the total, and so does their rounding.
 * So shuffle the scratch columns if that could show beside tol. */
static void shuffle_if_large(svm_solver *s, int32_t n_columns)
{
    double total = 0, largest = 0;
    for (int32_t k = 0; k < n_columns; k++) {
        total += fabs(s->weights[k]) * s->magnitude[s->columns[k]];
        largest = svm_larger(s->magnitude[s->columns[k]], largest);
    }
    double error = DBL_EPSILON * total * largest * sqrt(n_columns) * SORTED_ROUNDOFFS;
    if (error <= SVM_NEGLIGIBLE_SHARE * svm_tolerance(s)) return;
    for (int32_t k = 1; k < n_columns; k++) {
        int32_t other = (int32_t)(svm_mix(k) % (k + 1)), column = s->columns[other];
        double weight = s->weights[other];
        s->columns[other] = s->columns[k], s->weights[other] = s->weights[k];
        s->columns[k] = column, s->weights[k] = weight;
    }
}

bool svm_recompute(svm_solver *s, const int32_t *variables, int32_t count, svm_precision precision)
{
    int32_t n_columns = begin_residuals(s, variables, count);
    if (precision == SVM_FLOAT64) shuffle_if_large(s, n_columns);
    return svm_update(s, variables, count, n_columns, precision);
}

bool svm_renew_residuals(svm_solver *s)
{
    const int32_t *all = s->admitted.items, count = svm_count(&s->admitted);
    s->squared_travel = 0;
    for (int32_t i = 0; i < s->problem.size; i++) s->error[i] = s->certified[i] = 0;
    if (!svm_has_graph(s)) return svm_recompute(s, all, count, s->precision);
    svm_add_by_graph(s, s->columns, begin_residuals(s, all, count), s->residual);
    return true;
}

bool svm_fetch_columns(svm_solver *s, const int32_t *positions, int32_t count)
{
    svm_working_set *working = &s->working;
    const svm_set *active = &s->active.variables;
    int32_t n_absent = svm_cache_claim(&s->cache, positions, count, working->absent);
    for (int32_t j = 0; j < n_absent; j++) {
        working->columns[j] = svm_cache_find(&s->cache, working->absent[j]);
        s->columns[j] = active->items[working->absent[j]];
    }
    return svm_fill_columns(s, active->items, svm_count(active), n_absent);
}

/* Half of the matrix costs less than the columns that the unsettled variables are yet to ask for.
 * At a cold start all are unsettled, so that count means something only after a few rounds. */
static bool completing_pays(const svm_solver *s, int32_t n_unsettled)
{
    const svm_cache *cache = &s->cache;
    int32_t count = cache->n_rows;
    if (!s->active.cached || cache->n_used > count / 4 || !is_dear(s)) return false;
    if (n_unsettled < COMPLETING_SHARE * count) return false;
    return svm_max(cache->n_used, svm_least_columns(s->points)) >= TELLING_SHARE * count ||
           (cache->n_used >= EARLY_SHARE * count && count - n_unsettled <= cache->n_used);
}

bool svm_complete_cache(svm_solver *s, int32_t n_unsettled)
{
    return !completing_pays(s, n_unsettled) || svm_fill_cache(s);
}

bool svm_fill_cache(svm_solver *s)
{
    int32_t count = s->cache.n_rows;
    if (s->cache.capacity < count) return true;
    void **columns = svm_allocate(s->run, count, sizeof *columns);
    if (!columns) return false;
    for (int32_t a = 0; a < count; a++) s->rows[a] = a;
    svm_cache_claim(&s->cache, s->rows, count, s->columns);
    for (int32_t a = 0; a < count; a++) columns[a] = svm_cache_find(&s->cache, a);
    const int32_t *active = s->active.variables.items;
    memcpy(s->columns, active, count * sizeof *active);
    bool done = sweep(s, active, count, count, s->precision, svm_storing(columns, true));
    free(columns);
    return done;
}

static bool add_from_cache(svm_solver *s, const int32_t *positions, int32_t count, double *out)
{
    for (int32_t first = 0, n; first < count; first += n) {
        n = (int32_t)svm_min(count - first, SVM_LARGEST_WORKING_SET);
        if (!svm_fetch_columns(s, positions + first, n)) return false;
        for (int32_t j = 0; j < n; j++)
            s->working.columns[j] = svm_cache_find(&s->cache, positions[first + j]);
        s->cycles += SVM_CACHED_ENTRY_CYCLES * n * s->cache.n_rows;
        double began = svm_seconds();
        bool done =
            svm_cache_add(s->run, &s->cache, s->working.columns, s->weights + first, n, out);
        if (!timed(s, began, done)) return false;
    }
    return true;
}

bool svm_add_active(svm_solver *s, const int32_t *positions, int32_t count, double *out)
{
    const svm_set *active = &s->active.variables;
    if (svm_has_graph(s)) {
        svm_add_by_graph(s, positions, count, out);
        return true;
    }
    for (int32_t j = 0; j < count; j++) s->columns[j] = active->items[positions[j]];
    if (s->active.cached) return add_from_cache(s, positions, count, out);
    return add_product(s, active->items, svm_count(active), count, s->precision, out);
}
