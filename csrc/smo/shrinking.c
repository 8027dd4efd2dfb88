/* Lazy shrinking. A variable that is far from moving goes to sleep: its residual stays as it was,
 * and on waking it pays only for the net change of beta since then. */
#include <stdlib.h>
#include <string.h>

#include "smo/solver.h"

/* Beside the unsettled variables, their nearest neighbours stay active: a share, and a number. */
static const double NEIGHBOUR_SHARE = 0.5;
enum { LEAST_NEIGHBOURS = 200 };
/* Repacking the rows must shrink them to this share. */
static const double WORTHWHILE_SHARE = 0.7;

/* How many of `count` variables should be active. */
static int32_t wanted_active(const svm_solver *s, int32_t n_unsettled, int32_t count)
{
    double wanted = (1 + NEIGHBOUR_SHARE) * n_unsettled + LEAST_NEIGHBOURS;
    if (svm_has_graph(s)) return count;
    return s->shrinking && wanted < WORTHWHILE_SHARE * count ? (int32_t)wanted : count;
}

/* Rank each variable of `from` by how far it is on the moving side of its level. */
static int32_t rank_by_violation(svm_solver *s, const svm_set *from)
{
    int32_t n_unsettled = 0;
    for (int g = 0; g < s->n_groups; g++) {
        for (int32_t k = from->start[g]; k < from->start[g + 1]; k++) {
            int32_t i = from->items[k];
            double violation =
                svm_larger(svm_rise(s, i) - s->level[g], s->level[g] - svm_fall(s, i));
            s->ranked[k] = (svm_ranked){violation, k};
            n_unsettled += violation >= 0;
        }
    }
    return n_unsettled;
}

/* Make the best `wanted` of the ranked variables active and let the others sleep. Their positions
 * in `from`, which may be the active set itself, are left in s->rows. */
static void keep_best(svm_solver *s, svm_set from, int32_t wanted)
{
    svm_history *history = &s->history;
    svm_set *kept = &s->active.variables;
    bool *keep = s->active.working;
    int32_t count = svm_count(&from), n_kept = 0;
    memset(keep, wanted == count, count * sizeof *keep);
    if (wanted < count) {
        svm_select_largest(s->ranked, count, wanted);
        for (int32_t k = 0; k < wanted; k++) keep[s->ranked[k].item] = true;
        history->epochs[history->n_epochs].first_sleeper = history->n_sleepers;
        history->epochs[history->n_epochs++].first_change = history->log_length;
    }
    for (int g = 0; g < 2; g++) {
        for (int32_t k = from.start[g]; k < from.start[g + 1]; k++) {
            int32_t i = from.items[k];
            kept->items[n_kept] = history->sleepers[history->n_sleepers] = i;
            s->rows[n_kept] = k;
            n_kept += keep[k];
            history->n_sleepers += !keep[k];
        }
        kept->start[g + 1] = n_kept;
    }
    memset(keep, 0, count * sizeof *keep);
}

static void load_active(svm_solver *s)
{
    svm_active *active = &s->active;
    int32_t count = svm_count(&active->variables);
    for (int32_t a = 0; a < count; a++) {
        int32_t i = active->variables.items[a];
        active->residual[a] = s->residual[i];
        active->up[a] = s->up[i];
        active->down[a] = s->down[i];
    }
    for (int64_t a = count; a < svm_padded(count); a++) active->residual[a] = 0;
    svm_reset_momentum(s);
    s->working.n_carried = 0;
    s->working.block_is_current = false;
}

static bool pack_active(svm_solver *s, bool keep_cache)
{
    svm_active *active = &s->active;
    int32_t count = svm_count(&active->variables);
    active->cached = svm_cache_pays(s, count);
    bool still_holds = count == s->problem.size && count == s->cache.n_rows &&
                       s->precision == s->cache.precision;
    if (active->cached && keep_cache) svm_cache_keep(&s->cache, s->rows, count);
    else if (active->cached && !still_holds &&
             !svm_cache_reset(s->run, &s->cache, count, s->precision))
        return false;
    active->precision = s->precision;
    /* Spreading sparse rows into panels multiplies their size, so each sweep may do it anew. */
    active->packed = !svm_has_graph(s) &&
                     (s->points->kind != SVM_SPARSE ||
                      count * svm_row_bytes(s->points, s->precision) <= SVM_MOST_SPARE_BYTES);
    if (!active->packed) return true;
    const int32_t *index = svm_points_of(s, active->variables.items, count);
    return svm_pack_fill(s->run, &active->rows, s->points, index, count, s->precision, SVM_AS_ROWS);
}

static void store_active(svm_solver *s)
{
    for (int32_t a = 0; a < svm_count(&s->active.variables); a++)
        s->residual[s->active.variables.items[a]] = s->active.residual[a];
}

