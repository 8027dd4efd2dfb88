/* Moves of beta that take no kernel values: the worst violators go straight to their bounds. */
#include "smo/solver.h"

/* The share of the expected moves to make unseen; the others lie too near the margin to guess. */
static const double GUESSED_SHARE = 0.85;

/* Move the sum of group g by `deficit`, through the variables that gain most or lose least. */
static void shift_sum(svm_solver *s, int g, double deficit, double noise)
{
    const svm_problem *p = &s->problem;
    double sign = deficit > 0 ? 1 : -1, missing = fabs(deficit);
    const double *stop = deficit > 0 ? p->high : p->low;
    int32_t begin = 0, end = 0;
    for (int32_t k = s->admitted.start[g]; k < s->admitted.start[g + 1]; k++) {
        int32_t i = s->admitted.items[k];
        if (s->beta[i] != stop[i])
            s->ranked[end++] = (svm_ranked){deficit > 0 ? svm_rise(s, i) : -svm_fall(s, i), i};
    }
    /* Bisect for the best variables whose room just covers the deficit. */
    while (end - begin > 1) {
        int32_t middle = begin + (end - begin) / 2;
        svm_select_largest(s->ranked + begin, end - begin, middle - begin);
        double room = 0;
        for (int32_t k = begin; k < middle; k++)
            room += fabs(stop[s->ranked[k].item] - s->beta[s->ranked[k].item]);
        if (room >= missing) {
            end = middle;
            continue;
        }
        for (; begin < middle; begin++)
            svm_set_beta(s, s->ranked[begin].item, stop[s->ranked[begin].item]);
        missing -= room;
    }
    if (begin == end) return;
    int32_t i = s->ranked[begin].item;
    if (fabs(stop[i] - s->beta[i]) <= missing + noise) svm_set_beta(s, i, stop[i]);
    else if (missing > noise) svm_set_beta(s, i, s->beta[i] + sign * missing);
}

/* Clip beta to its bounds, and give each group its share of the sum. */
static void restore_sums(svm_solver *s)
{
    const svm_problem *p = &s->problem;
    const svm_set *admitted = &s->admitted;
    for (int g = 0; g < s->n_groups; g++) {
        double sum = 0, scale = 0, room = 0, whole_room = 0;
        for (int32_t k = admitted->start[g]; k < admitted->start[g + 1]; k++) {
            int32_t i = admitted->items[k];
            double beta = s->beta[i];
            if (beta > p->high[i] * (1 - SVM_RESIDUE)) beta = p->high[i];
            if (beta < p->low[i] * (1 - SVM_RESIDUE)) beta = p->low[i];
            if (beta != s->beta[i]) svm_set_beta(s, i, beta);
            sum += beta, scale += fabs(beta), room += p->high[i] - p->low[i];
        }
        for (int32_t i = g ? p->split : 0; p->sum[g] != 0 && i < (g ? p->size : p->split); i++)
            whole_room += p->high[i] - p->low[i];
        double deficit = (whole_room > 0 ? p->sum[g] * (room / whole_room) : 0) - sum;
        double noise = SVM_RESIDUE * (scale + fabs(deficit)) / 4;
        if (fabs(deficit) > noise) shift_sum(s, g, deficit, noise);
    }
}

/* When a subset doubles, about as much of the new beta ends at the bounds as of the old. Where the
 * sum is not zero, restoring it has this effect. */
static void repeat_bounded(svm_solver *s)
{
    const svm_problem *p = &s->problem;
    double at_high = 0, at_low = 0, rising = 0, falling = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t i = s->admitted.items[k];
        double beta = s->beta[i];
        at_high += beta == p->high[i] ? beta : 0;
        at_low -= beta == p->low[i] ? beta : 0;
        rising += beta == 0 && svm_rise(s, i) > s->level[0] ? p->high[i] : 0;
        falling -= beta == 0 && svm_fall(s, i) < s->level[0] ? p->low[i] : 0;
    }
    double amount = svm_smaller(GUESSED_SHARE * svm_smaller(at_high, at_low),
                                svm_smaller(rising, falling));
    if (amount == 0) return;
    shift_sum(s, 0, amount, SVM_RESIDUE * amount);
    shift_sum(s, 0, -amount, SVM_RESIDUE * amount);
}

bool svm_make_feasible(svm_solver *s, bool guessing)
{
    const svm_set *admitted = &s->admitted;
    for (int32_t k = 0; k < svm_count(admitted); k++) s->earlier[k] = s->beta[admitted->items[k]];
    if (guessing && s->problem.sum[0] == 0) repeat_bounded(s);
    restore_sums(s);
    for (int32_t k = 0; k < svm_count(admitted); k++)
        if (s->beta[admitted->items[k]] != s->earlier[k]) return true;
    return false;
}
