#include "smo/merge.h"

#include <string.h>

#include "runtime/select.h"

enum { AHEAD = 16 }; /* variables whose buckets are on their way from memory */

static uint64_t bucket_of(const svm_points *points, const svm_problem *problem, int32_t i,
                          uint64_t n_buckets)
{
    uint64_t bits, row = (uint64_t)problem->index[i];
    memcpy(&bits, &problem->target[i], sizeof bits);
    uint64_t hash = svm_has_features(points) ? points->hash[row] : row;
    return svm_mix(hash + 31 * bits) & (n_buckets - 1);
}

bool svm_merge(svm_run *run, const svm_points *points, const svm_problem *problem,
               const svm_solution *start, svm_merged *merged)
{
    int32_t size = problem->size, count = 0, split = 0, *index, *table;
    double *target, *low, *high, *beta, *outputs;
    uint64_t n_buckets = 16;
    while (n_buckets < 3 * (uint64_t)size) n_buckets *= 2;
    if (!SVM_CARVE(run, &merged->arena, SVM_ARRAY(merged->merged_into, size),
                   SVM_ARRAY(index, size), SVM_ARRAY(target, size), SVM_ARRAY(low, size),
                   SVM_ARRAY(high, size), SVM_ARRAY(beta, size), SVM_ARRAY(outputs, size),
                   SVM_ARRAY(table, n_buckets)))
        return false;
    memset(table, -1, n_buckets * sizeof *table);
    for (int32_t i = 0, group_begin = 0; i < size; i++) {
        if (i == problem->split) group_begin = count;
        if (i + AHEAD < size)
            __builtin_prefetch(table + bucket_of(points, problem, i + AHEAD, n_buckets));
        int32_t row = problem->index[i], m;
        uint64_t bucket = bucket_of(points, problem, i, n_buckets);
        /* Open addressing; entries from the earlier group count as empty. */
        while ((m = table[bucket]) >= group_begin &&
               !(target[m] == problem->target[i] && svm_points_equal(points, index[m], row)))
            bucket = (bucket + 1) & (n_buckets - 1);
        if (m < group_begin) {
            m = table[bucket] = count++;
            index[m] = row;
            target[m] = problem->target[i];
            outputs[m] = start->outputs[i];
            low[m] = high[m] = beta[m] = 0;
        }
        merged->merged_into[i] = m;
        low[m] += problem->low[i], high[m] += problem->high[i], beta[m] += start->beta[i];
        if (i < problem->split) split = count;
    }
    merged->problem = *problem;
    merged->problem.size = count, merged->problem.split = split, merged->problem.index = index;
    merged->problem.target = target, merged->problem.low = low, merged->problem.high = high;
    merged->solution =
        (svm_solution){.beta = beta, .outputs = outputs, .rounding = start->rounding};
    return true;
}

void svm_unmerge(svm_merged *merged, const svm_problem *problem, svm_solution *solution)
{
    double *beta = solution->beta, *outputs = solution->outputs, *left = merged->solution.beta;
    for (int32_t i = 0; i < problem->size; i++) {
        int32_t m = merged->merged_into[i];
        double low = problem->low[i], high = problem->high[i];
        /* At a merged bound every copy is exactly at its own, whatever the sum rounded to. */
        if (left[m] > 0 && left[m] == merged->problem.high[m]) beta[i] = high;
        else if (left[m] < 0 && left[m] == merged->problem.low[m]) beta[i] = low;
        else left[m] -= beta[i] = left[m] > high ? high : left[m] < low ? low : left[m];
        outputs[i] = merged->solution.outputs[m];
    }
    *solution = merged->solution;
    solution->beta = beta;
    solution->outputs = outputs;
}
