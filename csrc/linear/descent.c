/* Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan 2008).
 *
 * An offset column is shared by all rows, so as a feature it would shorten every step, and a free
 * offset is a constraint that single steps cannot keep. Both are met by the method of multipliers:
 * within an epoch each offset is tied by a weak spring to its value at the start of that epoch.
 */
#include <float.h>
#include <string.h>

#include "linear/momentum.h"
#include "linear/schedule.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "simd/design.h"

/* The curvature that the spring adds to a step, as a share of a typical row's own. */
static const double OFFSET_GAIN = 0.03;
/* An offset lags if its imbalance counts for this many times the rows' violation, and an epoch
 * leaves this share of it. */
static const double LAG = 3, SLOW_FALL = 0.7;
enum { MOST_DOUBLINGS = 60, BISECTIONS = 6 };

typedef struct {
    svm_descent *problem;
    const svm_design_kernels *kernels;
    svm_design features; /* the design without its offsets */
    svm_epoch epoch;
    svm_course course;
    svm_anchor anchor;
    uint64_t counter;
    int32_t *spare;
    double *residual;
    double mean_norm;
    double give;    /* the change of a group's sum per unit of its offset: 0 if that is free */
    double sums[2]; /* each group's sum of beta, less the required sum */
} descent;

static void set_up(descent *d)
{
    svm_descent *p = d->problem;
    const svm_design *design = &p->design;
    int32_t size = design->size, n_features = design->matrix.n_features;
    double *norms = d->residual, mean_weight = 0;
    double offset_norm = design->n_offsets ? design->offset_scale * design->offset_scale : 0;
    for (int32_t i = 0; i < size; i++) {
        /* The last term covers what the subtraction may lose, so that no step overshoots. */
        norms[i] = p->norms[i] - offset_norm + 2 * DBL_EPSILON * offset_norm;
        d->mean_norm += norms[i] / size;
        mean_weight += p->loss.weight[i] / size;
    }
    if (!(d->mean_norm > 0)) d->mean_norm = 1;

    d->give = p->free_offsets ? 0 : 1 / (design->offset_scale * design->offset_scale);
    double typical = fmax(d->mean_norm, p->loss.softness / mean_weight);
    double gain = design->n_offsets ? 1 / (d->give + 1 / (OFFSET_GAIN * typical)) : 0;
    for (int g = 0; g < design->n_offsets; g++) {
        d->epoch.offset[g] = design->offset_scale * p->coef[n_features + g];
        d->sums[g] = -p->sum[g];
    }
    for (int32_t i = 0; i < size; i++) {
        svm_span span = svm_span_of(design, i);
        double ridge = p->loss.softness / p->loss.weight[i];
        double curvature = fmax(norms[i] + gain + ridge, 1e-30 * d->mean_norm);
        d->epoch.coordinates[i] = (svm_coordinate){
            span.start,     span.count,      i >= design->split, p->beta[i],   p->target[i],
            p->loss.low[i], p->loss.high[i], ridge,              1 / curvature};
        d->sums[i >= design->split] += p->beta[i];
        d->epoch.order[i] = i;
    }
    memset(p->coef, 0, (size_t)n_features * sizeof *p->coef);
    d->kernels->sum(&d->features, SVM_SUM_ROWS, p->beta, NULL, 0, size, p->coef);
    d->epoch.count = size;
    d->epoch.coef = p->coef;
    d->epoch.epsilon = p->loss.epsilon;
    d->epoch.offset_gain = gain;
    d->epoch.shrink_beyond = INFINITY;
}

/* By how much a group's sum misses the one at which its offset is optimal. */
static double imbalance(const descent *d, int group)
{
    return d->sums[group] - d->give * d->epoch.offset[group];
}

static void run_hot_epochs(descent *d)
{
    svm_epoch hot = d->epoch;
    hot.order = hot.hot, hot.count = hot.n_hot, hot.hot = d->spare;
    hot.shrink_beyond = INFINITY;
    for (int32_t left = svm_hot_epochs(hot.count, d->epoch.count); left > 0; left--) {
        svm_shuffle(hot.order, hot.count, &d->counter);
        d->kernels->epoch(&d->features.matrix, &hot);
        d->course.passes += (double)hot.count / d->features.size;
        if (hot.violation <= SVM_HOT_FALL * d->epoch.violation) break;
    }
    memcpy(d->epoch.offset, hot.offset, sizeof hot.offset);
}

