/* From any starting point to a feasible one, and growing subsets.
 *
 * A cold start solves a random 1 / 2^stage of the problem loosely, doubles it and goes on from
 * there. Most rows then meet the support vectors once and never enter a working set.
 */
#include <stdlib.h>
#include <string.h>

#include "smo/solver.h"

/* Float32 saves nothing worth having on fewer variables. */
enum { LEAST_FLOAT32_SIZE = 129 };
/* A smaller first subset says too little about the solution. */
enum { LEAST_SUBSET = 700 };
/* If this share of the variables starts away from zero, more than half of the columns get used. */
static const double FILLING_SHARE = 0.3;
/* Beyond this, sums of kernel values times beta may overflow. */
static const double LARGEST_TERM = 1e150;
/* The range of bounds and tolerances within which float32 weights neither overflow nor vanish. */
static const double FLOAT32_WEIGHTS = 1e12;

static bool allocate(svm_solver *s)
{
    svm_working_set *w = &s->working;
    int64_t n = svm_padded(s->problem.size + 1L);
    int64_t members = svm_min(n, SVM_SUBPROBLEM_CAPACITY) + 2 * SVM_SUBPROBLEM_ALIGN;
    int64_t offers =
        svm_min(n, SVM_BUCKETS_PER_NEWCOMER * SVM_SUBPROBLEM_CAPACITY) + SVM_SPARE_BUCKETS;
    n += 2 * SVM_SUBPROBLEM_ALIGN; /* scratch also holds the padded working set */
    return SVM_CARVE(
        s->run, &s->arena, SVM_ARRAY(s->residual, n), SVM_ARRAY(s->magnitude, n),
        SVM_ARRAY(s->up, n), SVM_ARRAY(s->down, n), SVM_ARRAY(s->earlier, n),
        SVM_ARRAY(s->error, n), SVM_ARRAY(s->certified, n), SVM_ARRAY(s->stage_of, n),
        SVM_ARRAY(s->admitted.items, n), SVM_ARRAY(s->active.variables.items, n),
        SVM_ARRAY(s->active.residual, n), SVM_ARRAY(s->active.up, n), SVM_ARRAY(s->active.down, n),
        SVM_ARRAY(s->active.working, n), SVM_ARRAY(s->history.sleepers, n),
        SVM_ARRAY(s->history.logged_at, n), SVM_ARRAY(s->columns, n), SVM_ARRAY(s->rows, n),
        SVM_ARRAY(s->point_index, n), SVM_ARRAY(s->weights, n), SVM_ARRAY(s->sums, n),
        SVM_ARRAY(s->momentum.beta, n), SVM_ARRAY(s->momentum.residual, n), SVM_ARRAY(s->pairs, n),
        SVM_ARRAY(s->sum_of_pair, n), SVM_ARRAY(s->ranked, n), SVM_ARRAY(s->member_place, n),
        SVM_ARRAY(w->members.items, members), SVM_ARRAY(w->carried, members),
        SVM_ARRAY(w->beta, members), SVM_ARRAY(w->low, members), SVM_ARRAY(w->high, members),
        SVM_ARRAY(w->residual, members), SVM_ARRAY(w->moved, members),
        SVM_ARRAY(w->absent, members), SVM_ARRAY(w->columns, members),
        SVM_ARRAY(w->positions, members),
        SVM_ARRAY(w->offers[0].rises, offers), SVM_ARRAY(w->offers[0].falls, offers),
        SVM_ARRAY(w->offers[1].rises, offers), SVM_ARRAY(w->offers[1].falls, offers));
}

void svm_solver_free(svm_solver *s)
{
    svm_arena *arenas[] = {&s->arena, &s->active.rows.arena,
                           &s->column_pack.arena, &s->working.block_arena};
    for (size_t k = 0; k < sizeof arenas / sizeof *arenas; k++) svm_arena_free(arenas[k]);
    svm_cache_free(&s->cache);
    svm_graph_free(&s->graph);
    free(s->history.log);
}

static bool choose_precision(svm_solver *s)
{
    const svm_problem *p = &s->problem;
    double magnitude = 0, bound = 0;
    for (int32_t i = 0; i < p->size; i++) {
        s->magnitude[i] = svm_magnitude(s->points, &s->kernel, p->index[i]);
        magnitude = isnan(s->magnitude[i]) ? INFINITY : svm_larger(s->magnitude[i], magnitude);
        bound = svm_larger(p->high[i] - p->low[i], bound);
    }
    if (!(magnitude < LARGEST_TERM && s->points->largest_norm < LARGEST_TERM * LARGEST_TERM)) {
        svm_run_fail(s->run, SVM_OVERFLOW);
        return false;
    }
    bool single = p->size >= LEAST_FLOAT32_SIZE &&
                  svm_fits_float32(s->points, &s->kernel, magnitude) && bound < FLOAT32_WEIGHTS &&
                  svm_smaller(bound, p->tol) > 1 / FLOAT32_WEIGHTS;
    s->precision = single ? SVM_FLOAT32 : SVM_FLOAT64;
    return true;
}

