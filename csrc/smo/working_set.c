/* The working set: the free variables that moved last, and the worst violators from both ends. */
#include <string.h>

#include "smo/solver.h"

int32_t svm_largest_working_set(void) { return (int32_t)TUNE("WS", 512); }

static int32_t n_carried(const svm_solver *s)
{
    return (int32_t)svm_min(s->working.n_carried, svm_largest_working_set() * TUNE("CARRY", 0.5));
}

/* The block costs the square of the size, so the set grows only as more variables move. */
int32_t svm_newcomers_per_end(const svm_solver *s)
{
    double wanted = TUNE("NEW0", 32) + s->working.n_moved * TUNE("NEW", 0.7);
    if (s->active.cached) wanted = TUNE("CNEW0", 32) + s->working.n_moved * TUNE("CNEW", 0.5);
    wanted = fmax(wanted, svm_least_columns(s->points));
    return (int32_t)svm_min((int64_t)wanted, svm_largest_working_set() - n_carried(s)) / (2 * s->n_groups);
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
            if (chosen[k] >= start[g] && chosen[k] < start[g + 1]) members->items[count++] = chosen[k];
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
    if (n_active <= svm_min(svm_largest_working_set(), TUNE("WHOLE", 2) * (n_old + 2 * s->n_groups * per_end))) {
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