/* Returns the largest violation met, counting what curing an imbalance would cause. */
static double run_epoch(descent *d)
{
    int n_offsets = d->problem->design.n_offsets;
    svm_epoch *epoch = &d->epoch;
    double before[2];
    for (int g = 0; g < n_offsets; g++)
        before[g] = epoch->offset[g] += epoch->offset_gain * imbalance(d, g);
    d->course.passes += (epoch->count + 1.0) / d->features.size;
    svm_shuffle(epoch->order, epoch->count, &d->counter);
    d->kernels->epoch(&d->features.matrix, epoch);
    run_hot_epochs(d);
    double violation = epoch->violation;
    for (int g = 0; g < n_offsets; g++) {
        d->sums[g] += (epoch->offset[g] - before[g]) / epoch->offset_gain;
        double cure = d->problem->free_offsets ? d->mean_norm : epoch->offset_gain;
        violation = fmax(violation, cure * fabs(imbalance(d, g)));
    }
    return violation;
}

static void write_solution(const descent *d)
{
    const svm_descent *p = d->problem;
    for (int32_t i = 0; i < p->design.size; i++) p->beta[i] = d->epoch.coordinates[i].beta;
    for (int g = 0; g < p->design.n_offsets; g++)
        p->coef[p->design.matrix.n_features + g] = d->epoch.offset[g] / p->design.offset_scale;
}

/* A group's imbalance if its offset rose by `shift`, and each row then took its step alone. The
 * residuals hold the rows' products. */
static double imbalance_after(const descent *d, int group, double shift)
{
    const svm_epoch *epoch = &d->epoch;
    double sum = imbalance(d, group) - d->give * shift, offset = epoch->offset[group] + shift;
    for (int32_t i = 0; i < d->features.size; i++) {
        const svm_coordinate *c = epoch->coordinates + i;
        double pull = c->target - offset - c->ridge * c->beta - d->residual[i];
        sum += c->group == group ? svm_stepped(c, pull, epoch->epsilon) - c->beta : 0;
    }
    return sum;
}

/* While no row answers, as when all rest on tight bounds, the spring would drag an offset along
 * for thousands of epochs. So move it to about where they will, by doubling and then bisection. */
static void leap(descent *d, int group)
{
    double near = 0, far = d->epoch.offset_gain * imbalance(d, group);
    for (int left = MOST_DOUBLINGS; imbalance_after(d, group, far) * far > 0; near = far, far *= 2)
        if (--left == 0) return;
    for (int left = BISECTIONS; left > 0 && near != 0; left--) {
        double middle = (near + far) / 2;
        *(imbalance_after(d, group, middle) * middle > 0 ? &near : &far) = middle;
    }
    d->epoch.offset[group] += near;
}

/* Write out the solution, measure it on all rows, and list anew those that may move. */
static double review(descent *d, bool lagging)
{
    svm_descent *p = d->problem;
    const svm_design *design = &p->design;
    svm_epoch *epoch = &d->epoch;
    int32_t n_features = design->matrix.n_features;
    d->kernels->product(&d->features, p->coef, 0, design->size, d->residual);
    for (int g = 0; lagging && g < design->n_offsets; g++) leap(d, g);
    write_solution(d);
    epoch->count = 0;
    for (int32_t i = 0; i < design->size; i++) {
        const svm_coordinate *c = epoch->coordinates + i;
        double residual = d->residual[i] = c->target - epoch->offset[c->group] - d->residual[i];
        double up = c->beta < c->high ? residual - epoch->epsilon : -INFINITY;
        double down = c->beta > c->low ? -residual - epoch->epsilon : -INFINITY;
        epoch->order[epoch->count] = i;
        epoch->count += (c->beta != 0) | ((up > down ? up : down) >= -epoch->shrink_beyond);
    }
    svm_measures measures = svm_loss_measure(&p->loss, d->residual, p->beta);
    double objective = measures.loss, gap = measures.gap;
    for (int32_t k = 0; k < n_features; k++) objective += p->coef[k] * p->coef[k] / 2;
    for (int g = 0; g < design->n_offsets && !p->free_offsets; g++) {
        objective += d->give * epoch->offset[g] * epoch->offset[g] / 2;
        gap += imbalance(d, g) * imbalance(d, g) / (2 * d->give);
    }
    p->result.objective = objective, p->result.gap = gap;
    p->result.converged = measures.violation <= p->goal.violation &&
                          (isinf(p->goal.relative_gap) || gap <= p->goal.relative_gap * objective);
    return measures.violation;
}

