/* One round: choose a working set, optimise it on its own block of K, and pass the moves on to the
 * active residuals. */
#include "smo/solver.h"

/* A round stops at a share of the gap, or after some steps: solving a part of the problem far
 * beyond the rest is wasted, as the next round undoes it. Near the end it goes a little past the
 * goal. */
static const double DEPTH = 0.15, WHOLE_DEPTH = 0.01, LAST_DEPTH = 0.7, STEPS_PER_MEMBER = 1.5;
/* Little of what a neighbourhood gains is undone, so it goes further. */
static const double NEIGHBOURHOOD_DEPTH = 0.1, STEPS_PER_NEIGHBOUR = 4;
/* It counts as at least so many steps, so that a limit on steps is one on time too. */
enum { NEIGHBOURHOOD_TOLL = 200 };
/* Cycles of one SMO step: a fixed part, and a part for each member. */
static const double STEP_CYCLES = 130, STEP_CYCLES_PER_MEMBER = 0.7;
/* Cycles that surveying and choosing spend on each active variable. */
static const double SCAN_CYCLES = 2;
/* Cycles for a read that misses the caches, with several such reads in flight. */
static const double MISS_CYCLES = 12;
/* Without AVX-512 a block's values cost this much more, whereas such reads cost the same. */
static const double NARROW_VECTOR_COST = 3;

/* Padding stands in as the first active variable. */
static int32_t position_of(const svm_solver *s, int32_t member)
{
    return (int32_t)svm_max(s->working.members.items[member], 0);
}

/* Fill the block's columns that the cache holds. */
static void pick_columns(void *context, svm_job *job)
{
    const svm_solver *s = context;
    const svm_working_set *working = &s->working;
    const int32_t *positions = working->positions, count = svm_count(&working->members);
    const svm_precision precision = s->precision;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        for (int64_t c = chunk * SVM_SUBPROBLEM_ALIGN; c < (chunk + 1) * SVM_SUBPROBLEM_ALIGN;
             c++) {
            const void *cached = svm_cache_find(&s->cache, positions[c]);
            void *column = working->block + c * working->stride * svm_size_of(precision);
            for (int32_t m = 0; cached && m < count; m++)
                svm_write(column, precision, m, svm_read(cached, precision, positions[m]));
        }
    }
}

/* Where each sweep has a high fixed cost, fetch the members' columns in one, before it is known
 * which of them move. */
static bool fetch_members(svm_solver *s)
{
    svm_working_set *working = &s->working;
    if (!s->active.cached || svm_least_columns(s->points) == 0) return true;
    int32_t count = 0;
    for (int32_t m = 0; m < svm_count(&working->members); m++) {
        working->moved[count] = working->members.items[m];
        count += working->members.items[m] >= 0;
    }
    return svm_fetch_columns(s, working->moved, count);
}

static bool compute_block(svm_solver *s)
{
    svm_working_set *working = &s->working;
    int32_t count = svm_count(&working->members), n_fresh = 0, *positions = working->positions;
    working->stride = count | SVM_SUBPROBLEM_ALIGN; /* not a power of two, which caches dislike */
    size_t column_bytes = working->stride * svm_size_of(s->precision);
    if (!SVM_CARVE(s->run, &working->block_arena,
                   SVM_BYTES(working->block, count * column_bytes)) ||
        !fetch_members(s))
        return false;
    if (svm_has_graph(s)) {
        svm_block_by_graph(s);
        return true;
    }
    /* Picking entries from a long column misses the processor's cache for each of them. */
    double picking = fmin(MISS_CYCLES, 1 + (double)svm_count(&s->active.variables) / count / 4);
    double computing = svm_entry_cycles(s->points, &s->kernel, s->precision) *
                       (svm_chosen_isa() == SVM_AVX512 ? 1 : NARROW_VECTOR_COST);
    bool pick = s->active.cached && picking < computing;
    for (int32_t m = 0; m < count; m++) {
        positions[m] = position_of(s, m);
        s->rows[m] = s->active.variables.items[positions[m]];
        if (pick && svm_cache_find(&s->cache, positions[m])) continue;
        s->columns[n_fresh] = s->rows[m];
        working->columns[n_fresh++] = working->block + m * column_bytes;
    }
    double cycles = picking * count * (count - n_fresh);
    if (n_fresh < count &&
        !svm_parallel(s->run, count / SVM_SUBPROBLEM_ALIGN, cycles, pick_columns, s))
        return false;
    return svm_fill_columns(s, s->rows, count, n_fresh);
}

