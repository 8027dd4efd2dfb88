/* The state of the SMO solver, and its parts. svmcore.h states the problem.
 *
 * The solver keeps residual = target - K beta for nested sets of variables:
 *
 *   all          start.c        a growing random subset is admitted; the others have beta = 0
 *   admitted     shrinking.c    those far from moving sleep, and catch up when they wake
 *   active       round.c        their residuals follow every round
 *   working set  working_set.c  a few hundred, optimised together by simd/subproblem.c
 *
 * solve.c is the loop around them, momentum.c speeds up its slow phases, sparse_kernel.c serves
 * narrow kernels, and certificate.c has the last word. A function that returns false has stopped
 * the run.
 */
#ifndef SVM_SOLVER_H
#define SVM_SOLVER_H

#include <math.h>

#include "kernel/cache.h"
#include "kernel/graph.h"
#include "kernel/model.h"
#include "kernel/operator.h"
#include "runtime/pool.h"
#include "simd/scan.h"
#include "simd/subproblem.h"

enum {
    /* Its float32 block about fills an L2 cache. */
    SVM_LARGEST_WORKING_SET = 640,
    SVM_MOST_SPARE_BYTES = 32 << 20, /* for a pack of rows that only saves time */
    SVM_MAX_EPOCHS = 48,
    SVM_SLOW_STEPS = 12,          /* ordinary problems settle a variable in about five */
    SVM_BUCKETS_PER_NEWCOMER = 3, /* then about 85% of the very worst violators are found */
};

/* A proven error of this share of tol needs no second look. */
#define SVM_NEGLIGIBLE_SHARE 0.01

/* Increasing numbers; group g is items[start[g]] up to items[start[g + 1]]. */
typedef struct {
    int32_t *items, start[3];
} svm_set;

static inline int32_t svm_count(const svm_set *set) { return set->start[2]; }

typedef struct {
    svm_set variables;
    double *residual, *up, *down; /* the solver's, by position in the set */
    bool *working;
    svm_pack rows;
    bool packed, cached;
    svm_precision precision;
} svm_active;

/* What sleepers have missed. An epoch begins whenever some fall asleep, and logs the old beta of
 * each variable that then moves. */
typedef struct {
    int32_t *sleepers, n_sleepers;
    struct svm_change { int32_t variable; double beta; } *log;
    int64_t log_length, log_capacity, *logged_at;
    struct { int32_t first_sleeper; int64_t first_change; } epochs[SVM_MAX_EPOCHS];
    int n_epochs;
} svm_history;

typedef struct {
    svm_set members;  /* active positions; each group is padded with -1 */
    int32_t *carried; /* the last round's members that are still free, newest first */
    int32_t n_carried, n_moved;
    svm_offers offers[2]; /* each group's candidates, from the last survey */
    double *beta, *low, *high, *residual;
    int32_t *positions; /* the members, with a real position in place of the padding */
    int32_t *moved, *absent;
    void **columns;
    char *block;
    int32_t stride;
    bool block_is_current; /* the members are all the active variables, as in the last round */
    bool is_neighbourhood;
    svm_arena block_arena;
} svm_working_set;

typedef struct {
    double *beta, *residual; /* the anchor: where the last stride ended, by active position */
    int64_t steps_at_anchor;
    int32_t n_strides; /* since the schedule started over */
    bool anchored;
} svm_momentum;

typedef struct {
    double max_rise[2], min_fall[2], gap;
    int32_t n_unsettled; /* variables that are free, or would move at the current level */
} svm_survey;

