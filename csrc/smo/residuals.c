/* All of the solver's kernel work, each time by the cheapest route: tiles computed afresh, cached
 * columns, or the weight vector of a linear kernel. */
#include <string.h>

#include "kernel/linear.h"
#include "smo/solver.h"

/* The weight vector serves a linear kernel better than a cache does beyond this many rows. */
enum { MOST_CACHED_LINEAR_ROWS = 4096 };

static double entry_cycles(const svm_solver *s, svm_precision precision)
{
    return svm_entry_cycles(s->points, &s->kernel, precision);
}

bool svm_cache_pays(const svm_solver *s, int32_t count)
{
    if (isfinite(svm_linear_cycles(s->points, &s->kernel)) && count > MOST_CACHED_LINEAR_ROWS)
        return false;
    return svm_worth_caching(s->points, &s->kernel) &&
           svm_cache_capacity(&s->cache, count, s->precision) >=
               svm_min(count, svm_largest_working_set());
}

const int32_t *svm_points_of(svm_solver *s, const int32_t *variables, int32_t count)
{
    for (int32_t k = 0; k < count; k++) s->point_index[k] = s->problem.index[variables[k]];
    return s->point_index;
}

static bool pack_columns(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_rows,
                         svm_precision precision)
{
    s->entries += (int64_t)count * n_rows;
    s->cycles += (double)count * n_rows * entry_cycles(s, precision);
    return svm_pack_fill(s->run, &s->column_pack, s->points, svm_points_of(s, variables, count),
                         count, precision, SVM_AS_COLUMNS);
}

bool svm_fill_columns(svm_solver *s, const svm_pack *rows, const int32_t *variables, int32_t count)
{
    svm_reduction storing = svm_storing(s->working.columns);
    return pack_columns(s, variables, count, rows->count, rows->precision) &&
           svm_sweep(s->run, &s->kernel, rows, 0, &s->column_pack, &storing);
}

/* out += K(variables, columns) weights. `rows` is the variables' pack, if they have one. */
static bool add_product(svm_solver *s, const int32_t *variables, int32_t count, const svm_pack *rows,
                        int32_t n_columns, svm_precision precision, double *out)
{
    double through_w = svm_linear_cycles(s->points, &s->kernel) * ((double)count + n_columns);
    if (through_w < (double)count * n_columns * entry_cycles(s, precision)) {
        s->cycles += through_w;
        for (int32_t j = 0; j < n_columns; j++) s->columns[j] = s->problem.index[s->columns[j]];
        return svm_add_linear(s->run, s->points, svm_points_of(s, variables, count), count,
                              s->columns, s->weights, n_columns, out);
    }
    if (!pack_columns(s, s->columns, n_columns, count, precision)) return false;
    svm_product product = {{.n_outputs = 1, .values = s->weights}, out};
    svm_reduction adding = svm_adding(&product);
    if (rows) return svm_sweep(s->run, &s->kernel, rows, 0, &s->column_pack, &adding);
    svm_piece piece = {s->kernel, s->points, svm_points_of(s, variables, count), count,
                       &s->column_pack};
    return svm_sweep_piece(s->run, &piece, &s->row_pack, &adding);
}

bool svm_subtract(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_columns,
                  svm_precision precision)
{
    if (count == 0 || n_columns == 0) return true;
    double began = svm_seconds();
    memset(s->sums, 0, count * sizeof *s->sums);
    if (!add_product(s, variables, count, NULL, n_columns, precision, s->sums)) return false;
    for (int32_t k = 0; k < count; k++) s->residual[variables[k]] -= s->sums[k];
    s->seconds_in_apply += svm_seconds() - began;
    return true;
}

bool svm_recompute(svm_solver *s, const int32_t *variables, int32_t count, svm_precision precision)
{
    int32_t n_columns = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t j = s->admitted.items[k];
        s->columns[n_columns] = j;
        s->weights[n_columns] = s->beta[j];
        n_columns += s->beta[j] != 0;
    }
    for (int32_t k = 0; k < count; k++) s->residual[variables[k]] = s->problem.target[variables[k]];
    return svm_subtract(s, variables, count, n_columns, precision);
}

static bool update_from_cache(svm_solver *s)
{
    svm_working_set *working = &s->working;
    int32_t n_absent = svm_cache_claim(&s->cache, working->moved, working->n_moved, working->absent);
    for (int32_t j = 0; j < n_absent; j++) {
        working->columns[j] = svm_cache_find(&s->cache, working->absent[j]);
        s->columns[j] = s->active.variables.items[working->absent[j]];
    }
    if (!svm_fill_columns(s, &s->active.rows, s->columns, n_absent)) return false;
    for (int32_t j = 0; j < working->n_moved; j++)
        working->columns[j] = svm_cache_find(&s->cache, working->moved[j]);
    s->cycles += SVM_CACHED_ENTRY_CYCLES * working->n_moved * s->cache.n_rows;
    return svm_cache_add(s->run, &s->cache, working->columns, s->weights, working->n_moved,
                         s->active.residual);
}

bool svm_update_active(svm_solver *s)
{
    svm_active *active = &s->active;
    double began = svm_seconds();
    bool done = active->cached ? update_from_cache(s)
                               : add_product(s, active->variables.items, svm_count(&active->variables),
                                             &active->rows, s->working.n_moved, s->precision,
                                             active->residual);
    s->seconds_in_apply += svm_seconds() - began;
    return done;
}
