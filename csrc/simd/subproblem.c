/* SMO with second-order pair selection (Fan, Chen and Lin 2005).
 *
 * A step raises the variable i with the largest rise, and lowers the j of the same group that
 * gains most, (rise(i) - fall(j))^2 / (K(i,i) + K(j,j) - 2 K(i,j)). Zero acts as one more bound
 * where |b| has its kink. Residuals are kept relative to the level and in units of the gap, so
 * float32 resolves them however small the gap is.
 */
#include "simd/subproblem.h"

#include <math.h>

#include "simd/vector.h"

enum { CAPACITY = SVM_SUBPROBLEM_CAPACITY };

#define BLOCKED ((real)1e30)
#define LEAST_CURVATURE ((real)(SVM_BITS == 32 ? 1e-30 : 1e-290))
/* Stop for a rescaling if the gap grows this much, as an indefinite kernel can make it. */
#define LARGEST_GAP 1e3
/* Selection gives up the low bits, so this is as far as one call can shrink the gap. */
#define SMALLEST_GAP (SVM_BITS == 32 ? 1e-3 : 1e-9)

typedef struct {
    /* rise = residual + up and fall = residual + down */
    _Alignas(64) real residual[CAPACITY], up[CAPACITY], down[CAPACITY], diagonal[CAPACITY];
    double side[CAPACITY]; /* the slope of epsilon |b| that `residual` already includes */
    svm_subproblem *problem;
    double per_gap;
} state;

INLINE void set_directions(state *s, int32_t i)
{
    const svm_subproblem *p = s->problem;
    double beta = p->beta[i], epsilon = p->epsilon;
    double up = (s->side[i] - (beta >= 0 ? epsilon : -epsilon)) * s->per_gap;
    double down = (s->side[i] - (beta > 0 ? epsilon : -epsilon)) * s->per_gap;
    s->up[i] = beta < p->high[i] && up > -BLOCKED ? (real)up : -BLOCKED;
    s->down[i] = beta > p->low[i] && down < BLOCKED ? (real)down : BLOCKED;
}

static void begin(state *s, svm_subproblem *p)
{
    s->problem = p;
    s->per_gap = 1 / p->gap;
    for (int g = 0; g < p->n_groups; g++) {
        for (int32_t i = p->group_start[g]; i < p->group_start[g + 1]; i++) {
            double residual = p->residual[i] - p->level[g];
            s->side[i] = copysign(p->epsilon, p->beta[i] != 0 ? p->beta[i] : residual);
            residual = (residual - s->side[i]) * s->per_gap;
            s->residual[i] = (real)(fabs(residual) < 1e20 ? residual : copysign(1e20, residual));
            s->diagonal[i] = ((const real *)p->block)[(int64_t)i * p->stride + i];
            set_directions(s, i);
        }
    }
}

/* An argmax is a plain max once each value carries its index in its low bits. */
INLINE vec tagged(vec values, vec_whole index)
{
    return (vec)(((vec_whole)values & ~(whole)(CAPACITY - 1)) | index);
}

INLINE int32_t tag_of_largest(vec values)
{
    real largest = largest_lane(values);
    whole bits;
    memcpy(&bits, &largest, sizeof bits);
    return (int32_t)(bits & (CAPACITY - 1));
}

INLINE vec_whole indices_from(int32_t first)
{
    static const whole counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec_whole index;
    memcpy(&index, counting, sizeof index);
    return index + first;
}

/* residual -= step (K(i, .) - K(j, .)) on [begin, end). Returns the index of the largest rise. */
INLINE int32_t update(state *s, const real *row_i, const real *row_j, real step, int32_t begin,
                      int32_t end)
{
    vec best = splat(-REAL_MAX);
    vec_whole index = indices_from(begin);
    for (int32_t k = begin; k < end; k += LANES, index += LANES) {
        vec residual =
            multiply_add(load(row_j + k) - load(row_i + k), splat(step), load(s->residual + k));
        store(s->residual + k, residual);
        best = larger(best, tagged(residual + load(s->up + k), index));
    }
    return tag_of_largest(best);
}

