/* The working set: the free variables that moved last, and the worst violators from both ends. */
#include <string.h>

#include "smo/solver.h"

/* Up to this many active variables, all of them are the working set and share one block. */
enum { WHOLE_SET = 256 };
/* The block costs the square of the size, so the set grows only as more variables move: it takes a
 * least number of newcomers plus a share of the last round's moves. Cached rounds are cheap, and
 * can afford to be smaller and choosier about which columns they pay for. */
enum { LEAST_NEWCOMERS = 32, LARGEST_CACHED_SET = 384 };
static const double GROWTH = 0.9, CACHED_GROWTH = 0.4;

static int32_t largest_size(const svm_solver *s)
{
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

void svm_choose_working_set(svm_solver *s)
{
    svm_working_set *working = &s->working;
    svm_active *active = &s->active;
    int32_t *chosen = s->rows, n_chosen = 0, n_active = svm_count(&active->variables);
    int32_t n_old = n_carried(s), per_end = svm_newcomers_per_end(s);
    if (n_active <= svm_max(WHOLE_SET, n_old + 2 * s->n_groups * per_end)) {
        for (; n_chosen < n_active; n_chosen++) chosen[n_chosen] = n_chosen;
        arrange(s, chosen, n_chosen);
        return;
    }
    for (int32_t k = 0; k < n_old; k++) active->working[working->carried[k]] = true;
    for (int g = 0; g < s->n_groups; g++) {
        svm_offers *offers = &working->offers[g];
        take_best(s, offers->rises, offers->count, per_end, chosen, &n_chosen);
        take_best(s, offers->falls, offers->count, per_end, chosen, &n_chosen);
    }
    memcpy(chosen + n_chosen, working->carried, n_old * sizeof *chosen);
    n_chosen += n_old;
    for (int32_t k = 0; k < n_chosen; k++) active->working[chosen[k]] = false;
    arrange(s, chosen, n_chosen);
    memcpy(working->carried, chosen, n_chosen * sizeof *chosen);
    working->n_carried = n_chosen;
}