typedef struct {
    svm_run *run;
    const svm_points *points;
    svm_kernel kernel;
    bool shrinking, polishing;

    svm_problem problem;
    int n_groups;
    svm_precision precision;
    double *beta, *residual, *magnitude;
    double *up, *down; /* rise = residual + up and fall = residual + down */
    double level[2]; /* the estimate of each group's multiplier */

    uint8_t *stage_of; /* a variable is admitted once `stage` has fallen to this */
    int stage;
    svm_set admitted;
    svm_active active;
    svm_history history;
    svm_working_set working;
    svm_momentum momentum;
    svm_cache cache;
    svm_graph graph;
    double graph_budget; /* in bytes */
    bool tried_graph;
    int32_t *member_place; /* with a graph: one more than a variable's place in the block, or 0 */

    /* The rounding error of residual i is at most error[i] plus what has come since `certified`. */
    double *error, *certified, squared_travel;
    bool refining; /* whether `certified` is a solution so far, and not merely zero */

    int64_t steps, entries;
    double cycles, seconds_in_apply; /* `cycles` is the cost model's count of the work done */

    /* Scratch: a list of columns with weights, a list of rows with sums, and a ranking. */
    int32_t *columns, *rows, *point_index;
    double *weights, *sums, *earlier; /* `earlier` keeps values to compare new ones with */
    int32_t *pairs, *sum_of_pair; /* NULL unless both groups run over the same points */
    svm_ranked *ranked;
    svm_pack column_pack;
    svm_arena arena;
} svm_solver;

static inline void svm_set_beta(svm_solver *s, int32_t i, double beta)
{
    double epsilon = s->problem.epsilon;
    s->beta[i] = beta;
    s->up[i] = beta >= s->problem.high[i] ? -INFINITY : beta >= 0 ? -epsilon : epsilon;
    s->down[i] = beta <= s->problem.low[i] ? INFINITY : beta > 0 ? -epsilon : epsilon;
}

static inline double svm_rise(const svm_solver *s, int32_t i)
{
    return s->residual[i] + s->up[i];
}
static inline double svm_fall(const svm_solver *s, int32_t i)
{
    return s->residual[i] + s->down[i];
}
static inline bool svm_is_free(const svm_solver *s, int32_t i) { return s->up[i] == s->down[i]; }

static inline bool svm_has_graph(const svm_solver *s) { return s->graph.values != NULL; }

/* Where both groups run over the same points, as in NuSVR, a point's two variables are a pair. */
static inline int32_t svm_pair_of(const svm_solver *s, int32_t i)
{
    return s->sum_of_pair && i >= s->problem.split ? i - s->problem.split : i;
}

/* The gap to reach. Relative to a margin, that changes as the levels do. */
static inline double svm_tolerance(const svm_solver *s)
{
    return s->problem.tol * (s->problem.relative_tol ? (s->level[1] - s->level[0]) / 2 : 1);
}

/* Whether the problem has proved ill-conditioned, by its steps for each unsettled variable. */
static inline bool svm_is_slow(const svm_solver *s, const svm_survey *survey)
{
    return s->steps >= (int64_t)SVM_SLOW_STEPS * survey->n_unsettled;
}

/* Unlike fmax and fmin these compile to one instruction. They return b if either is NaN. */
static inline double svm_larger(double a, double b) { return a > b ? a : b; }
static inline double svm_smaller(double a, double b) { return a < b ? a : b; }

/* ---- solve.c ---- */
bool svm_solve_one(svm_solver *s, const svm_problem *problem, svm_solution *solution);

/* ---- start.c ---- */
bool svm_start(svm_solver *s, const svm_problem *problem, const svm_solution *start);
/* Admit the variables of this stage. */
bool svm_admit(svm_solver *s, int stage);
/* With a new graph, admit all variables and drop what it replaces. */
bool svm_start_over(svm_solver *s);
void svm_solver_free(svm_solver *s);

/* ---- sums.c ---- */
/* Make beta feasible, if `guessing` with moves of the variables that have just been admitted. No
 * residual follows yet: `earlier` lists the admitted's old beta. Returns whether any differs. */
bool svm_make_feasible(svm_solver *s, bool guessing);

/* ---- survey.c ---- */
/* Needs every admitted variable awake. Also sets the levels. */
svm_survey svm_survey_admitted(svm_solver *s);
/* Also gathers the candidates for the next working set. */
svm_survey svm_survey_active(svm_solver *s);

/* ---- residuals.c ---- */
/* The points behind these variables, in scratch space. */
const int32_t *svm_points_of(svm_solver *s, const int32_t *variables, int32_t count);
/* Add K(variables, scratch columns) times the scratch weights to their residuals. */
bool svm_update(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_columns,
                svm_precision precision);
