/* With a narrow RBF kernel nearly every row is a support vector, yet few kernel values matter. The
 * solver then takes them from a graph (kernel/graph.h). Its rounds cost next to nothing, so every
 * variable stays active and its position is its number. What the graph leaves out of a residual is
 * at most its floor times |beta|_1, and that enters the certificate as rounding errors do.
 */
#include <float.h>
#include <string.h>

#include "smo/solver.h"

/* A graph is tried once this share of K has been computed, if all variables are still unsettled.
 * Where many have settled the solver may soon be done, so that takes longer. */
static const double PATIENCE = 0.01;
/* The floor allows for so many times the expected |beta|_1. */
static const double HEADROOM = 10;
/* Whatever the cache's size, a graph may take about three times the solver's other arrays. */
enum { LEAST_ENTRIES_PER_POINT = 64 };

static int32_t n_points(const svm_solver *s)
{
    return s->sum_of_pair ? s->problem.split : s->problem.size;
}

bool svm_graph_is_due(const svm_solver *s, int64_t entries, int32_t n_unsettled)
{
    if (s->tried_graph || s->kernel.transform != SVM_RBF || s->points->metric != SVM_DISTANCE ||
        !svm_has_features(s->points))
        return false;
    double unsettled = (double)n_unsettled / svm_count(&s->admitted) * s->problem.size;
    double share = svm_smaller(unsettled / n_points(s), 1), side = n_points(s);
    return (double)entries * share * share >= PATIENCE * side * side;
}

/* Without neighbours, beta is about its target. If it turns out far larger, the certificate
 * recomputes the residuals that are in doubt. */
static double floor_of(const svm_problem *p)
{
    double mass = fabs(p->sum[0]) + fabs(p->sum[1]);
    for (int32_t i = 0; i < p->size; i++)
        mass += svm_smaller(fabs(p->target[i]), p->high[i] - p->low[i]);
    double floor = SVM_NEGLIGIBLE_SHARE * p->tol / (HEADROOM * mass);
    return fmin(fmax(floor, DBL_EPSILON / p->size), FLT_EPSILON);
}

bool svm_try_graph(svm_solver *s)
{
    const svm_problem *p = &s->problem;
    double least_bytes = (double)n_points(s) * LEAST_ENTRIES_PER_POINT * SVM_GRAPH_ENTRY_BYTES;
    svm_graph_request request = {s->points, p->index, n_points(s), s->kernel.gamma, floor_of(p),
                                 .most_bytes = svm_larger(s->graph_budget, least_bytes)};
    s->tried_graph = true;
    double began = svm_seconds();
    bool done = svm_graph_build(s->run, &request, &s->graph, &s->entries);
    s->seconds_in_apply += svm_seconds() - began;
    return done;
}

void svm_add_by_graph(svm_solver *s, const int32_t *variables, int32_t count, double *out)
{
    const svm_graph graph = s->graph;
    double *twin = s->sum_of_pair ? out + s->problem.split : NULL;
    for (int32_t k = 0; k < count; k++) {
        int32_t j = svm_pair_of(s, variables[k]);
        int64_t begin = graph.start[j], end = graph.start[j + 1];
        double weight = s->weights[k];
        for (int64_t e = begin; e < end; e++) out[graph.neighbours[e]] += weight * graph.values[e];
        for (int64_t e = begin; twin && e < end; e++)
            twin[graph.neighbours[e]] += weight * graph.values[e];
        s->cycles += SVM_GRAPH_ENTRY_CYCLES * (double)(end - begin);
    }
}

void svm_block_by_graph(svm_solver *s)
{
    const svm_graph graph = s->graph;
    const svm_working_set *working = &s->working;
    const int32_t *members = working->members.items, count = svm_count(&working->members);
    const svm_precision precision = s->precision;
    size_t column_bytes = working->stride * svm_size_of(precision);
    int32_t *place = s->member_place;
    for (int32_t m = 0; m < count; m++)
        if (members[m] >= 0) place[members[m]] = m + 1;
    for (int32_t m = 0; m < count; m++) {
        char *column = working->block + m * column_bytes;
        memset(column, 0, column_bytes);
        if (members[m] < 0) continue;
        int32_t j = svm_pair_of(s, members[m]);
        for (int32_t first = 0; first < s->problem.size; first += n_points(s))
            for (int64_t e = graph.start[j], end = graph.start[j + 1]; e < end; e++)
                if (place[first + graph.neighbours[e]])
                    svm_write(column, precision, place[first + graph.neighbours[e]] - 1,
                              graph.values[e]);
    }
    for (int32_t m = 0; m < count; m++)
        if (members[m] >= 0) place[members[m]] = 0;
}