static void gain_momentum(descent *d)
{
    if (!svm_stride_ends(&d->anchor, &d->features, d->course.passes, d->problem->result.epochs))
        return;
    double offset_terms = 0; /* of the Lagrangian, at the present offsets */
    for (int g = 0; g < d->problem->design.n_offsets; g++)
        offset_terms += d->epoch.offset[g] * (d->sums[g] - d->give * d->epoch.offset[g] / 2);
    svm_extrapolate(&d->anchor, &d->features, d->course.passes, offset_terms, &d->epoch, d->sums);
}

static void descend(descent *d, svm_run *run)
{
    svm_descent *p = d->problem;
    double review_at = 0, last = INFINITY;
    p->result = (svm_descent_result){0};
    while (p->result.epochs < p->goal.max_epochs && !svm_run_stopped(run)) {
        gain_momentum(d);
        double violation = run_epoch(d);
        d->epoch.shrink_beyond = SVM_SHRINK_SHARE * violation;
        d->epoch.hot_above = SVM_HOT_SHARE * d->epoch.violation;
        if (p->result.epochs++ == 0) review_at = fmax(SVM_REVIEW_FALL * violation, p->goal.violation);
        bool lagging = violation > fmax(LAG * d->epoch.violation, p->goal.violation) &&
                       violation > SLOW_FALL * last;
        last = violation;
        if (violation <= review_at || lagging) {
            violation = fmax(violation, review(d, lagging));
            p->result.converged &= violation <= p->goal.violation;
            if (p->result.converged) return;
            d->course.passes += 1;
            review_at = fmax(SVM_REVIEW_FALL * violation, p->goal.violation);
            if (violation <= p->goal.violation) review_at = violation / 4; /* only the gap is left */
        }
        atomic_store(&run->gap, violation / p->goal.violation);
        if (svm_off_course(&d->course, &p->goal, violation)) break;
    }
    write_solution(d);
}

typedef struct {
    svm_run *run;
    svm_descent *problems;
} batch;

static void solve_some(void *context, svm_job *job)
{
    const batch *b = context;
    svm_arena arena = {0};
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        svm_descent *p = b->problems + chunk;
        descent d = {.problem = p,
                     .kernels = svm_kernels_of(&p->design),
                     .features = p->design,
                     .course = SVM_COURSE_START};
        d.features.n_offsets = 0;
        int32_t size = p->design.size;
        if (!SVM_CARVE(b->run, &arena, SVM_ARRAY(d.epoch.coordinates, size),
                       SVM_ARRAY(d.epoch.order, size), SVM_ARRAY(d.epoch.hot, size),
                       SVM_ARRAY(d.spare, size), SVM_ARRAY(d.residual, size),
                       SVM_ARRAY(d.anchor.beta, size),
                       SVM_ARRAY(d.anchor.coef, p->design.matrix.n_features)))
            break;
        set_up(&d);
        descend(&d, b->run);
        if (p->result.converged) atomic_fetch_add(&b->run->finished, 1);
    }
    svm_arena_free(&arena);
}

svm_status svm_descend(svm_descent *problems, int32_t count, const svm_monitor *monitor)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    batch b = {&run, problems};
    double cycles = 0;
    for (int32_t k = 0; k < count; k++) cycles += 20 * svm_design_entries(&problems[k].design);
    svm_parallel(&run, count, cycles, solve_some, &b);
    return svm_run_end(&run);
}
