/* Momentum for ill-conditioned problems.
 *
 * Rounds soon remove the rough part of the error, and then creep along directions of little
 * curvature. So after each stride of rounds, repeat a share of the move since the last stride, on
 * Nesterov's schedule, and start over when the objective rises (O'Donoghue and Candes 2015). The
 * residuals are linear in beta, so only variables that meet a bound cost kernel values.
 */
#include "smo/solver.h"

/* Steps in a stride, for each unsettled variable. */
static const double STRIDE_STEPS = 1.2;
enum { LEAST_STRIDE = 32 };
/* The share after k strides is k / (k + DELAY), up to a limit that bounds the growth of errors. */
static const double DELAY = 1.5, LARGEST_SHARE = 0.85;
/* A leap that loses more than this many strides' gain is taken back. */
static const double LARGEST_LOSS = 1.5;
/* A leap widens the gap for a while, so none is taken this near the goal. */
static const double NEAR_GOAL = 1.5;

/* The objective here less the objective at the anchor; exact for a quadratic. */
static double change_of_objective(const svm_solver *s)
{
    const svm_momentum *momentum = &s->momentum;
    const svm_set *active = &s->active.variables;
    double change = 0;
    for (int g = 0; g < s->n_groups; g++) {
        for (int32_t a = active->start[g]; a < active->start[g + 1]; a++) {
            double beta = s->beta[active->items[a]], before = momentum->beta[a];
            double slope = (s->active.residual[a] + momentum->residual[a]) / 2 - s->level[g];
            change += s->problem.epsilon * (fabs(beta) - fabs(before)) - slope * (beta - before);
        }
    }
    return change;
}

/* Move a free variable as far towards `wanted` as its bounds and the kink allow. */
static double clipped(const svm_solver *s, int32_t i, double beta, double wanted)
{
    bool kink = s->problem.epsilon > 0;
    double low = kink && beta > 0 ? 0 : s->problem.low[i];
    double high = kink && beta < 0 ? 0 : s->problem.high[i];
    return svm_larger(low, svm_smaller(high, wanted));
}

/* Extrapolate group g into `next`. What bounds take from its sum is given back by the free
 * variables, in small parts. Returns false if they lack the room. */
static bool extrapolate(svm_solver *s, int g, double share, double *next)
{
    const svm_set *active = &s->active.variables;
    double missing = 0, part = 0;
    for (int32_t a = active->start[g]; a < active->start[g + 1]; a++) {
        int32_t i = active->items[a];
        double beta = s->beta[i], wanted = beta + share * (beta - s->momentum.beta[a]);
        next[a] = s->active.up[a] == s->active.down[a] ? clipped(s, i, beta, wanted) : beta;
        missing += wanted - next[a];
        part = svm_larger(fabs(wanted - next[a]), part);
    }
    part /= 4;
    for (int32_t a = active->start[g]; a < active->start[g + 1] && missing != 0; a++) {
        if (s->active.up[a] != s->active.down[a]) continue;
        double gift = svm_larger(-part, svm_smaller(part, missing)), wanted = next[a] + gift;
        if (clipped(s, active->items[a], s->beta[active->items[a]], wanted) != wanted) continue;
        next[a] = wanted;
        missing -= gift;
    }
    return missing == 0;
}

static void drop_anchor(svm_solver *s)
{
    s->momentum.anchored = true;
    for (int32_t a = 0; a < svm_count(&s->active.variables); a++) {
        s->momentum.beta[a] = s->beta[s->active.variables.items[a]];
        s->momentum.residual[a] = s->active.residual[a];
    }
}

/* Anchor here, and move on to `next`. */
static bool leap(svm_solver *s, double share, const double *next)
{
    svm_momentum *momentum = &s->momentum;
    svm_active *active = &s->active;
    int32_t n_columns = 0;
    for (int32_t a = 0; a < svm_count(&active->variables); a++) {
        int32_t i = active->variables.items[a];
        double beta = s->beta[i], residual = active->residual[a];
        double wanted = beta + share * (beta - momentum->beta[a]);
        active->residual[a] += share * (residual - momentum->residual[a]);
        momentum->beta[a] = beta;
        momentum->residual[a] = residual;
        if (next[a] != beta && !svm_move(s, a, next[a])) return false;
        s->rows[n_columns] = a;
        s->weights[n_columns] = wanted - next[a];
        n_columns += next[a] != wanted;
    }
    return svm_add_active(s, s->rows, n_columns, active->residual);
}

void svm_reset_momentum(svm_solver *s)
{
    s->momentum.steps_at_anchor = s->steps;
    s->momentum.anchored = false;
}

static bool return_to_anchor(svm_solver *s)
{
    for (int32_t a = 0; a < svm_count(&s->active.variables); a++) {
        double beta = s->momentum.beta[a];
        s->active.residual[a] = s->momentum.residual[a];
        if (s->beta[s->active.variables.items[a]] != beta && !svm_move(s, a, beta)) return false;
    }
    s->momentum.n_strides /= 2;
    return true;
}

bool svm_gain_momentum(svm_solver *s, svm_survey *survey, double goal)
{
    svm_momentum *momentum = &s->momentum;
    if (!svm_is_slow(s, survey) ||
        s->steps - momentum->steps_at_anchor < STRIDE_STEPS * survey->n_unsettled + LEAST_STRIDE)
        return true;
    momentum->steps_at_anchor = s->steps;
    double gain = momentum->anchored ? -change_of_objective(s) : 0, *next = s->sums;
    momentum->n_strides = gain < 0 ? 0 : momentum->n_strides + 1;
    double share = fmin(momentum->n_strides / (momentum->n_strides + DELAY), LARGEST_SHARE);
    if (gain <= 0 || survey->gap < NEAR_GOAL * goal || !extrapolate(s, 0, share, next) ||
        !extrapolate(s, 1, share, next)) {
        drop_anchor(s);
        return true;
    }
    if (!leap(s, share, next)) return false;
    if (change_of_objective(s) > LARGEST_LOSS * gain && !return_to_anchor(s)) return false;
    *survey = svm_survey_active(s);
    return true;
}