/* The best partner for i in [begin, end), and the largest rise(i) - fall there. */
INLINE int32_t choose_partner(const state *s, int32_t i, const real *row_i, real least_curvature,
                              int32_t begin, int32_t end, real *gap)
{
    vec rise = splat(s->residual[i] + s->up[i]), diagonal = splat(s->diagonal[i]);
    vec best = splat(0), widest = splat(0);
    vec_whole index = indices_from(begin);
    for (int32_t k = begin; k < end; k += LANES, index += LANES) {
        vec slope = larger(splat(0), rise - (load(s->residual + k) + load(s->down + k)));
        vec curvature = multiply_add(load(row_i + k), splat(-2), diagonal + load(s->diagonal + k));
        widest = larger(widest, slope);
        best =
            larger(best, tagged(slope * slope / larger(curvature, splat(least_curvature)), index));
    }
    *gap = largest_lane(widest);
    return tag_of_largest(best);
}

/* beta + step, but exactly `stop` if that is reached up to rounding. */
INLINE double advance(double beta, double step, double stop)
{
    double slack = SVM_RESIDUE * (fabs(beta) + fabs(step));
    return fabs(stop - beta) <= fabs(step) + slack ? stop : beta + step;
}

/* Move i up and j down by the best feasible step, and return it; 0 if it is lost to rounding. */
INLINE double take_step(state *s, int32_t i, int32_t j, double unconstrained)
{
    svm_subproblem *p = s->problem;
    double beta_i = p->beta[i], beta_j = p->beta[j];
    double stop_i = p->epsilon > 0 && beta_i < 0 ? 0 : p->high[i];
    double stop_j = p->epsilon > 0 && beta_j > 0 ? 0 : p->low[j];
    double room = stop_i - beta_i < beta_j - stop_j ? stop_i - beta_i : beta_j - stop_j;
    double step = unconstrained < room ? unconstrained : room;
    if (!(step > 0)) return 0;
    p->beta[i] = advance(beta_i, step, stop_i);
    p->beta[j] = advance(beta_j, -step, stop_j);
    set_directions(s, i);
    set_directions(s, j);
    return p->beta[i] != beta_i || p->beta[j] != beta_j ? step : 0;
}

int64_t SVM_NAME(svm_solve_subproblem)(svm_subproblem *p)
{
    state s;
    begin(&s, p);
    const int32_t *start = p->group_start;
    const real *block = p->block, *row_i = block, *row_j = block;
    real goal = (real)fmax(p->goal * s.per_gap, SMALLEST_GAP), scaled_step = 0;
    double middle[2] = {0, 0};
    int64_t steps = 0;
    /* The groups take turns until none of them can step. */
    for (int g = 0, idle = 0; idle < p->n_groups && steps < p->max_steps; g = p->n_groups - 1 - g) {
        if (p->n_groups == 2) update(&s, row_i, row_j, scaled_step, start[1 - g], start[2 - g]);
        int32_t i = update(&s, row_i, row_j, scaled_step, start[g], start[g + 1]);
        scaled_step = 0;
        idle++;
        if (i < start[g] || i >= start[g + 1] || s.up[i] == -BLOCKED) continue;

        row_i = block + (int64_t)i * p->stride;
        real least = REAL_EPSILON * (real)fabs(s.diagonal[i]) + LEAST_CURVATURE, gap;
        int32_t j = choose_partner(&s, i, row_i, least, start[g], start[g + 1], &gap);
        if (!(gap < LARGEST_GAP)) break;
        real rise = s.residual[i] + s.up[i];
        middle[g] = rise - gap / 2;
        if (gap <= goal || j < start[g] || j >= start[g + 1]) continue;

        row_j = block + (int64_t)j * p->stride;
        real curvature = s.diagonal[i] + s.diagonal[j] - 2 * row_i[j];
        real newton =
            (rise - (s.residual[j] + s.down[j])) / (curvature > least ? curvature : least);
        double step = take_step(&s, i, j, newton * p->gap);
        if (step == 0) continue;
        scaled_step = (real)(step * s.per_gap);
        steps++;
        idle = 0;
    }
    for (int g = 0; g < p->n_groups; g++) p->level[g] += middle[g] * p->gap;
    return steps;
}
