/* The working set: the free variables that moved last, and the worst violators from both ends. */
#include <string.h>

#include "smo/solver.h"

int32_t svm_largest_working_set(void) { return (int32_t)TUNE("WS", 512); }

/* Mark the `wanted` unmarked variables of group g with the largest sign * (residual + shift). A
 * short list is cut back whenever it fills, which raises the bar for the rest of the scan. */
static void mark_extremes(svm_solver *s, int g, const double *shift, double sign, int32_t wanted,
                          int32_t *chosen, int32_t *n_chosen)
{
    svm_active *active = &s->active;
    svm_ranked *best = s->ranked;
    int32_t count = 0;
    double bar = -INFINITY;
    for (int32_t a = active->variables.start[g], end = active->variables.start[g + 1]; a < end; a++) {
        double key = sign * (active->residual[a] + shift[a]);
        if (!(key > bar) || active->working[a]) continue;
        best[count++] = (svm_ranked){key, a};
        if (count < 4 * wanted) continue;
        svm_select_largest(best, count, wanted);
        count = wanted;
        bar = INFINITY;
        for (int32_t k = 0; k < count; k++) bar = svm_smaller(best[k].key, bar);
    }
    svm_select_largest(best, count, wanted);
    for (int32_t k = 0; k < count && k < wanted; k++) {
        active->working[best[k].item] = true;
        chosen[(*n_chosen)++] = best[k].item;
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

void svm_choose_working_set(svm_solver *s, const svm_survey *survey)
{
    svm_working_set *working = &s->working;
    svm_active *active = &s->active;
    int32_t *chosen = s->rows, n_chosen = 0, n_active = svm_count(&active->variables);
    int32_t largest = svm_largest_working_set();
    (void)survey;
    if (working->block_is_current) return;

    /* The block costs the square of the size, so the set grows only as more variables move. */
    int32_t n_carried = (int32_t)svm_min(working->n_carried, largest * TUNE("CARRY", 0.5));
    int32_t n_new = (int32_t)svm_min(TUNE("NEW0", 64) + working->n_moved * TUNE("NEW", 1), largest - n_carried);
    if (n_active <= svm_min(largest, TUNE("WHOLE", 2) * (n_carried + n_new))) {
        for (; n_chosen < n_active; n_chosen++) chosen[n_chosen] = n_chosen;
        arrange(s, chosen, n_chosen);
        return;
    }
    for (int32_t k = 0; k < n_carried; k++) active->working[working->carried[k]] = true;
    int32_t per_end = n_new / (2 * s->n_groups);
    for (int g = 0; g < s->n_groups; g++) {
        mark_extremes(s, g, active->up, 1, per_end, chosen, &n_chosen);
        mark_extremes(s, g, active->down, -1, per_end, chosen, &n_chosen);
    }
    memcpy(chosen + n_chosen, working->carried, n_carried * sizeof *chosen);
    n_chosen += n_carried;
    for (int32_t k = 0; k < n_chosen; k++) active->working[chosen[k]] = false;
    arrange(s, chosen, n_chosen);
    memcpy(working->carried, chosen, n_chosen * sizeof *chosen);
    working->n_carried = n_chosen;
}