/* Make the first beta feasible, and update the residuals. */
static bool start_feasibly(svm_solver *s)
{
    if (!svm_make_feasible(s, false)) return true;
    int32_t count = svm_count(&s->admitted), n_moved = 0;
    for (int32_t k = 0; k < count; k++) {
        int32_t i = s->columns[n_moved] = s->admitted.items[k];
        s->weights[n_moved] = s->earlier[k] - s->beta[i];
        n_moved += s->beta[i] != s->earlier[k];
    }
    bool moves_many = n_moved >= FILLING_SHARE * count;
    if (moves_many && s->stage == 0 && svm_graph_is_due(s, (int64_t)n_moved * count, count)) {
        if (!svm_try_graph(s)) return false;
        if (svm_has_graph(s)) return svm_start_over(s);
    }
    /* Sums other than zero start many variables at a bound, which most of them will leave. */
    if (s->problem.sum[0] == 0 || s->stage > 0 || !svm_keeping_pays(s))
        return svm_update(s, s->admitted.items, count, n_moved, s->precision);
    return svm_activate(s) && (!moves_many || svm_fill_cache(s)) && svm_activate_moved(s) &&
           svm_wake(s);
}

/* Returns the number of variables that were not admitted before, and lists them in s->rows. */
static int32_t list_admitted(svm_solver *s, int stage)
{
    int32_t count = 0, n_new = 0;
    for (int g = 0; g < 2; g++) {
        for (int32_t i = g ? s->problem.split : 0; i < (g ? s->problem.size : s->problem.split);
             i++) {
            s->admitted.items[count] = s->rows[n_new] = i;
            count += s->stage_of[i] >= stage;
            n_new += (s->stage_of[i] >= stage) & (s->stage_of[i] < s->stage);
        }
        s->admitted.start[g + 1] = count;
    }
    s->stage = stage;
    s->active.variables.start[2] = 0;
    return n_new;
}

bool svm_admit(svm_solver *s, int stage)
{
    return svm_recompute(s, s->rows, list_admitted(s, stage), s->precision);
}

bool svm_start_over(svm_solver *s)
{
    svm_cache_free(&s->cache);
    s->cache = (svm_cache){.budget = s->cache.budget};
    memset(s->member_place, 0, s->problem.size * sizeof *s->member_place);
    list_admitted(s, 0);
    return svm_renew_residuals(s) && (!svm_make_feasible(s, false) || svm_renew_residuals(s));
}

static int first_stage(const svm_solver *s)
{
    int32_t size = s->problem.size;
    int stage = 0;
    if (!s->shrinking || svm_cache_suffices(s, size)) return 0;
    while (size >> (stage + 1) >= LEAST_SUBSET) stage++;
    return stage;
}

bool svm_start(svm_solver *s, const svm_problem *problem, const svm_solution *start)
{
    s->problem = *problem;
    s->n_groups = problem->split < problem->size ? 2 : 1;
    s->beta = start->beta;
    s->steps = s->entries = 0;
    s->tried_graph = svm_has_graph(s);
    s->cycles = s->seconds_in_apply = s->squared_travel = 0;
    s->working.n_moved = s->working.n_carried = s->momentum.n_strides = 0;
    if (!allocate(s) || !choose_precision(s)) return false;
    if (problem->size != 2 * (int64_t)problem->split ||
        memcmp(problem->index, problem->index + problem->split,
               problem->split * sizeof *problem->index))
        s->pairs = s->sum_of_pair = NULL;

    bool known = start->rounding >= 0, cold = true;
    s->refining = known;
    for (int32_t i = 0; i < problem->size; i++) {
        s->residual[i] = problem->target[i] - (known ? start->outputs[i] : 0);
        s->error[i] = known ? start->rounding * s->magnitude[i] : 0;
        s->certified[i] = known ? s->beta[i] : 0;
        s->history.logged_at[i] = -1;
        svm_set_beta(s, i, s->beta[i]);
        /* The count of trailing zeros is at least k with probability 1 / 2^k. */
        s->stage_of[i] = (uint8_t)__builtin_ctzll(svm_mix(svm_pair_of(s, i) + 1) | 1ull << 32);
        cold &= s->beta[i] == 0;
    }
    s->stage = UINT8_MAX;
    if (svm_has_graph(s)) return svm_start_over(s);
    if (cold || !known) return svm_admit(s, cold ? first_stage(s) : 0) && start_feasibly(s);
    list_admitted(s, 0);
    return start_feasibly(s);
}
