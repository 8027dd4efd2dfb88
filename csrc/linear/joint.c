/* Crammer and Singer's loss. Both of its methods rest on projection onto the simplex; coordinate
 * descent follows Keerthi, Sundararajan, Chang, Hsieh and Lin (2008). */
#include <stdlib.h>

#include "linear/line.h"
#include "linear/schedule.h"
#include "runtime/memory.h"
#include "simd/design.h"

static const double CYCLES_PER_GAIN = 8;
/* Rows between two looks for Ctrl-C within an epoch, which costs a pass for each class. */
enum { POLL_ROWS = 1024 };

/* Replace `values` by the nearest shares (Michelot 1986), where entry `own` may fall to -1. If
 * `own` is negative, that class is not among them and has fallen to -1. Bounds are met exactly. */
static void project(double *values, int32_t count, int32_t own)
{
    double mine = own < 0 ? -INFINITY : values[own], top = -INFINITY;
    if (own >= 0) values[own] = -INFINITY;
    for (int32_t m = 0; m < count; m++) top = values[m] > top ? values[m] : top;
    double cut = fmax(top - 1, mine), spent = 0;
    int32_t above = 0;
    for (int32_t before = count + 1;; before = above) {
        bool mine_held = mine - cut > -1;
        double sum = mine_held ? mine : -1;
        above = mine_held;
        for (int32_t m = 0; m < count; m++) {
            above += values[m] > cut;
            sum += values[m] > cut ? values[m] : 0;
        }
        if (above >= before || above == 0) break;
        cut = sum / above;
    }
    bool fallen = !(mine - cut > -1);
    for (int32_t m = 0; m < count; m++) {
        if (fallen && above <= 1) values[m] = values[m] == top && spent == 0;
        else values[m] = values[m] > cut ? values[m] - cut : 0;
        spent += values[m];
    }
    if (own >= 0) values[own] = fallen ? -1 : -fmin(spent, 1);
}

/* ---- For Newton's method ---- */

typedef struct {
    const svm_joint_loss *loss;
    const double *gains, *shares, *slope;
    double *out;
    svm_run *run;
    int64_t n_chunks;
} columns;

static void project_some(void *context, svm_job *job)
{
    const columns *c = context;
    int32_t size = c->loss->size, n_classes = c->loss->n_classes;
    double *values = svm_allocate(c->run, (size_t)n_classes, sizeof *values);
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int32_t end = svm_chunk_start(size, chunk + 1, c->n_chunks);
        for (int32_t i = svm_chunk_start(size, chunk, c->n_chunks); i < end; i++) {
            for (int64_t m = 0; m < n_classes; m++) values[m] = c->gains[m * size + i];
            project(values, n_classes, c->loss->label[i]);
            for (int64_t m = 0; m < n_classes; m++) c->out[m * size + i] = values[m];
        }
    }
    free(values);
}

svm_status svm_joint_project(const svm_joint_loss *loss, const double *gains,
                             const svm_monitor *monitor, double *shares)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    double cycles = CYCLES_PER_GAIN * loss->size * loss->n_classes;
    columns c = {loss, gains, NULL, NULL, shares, &run, svm_row_chunks(cycles)};
    svm_parallel(&run, c.n_chunks, cycles, project_some, &c);
    return svm_run_end(&run);
}

static svm_derivatives differentiate(const void *context, svm_run *run, double step, int32_t begin,
                                     int32_t end)
{
    const columns *c = context;
    int32_t size = c->loss->size, n_classes = c->loss->n_classes;
    svm_derivatives total = {0, 0};
    double *values = svm_allocate(run, (size_t)n_classes, sizeof *values);
    for (int32_t i = begin; values && i < end; i++) {
        const double *slope = c->slope + i;
        for (int64_t m = 0; m < n_classes; m++)
            values[m] = c->gains[m * size + i] + step * slope[m * size];
        project(values, n_classes, c->loss->label[i]);
        double first = 0, count = 0, sum = 0, squares = 0;
        for (int64_t m = 0; m < n_classes; m++) {
            double along = slope[m * size], held = values[m] > -(m == c->loss->label[i]);
            first += (values[m] - c->shares[m * size + i]) * along;
            count += held, sum += held * along, squares += held * along * along;
        }
        total.first += c->loss->weight[i] * first;
        total.second += c->loss->weight[i] * (squares - sum * sum / count);
    }
    free(values);
    return total;
}

svm_status svm_joint_search(const svm_joint_loss *loss, const double *gains, const double *shares,
                            const double *slope, double descent, double bend,
                            const svm_monitor *monitor, double *step)
{
    columns c = {.loss = loss, .gains = gains, .shares = shares, .slope = slope};
    svm_line line = {differentiate, &c, loss->size, CYCLES_PER_GAIN * loss->n_classes};
    return svm_line_search(&line, descent, bend, monitor, step);
}

/* ---- Coordinate descent ---- */

typedef struct {
    const svm_design *design;
    const svm_design_kernels *kernels;
    const svm_joint_loss *loss;
    double *shares, *coef, *norms, *gains, *values;
    int64_t stride;
    /* The rows still visited, and for each the classes that are not set aside. */
    int32_t *order, count, *classes, *n_open;
    int32_t *hot;
    double shrink_beyond, hot_above;
    svm_run *run;
    svm_course course;
    uint64_t counter;
} descent;