/* Compute these residuals from scratch, and not by a graph. */
bool svm_recompute(svm_solver *s, const int32_t *variables, int32_t count, svm_precision precision);
/* Compute all admitted residuals from scratch, and forget their errors. */
bool svm_renew_residuals(svm_solver *s);
/* out += K(active, these active positions) times the scratch weights; `out` is padded. */
bool svm_add_active(svm_solver *s, const int32_t *positions, int32_t count, double *out);
/* Store K(variables, scratch columns) at the working set's `columns`. */
bool svm_fill_columns(svm_solver *s, const int32_t *variables, int32_t count, int32_t n_columns);
/* Have the cache hold the columns at these distinct active positions. */
bool svm_fetch_columns(svm_solver *s, const int32_t *positions, int32_t count);
/* Fill the whole cache from half of its entries, if it has the room. */
bool svm_fill_cache(svm_solver *s);
/* Do so if most columns will be needed. */
bool svm_complete_cache(svm_solver *s, int32_t n_unsettled);
/* Whether `count` active variables should have their columns cached. */
bool svm_cache_pays(const svm_solver *s, int32_t count);
/* Whether the cache is also likely to hold all the columns that they will need. */
bool svm_cache_suffices(const svm_solver *s, int32_t count);
/* Whether `count` variables' product with their own block of K is quicker from half of it. */
bool svm_symmetry_pays(const svm_solver *s, int32_t count);
/* Whether even the columns of a starting point should go through the cache. */
bool svm_keeping_pays(const svm_solver *s);

/* ---- sparse_kernel.c ---- */
/* Whether a graph is yet to be tried, and so many kernel values, spent or sure to be, call for one.
 */
bool svm_graph_is_due(const svm_solver *s, int64_t entries, int32_t n_unsettled);
/* Build one if that pays. The caller must then call svm_start_over. */
bool svm_try_graph(svm_solver *s);
/* out += K(all variables, these) times the scratch weights. */
void svm_add_by_graph(svm_solver *s, const int32_t *variables, int32_t count, double *out);
/* Fill the working set's block. */
void svm_block_by_graph(svm_solver *s);

/* ---- shrinking.c ---- */
/* With every admitted variable awake, make the unsettled ones and their neighbours active. */
bool svm_activate(svm_solver *s);
/* The same after svm_make_feasible: its moves are active too, and enter the residuals. */
bool svm_activate_moved(svm_solver *s);
/* Put more variables to sleep if that pays, and then renew the survey. */
bool svm_shrink(svm_solver *s, svm_survey *survey);
/* Set beta at an active position; the caller updates the active residuals. */
bool svm_move(svm_solver *s, int32_t position, double beta);
/* Bring the residual of every admitted variable up to date. */
bool svm_wake(svm_solver *s);

/* ---- working_set.c ---- */
bool svm_choose_working_set(svm_solver *s, const svm_survey *survey);
/* How many violators the next working set takes from each end of each group. */
int32_t svm_newcomers_per_end(const svm_solver *s);

/* ---- round.c ---- */
bool svm_round(svm_solver *s, const svm_survey *survey, double goal, int64_t max_steps);

/* ---- momentum.c ---- */
void svm_reset_momentum(svm_solver *s);
/* At the end of a stride, leap ahead and renew the survey. */
bool svm_gain_momentum(svm_solver *s, svm_survey *survey, double goal);

/* ---- certificate.c ---- */
/* Whether the search is in float32, and its errors rival the differences that shape the solution,
 * or the gap from which it is refining; that is infinite if it is not. */
bool svm_float32_is_lost(svm_solver *s, double refined_gap);
bool svm_switch_to_float64(svm_solver *s);
/* The least gap that float64 can tell from zero at this beta. */
double svm_resolution(const svm_solver *s);
/* With every variable awake, recompute in float64 each residual that could decide whether the gap
 * is within tol. `widest_gap` is the most that the gap can be, given the errors that remain. */
bool svm_certify(svm_solver *s, double tol, double *widest_gap);

#endif