/* Gather the members' state, and return how many of them are not padding. */
static int32_t gather_members(svm_solver *s)
{
    svm_working_set *working = &s->working;
    int32_t n_real = 0;
    for (int32_t m = 0; m < svm_count(&working->members); m++) {
        bool real = working->members.items[m] >= 0;
        int32_t i = s->active.variables.items[position_of(s, m)];
        working->beta[m] = real ? s->beta[i] : 0;
        working->low[m] = real ? s->problem.low[i] : 0;
        working->high[m] = real ? s->problem.high[i] : 0;
        working->residual[m] = s->active.residual[position_of(s, m)];
        n_real += real;
    }
    return n_real;
}

/* Adopt the new beta, and list the moves with the weights that update the residuals. */
static bool record_moves(svm_solver *s)
{
    svm_working_set *working = &s->working;
    svm_active *active = &s->active;
    working->n_moved = 0;
    for (int32_t m = 0; m < svm_count(&working->members); m++) {
        int32_t a = working->members.items[m];
        if (a < 0 || working->beta[m] == s->beta[active->variables.items[a]]) continue;
        s->weights[working->n_moved] = s->beta[active->variables.items[a]] - working->beta[m];
        working->moved[working->n_moved++] = a;
        if (!svm_move(s, a, working->beta[m])) return false;
    }
    int32_t n_free = 0;
    for (int32_t k = 0; k < working->n_carried; k++) {
        int32_t a = working->carried[k];
        if (active->up[a] == active->down[a]) working->carried[n_free++] = a;
    }
    working->n_carried = n_free;
    return true;
}

bool svm_round(svm_solver *s, const svm_survey *survey, double goal, int64_t max_steps)
{
    svm_working_set *working = &s->working;
    if (!working->block_is_current &&
        !(svm_choose_working_set(s, survey) && svm_complete_cache(s, survey->n_unsettled) &&
          compute_block(s)))
        return false;
    int32_t size = svm_count(&working->members), n_active = svm_count(&s->active.variables);
    bool whole = working->block_is_current = gather_members(s) == n_active;

    double depth = whole ? WHOLE_DEPTH : working->is_neighbourhood ? NEIGHBOURHOOD_DEPTH : DEPTH;
    double steps_each = working->is_neighbourhood ? STEPS_PER_NEIGHBOUR : STEPS_PER_MEMBER;
    const int32_t *start = working->members.start;
    svm_subproblem subproblem = {
        .n_groups = s->n_groups,
        .group_start = {start[0], start[1], start[2]},
        .block = working->block,
        .stride = working->stride,
        .low = working->low,
        .high = working->high,
        .residual = working->residual,
        .epsilon = s->problem.epsilon,
        .gap = survey->gap,
        .goal = svm_larger(survey->gap * depth, goal * LAST_DEPTH),
        .max_steps = svm_min(max_steps, (int64_t)(steps_each * size)),
        .beta = working->beta,
    };
    for (int g = 0; g < s->n_groups; g++) {
        double middle = (survey->max_rise[g] + survey->min_fall[g]) / 2;
        subproblem.level[g] = isfinite(middle) ? middle : s->level[g];
    }
    int64_t steps = SVM_PICK(svm_solve_subproblem, s->precision)(&subproblem);
    for (int g = 0; g < s->n_groups; g++) s->level[g] = subproblem.level[g];
    int64_t least_steps = working->is_neighbourhood ? svm_min(NEIGHBOURHOOD_TOLL, max_steps) : 0;
    s->steps += svm_max(steps, least_steps);
    s->cycles +=
        (double)steps * (STEP_CYCLES + STEP_CYCLES_PER_MEMBER * size) + SCAN_CYCLES * n_active;
    return record_moves(s) &&
           svm_add_active(s, working->moved, working->n_moved, s->active.residual);
}