static void open_all(descent *d)
{
    int32_t n_classes = d->loss->n_classes;
    d->count = d->loss->size;
    for (int32_t i = 0; i < d->count; i++) {
        d->order[i] = i, d->n_open[i] = n_classes;
        for (int32_t m = 0; m < n_classes; m++) d->classes[(int64_t)i * n_classes + m] = m;
    }
}

/* Optimise the shares of row i; returns their violation before that. */
static double visit(descent *d, int32_t i)
{
    int64_t size = d->loss->size, stride = d->stride;
    int32_t *classes = d->classes + (int64_t)i * d->loss->n_classes, count = d->n_open[i], kept = 0;
    int32_t label = d->loss->label[i], own = -1;
    double *shares = d->shares + i, highest = -INFINITY, lowest_held = INFINITY;
    for (int32_t j = 0; j < count; j++) {
        int32_t m = classes[j];
        d->gains[j] = d->kernels->row_product(d->design, i, d->coef + m * stride) + (m != label);
        highest = fmax(highest, d->gains[j]);
        if (shares[m * size] > -(m == label)) lowest_held = fmin(lowest_held, d->gains[j]);
    }
    double weight = d->loss->weight[i], reach = 1 / fmax(weight * d->norms[i], 1e-100);
    for (int32_t j = 0; j < count; j++) {
        if (d->gains[j] < lowest_held - d->shrink_beyond) continue;
        d->values[kept] = shares[classes[j] * size] + (d->gains[j] - highest) * reach;
        if (classes[j] == label) own = kept;
        classes[kept++] = classes[j];
    }
    d->n_open[i] = kept;
    if (!(highest > lowest_held)) return 0;
    project(d->values, kept, own);
    for (int32_t j = 0; j < kept; j++) {
        double change = shares[classes[j] * size] - d->values[j];
        if (change != 0)
            d->kernels->add_row(d->design, i, weight * change, d->coef + classes[j] * stride);
        shares[classes[j] * size] = d->values[j];
    }
    return highest - lowest_held;
}

/* Returns the largest violation met, and leaves the hot rows in `hot` if that is given. */
static double run_epoch(descent *d, int32_t *order, int32_t *count, int32_t *hot, int32_t *n_hot)
{
    double largest = 0, all = (double)d->loss->size * d->loss->n_classes;
    int32_t kept = 0;
    svm_shuffle(order, *count, &d->counter);
    for (int32_t j = 0; j < *count; j++) {
        if (j % POLL_ROWS == POLL_ROWS - 1 && svm_run_stopped(d->run)) break;
        int32_t i = order[kept] = order[j];
        d->course.passes += d->n_open[i] / all;
        double violation = visit(d, i);
        largest = fmax(largest, violation);
        kept += d->n_open[i] > 1;
        if (hot && violation > d->hot_above) hot[(*n_hot)++] = i;
    }
    *count = kept;
    return largest;
}

static void descend(descent *d, const svm_goal *goal, svm_descent_result *result)
{
    double review_at = 0;
    for (bool whole = true; result->epochs < goal->max_epochs && !svm_run_stopped(d->run);) {
        if (whole) open_all(d);
        int32_t n_hot = 0;
        double violation = run_epoch(d, d->order, &d->count, d->hot, &n_hot);
        for (int32_t left = svm_hot_epochs(n_hot, d->count); left > 0; left--)
            if (run_epoch(d, d->hot, &n_hot, NULL, NULL) <= SVM_HOT_FALL * violation) break;
        result->epochs++;
        d->shrink_beyond = SVM_SHRINK_SHARE * violation;
        d->hot_above = SVM_HOT_SHARE * violation;
        if (whole) {
            result->converged = violation <= goal->violation;
            review_at = fmax(SVM_REVIEW_FALL * violation, goal->violation);
        }
        whole = violation <= review_at;
        atomic_store(&d->run->gap, violation / goal->violation);
        if (result->converged || svm_off_course(&d->course, goal, violation)) return;
    }
}

svm_status svm_joint_descend(const svm_design *design, const svm_joint_loss *loss,
                             const svm_goal *goal, const svm_monitor *monitor,
                             double *shares, double *coef, int64_t stride,
                             svm_descent_result *result)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    svm_arena arena = {0};
    descent d = {.design = design,
                 .kernels = svm_kernels_of(design),
                 .loss = loss,
                 .shares = shares,
                 .coef = coef,
                 .stride = stride,
                 .shrink_beyond = INFINITY,
                 .run = &run,
                 .course = SVM_COURSE_START};
    int32_t size = loss->size, n_classes = loss->n_classes;
    *result = (svm_descent_result){0};
    if (SVM_CARVE(&run, &arena, SVM_ARRAY(d.norms, size), SVM_ARRAY(d.gains, n_classes),
                  SVM_ARRAY(d.values, n_classes), SVM_ARRAY(d.order, size), SVM_ARRAY(d.n_open, size),
                  SVM_ARRAY(d.hot, size), SVM_ARRAY(d.classes, (int64_t)size * n_classes))) {
        d.kernels->product(design, NULL, 0, size, d.norms);
        descend(&d, goal, result);
    }
    svm_arena_free(&arena);
    return svm_run_end(&run);
}