/* Variables whose beta differs from `before`, listed like the admitted, count as unsettled. */
static bool activate(svm_solver *s, const double *before)
{
    int32_t count = svm_count(&s->admitted), wanted = count;
    bool was_whole =
        svm_count(&s->active.variables) == count && s->active.precision == s->precision;
    /* With cached columns a round costs little, while waking sleepers costs the full price. */
    if (!svm_cache_suffices(s, count)) {
        int32_t n_unsettled = rank_by_violation(s, &s->admitted);
        for (int32_t k = 0; before && k < count; k++) {
            if (before[k] == s->beta[s->admitted.items[k]]) continue;
            n_unsettled += s->ranked[k].key < 0;
            s->ranked[k].key = INFINITY;
        }
        wanted = wanted_active(s, n_unsettled, count);
    }
    keep_best(s, s->admitted, wanted);
    load_active(s);
    return (was_whole && wanted == count) || pack_active(s, false);
}

bool svm_activate(svm_solver *s) { return activate(s, NULL); }

bool svm_activate_moved(svm_solver *s)
{
    if (!activate(s, s->earlier)) return false;
    const svm_set *active = &s->active.variables;
    int32_t n_moved = 0;
    for (int32_t a = 0; a < svm_count(active); a++) {
        double before = s->earlier[s->rows[a]], beta = s->beta[active->items[a]];
        if (beta == before) continue;
        s->beta[active->items[a]] = before; /* so that the move is logged */
        if (!svm_move(s, a, beta)) return false;
        s->weights[n_moved] = before - beta;
        s->rows[n_moved++] = a;
    }
    return svm_add_active(s, s->rows, n_moved, s->active.residual);
}

bool svm_shrink(svm_solver *s, svm_survey *survey)
{
    svm_active *active = &s->active;
    int32_t count = svm_count(&active->variables),
            wanted = wanted_active(s, survey->n_unsettled, count);
    if (wanted == count || s->history.n_epochs == SVM_MAX_EPOCHS ||
        (active->cached && !s->cache.overflowed))
        return true;
    store_active(s);
    rank_by_violation(s, &active->variables);
    keep_best(s, active->variables, wanted);
    load_active(s);
    *survey = svm_survey_active(s);
    return pack_active(s, active->cached);
}

static bool log_move(svm_solver *s, int32_t variable)
{
    svm_history *history = &s->history;
    if (history->n_epochs == 0 ||
        history->logged_at[variable] >= history->epochs[history->n_epochs - 1].first_change)
        return true;
    if (history->log_length == history->log_capacity) {
        int64_t capacity = 2 * history->log_capacity + 1024;
        struct svm_change *log = svm_allocate(s->run, capacity, sizeof *log);
        if (!log) return false;
        if (history->log) memcpy(log, history->log, history->log_length * sizeof *log);
        free(history->log);
        history->log = log;
        history->log_capacity = capacity;
    }
    history->logged_at[variable] = history->log_length;
    history->log[history->log_length++] = (struct svm_change){variable, s->beta[variable]};
    return true;
}

bool svm_move(svm_solver *s, int32_t position, double beta)
{
    int32_t i = s->active.variables.items[position];
    if (!log_move(s, i)) return false;
    double travel = (beta - s->beta[i]) * s->magnitude[i];
    s->squared_travel += travel * travel;
    svm_set_beta(s, i, beta);
    s->active.up[position] = s->up[i];
    s->active.down[position] = s->down[i];
    return true;
}

/* List the net changes since a point of the log, from each variable's first entry after it. */
static int32_t list_changes(svm_solver *s, int64_t since)
{
    svm_history *history = &s->history;
    for (int64_t c = history->log_length - 1; c >= since; c--)
        history->logged_at[history->log[c].variable] = c;
    int32_t n_columns = 0;
    for (int64_t c = since; c < history->log_length; c++) {
        struct svm_change change = history->log[c];
        if (history->logged_at[change.variable] != c || s->beta[change.variable] == change.beta)
            continue;
        s->columns[n_columns] = change.variable;
        s->weights[n_columns++] = change.beta - s->beta[change.variable];
    }
    return n_columns;
}

bool svm_wake(svm_solver *s)
{
    svm_history *history = &s->history;
    store_active(s);
    while (history->n_epochs > 0) {
        int32_t first = history->epochs[--history->n_epochs].first_sleeper;
        int32_t n_columns = list_changes(s, history->epochs[history->n_epochs].first_change);
        if (!svm_update(s, history->sleepers + first, history->n_sleepers - first, n_columns,
                        s->precision))
            return false;
        history->n_sleepers = first;
    }
    while (history->log_length > 0)
        history->logged_at[history->log[--history->log_length].variable] = -1;
    return true;
}
