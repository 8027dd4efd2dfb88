/* The working set: the worst violators from both ends, and free variables to move against.
 *
 * Those are usually the ones that moved last. But a slow problem creeps along the directions of
 * least curvature, in which nearby points move against each other, and among thousands of free
 * variables such points seldom meet. So there the set is a neighbourhood of one violator, as in
 * domain decomposition for interpolation with kernels.
 */
#include <string.h>

#include "smo/solver.h"

/* Up to this many active variables, all of them are the working set and share one block. */
enum { WHOLE_SET = 256 };
/* The block costs the square of the size, so the set grows only as more variables move: it takes a
 * least number of newcomers plus a share of the last round's moves. Cached rounds are cheap, and
 * can afford to be smaller and choosier about which columns they pay for. */
enum { LEAST_NEWCOMERS = 32, LARGEST_CACHED_SET = 384 };
static const double GROWTH = 0.9, CACHED_GROWTH = 0.4;

/* A neighbourhood's violators from each end, and the unsettled variables that call for one. */
enum { FAR_NEWCOMERS = 16, LEAST_CROWD = 1000 };

static int32_t largest_size(const svm_solver *s)
{
    /* With a graph, the block and the survey are all that a round costs. This balances them. */
    if (svm_has_graph(s))
        return (int32_t)fmin(2 * LEAST_NEWCOMERS + sqrt(s->problem.size), SVM_LARGEST_WORKING_SET);
    return s->active.cached ? LARGEST_CACHED_SET : SVM_LARGEST_WORKING_SET;
}

static int32_t n_carried(const svm_solver *s)
{
    return (int32_t)svm_min(s->working.n_carried, largest_size(s) / 2);
}

int32_t svm_newcomers_per_end(const svm_solver *s)
{
    double wanted =
        LEAST_NEWCOMERS + s->working.n_moved * (s->active.cached ? CACHED_GROWTH : GROWTH);
    int64_t count = svm_max((int64_t)wanted, svm_least_columns(s->points));
    return (int32_t)svm_min(count, largest_size(s) - n_carried(s)) / (2 * s->n_groups);
}

/* Add the best `wanted` offers to the chosen, unless they are there already or cannot move. */
static void take_best(svm_solver *s, svm_ranked *offers, int32_t count, int32_t wanted,
                      int32_t *chosen, int32_t *n_chosen)
{
    int32_t n_open = 0;
    for (int32_t k = 0; k < count; k++) {
        offers[n_open] = offers[k];
        n_open += (offers[k].key > -INFINITY) & !s->active.working[offers[k].item];
    }
    svm_select_largest(offers, n_open, wanted);
    for (int32_t k = 0; k < n_open && k < wanted; k++) {
        s->active.working[offers[k].item] = true;
        chosen[(*n_chosen)++] = offers[k].item;
    }
}

/* List the chosen variables by group, each padded to whole vectors. */
static void arrange(svm_solver *s, const int32_t *chosen, int32_t n_chosen)
{
    svm_set *members = &s->working.members;
    const int32_t *start = s->active.variables.start;
    int32_t count = 0;
    for (int g = 0; g < 2; g++) {
        for (int32_t k = 0; k < n_chosen; k++)
            if (chosen[k] >= start[g] && chosen[k] < start[g + 1])
                members->items[count++] = chosen[k];
        while (count % SVM_SUBPROBLEM_ALIGN) members->items[count++] = -1;
        members->start[g + 1] = count;
    }
}

/* Fill up the chosen with the unsettled variables at the least angle to one of them. */
static bool take_neighbours(svm_solver *s, int32_t *chosen, int32_t *n_chosen)
{
    const svm_active *active = &s->active;
    const svm_set *set = &active->variables;
    int32_t centre = chosen[svm_mix(s->steps) % *n_chosen], count = 0;
    memset(s->sums, 0, svm_padded(svm_count(set)) * sizeof *s->sums);
    s->weights[0] = 1;
    if (!svm_add_active(s, &centre, 1, s->sums)) return false;
    for (int g = 0; g < s->n_groups; g++) {
        for (int32_t a = set->start[g]; a < set->start[g + 1]; a++) {
            double excess = active->residual[a] - s->level[g];
            s->ranked[count] = (svm_ranked){fabs(s->sums[a]) / s->magnitude[set->items[a]], a};
            count += (excess + active->up[a] >= 0) | (excess + active->down[a] <= 0);
        }
    }
    take_best(s, s->ranked, count, largest_size(s) - *n_chosen, chosen, n_chosen);
    return true;
}

bool svm_choose_working_set(svm_solver *s, const svm_survey *survey)
{
    svm_working_set *working = &s->working;
    svm_active *active = &s->active;
    int32_t *chosen = s->rows, n_chosen = 0, n_active = svm_count(&active->variables);
    bool local = svm_is_slow(s, survey) && survey->n_unsettled > LEAST_CROWD;
    int32_t n_old = local ? 0 : n_carried(s);
    int32_t per_end = local ? FAR_NEWCOMERS : svm_newcomers_per_end(s);
    working->is_neighbourhood = local;
    if (n_active <= svm_max(WHOLE_SET, n_old + 2 * s->n_groups * per_end)) {
        for (; n_chosen < n_active; n_chosen++) chosen[n_chosen] = n_chosen;
        arrange(s, chosen, n_chosen);
        return true;
    }
    for (int32_t k = 0; k < n_old; k++) active->working[working->carried[k]] = true;
    for (int g = 0; g < s->n_groups; g++) {
        svm_offers *offers = &working->offers[g];
        take_best(s, offers->rises, offers->count, per_end, chosen, &n_chosen);
        take_best(s, offers->falls, offers->count, per_end, chosen, &n_chosen);
    }
    if (local && n_chosen > 0 && !take_neighbours(s, chosen, &n_chosen)) return false;
    memcpy(chosen + n_chosen, working->carried, n_old * sizeof *chosen);
    n_chosen += n_old;
    for (int32_t k = 0; k < n_chosen; k++) active->working[chosen[k]] = false;
    arrange(s, chosen, n_chosen);
    memcpy(working->carried, chosen, n_chosen * sizeof *chosen);
    working->n_carried = n_chosen;
    return true;
}
