/* A batch of problems over the pool.
 *
 * Problems go through a number of lanes, each with its share of the cache. That number follows
 * from the sizes alone, so results do not depend on the threads; threads without a lane help with
 * the kernel work of those that have one.
 */
#include <stdlib.h>

#include "smo/kept_cache.h"
#include "smo/merge.h"
#include "smo/solver.h"

/* Solving tiny problems to rounding error costs nothing noticeable, unless there are many. */
enum { MOST_POLISHED_PROBLEMS = 10 };
/* The least that a problem costs. */
static const double PROBLEM_CYCLES = 2e4;

typedef struct {
    svm_solver prototype;
    const svm_problem *problems;
    svm_solution *solutions;
    svm_ranked *by_size;
    svm_kept_cache *kept;
    int32_t n_problems;
    atomic_llong next;
} batch;

static void run_lane(void *context, svm_job *job)
{
    batch *task = context;
    svm_solver solver = task->prototype;
    svm_merged merged = {0};
    while (svm_claim(job) >= 0) {
        for (int64_t k; (k = atomic_fetch_add(&task->next, 1)) < task->n_problems;) {
            const svm_problem *problem = &task->problems[task->by_size[k].item];
            svm_solution *solution = &task->solutions[task->by_size[k].item];
            if (svm_run_stopped(solver.run) ||
                !svm_merge(solver.run, solver.points, problem, solution, &merged))
                break;
            solver.cache.n_rows = 0;
            if (task->kept) svm_take_cache(task->kept, &merged.problem, &solver);
            if (!svm_solve_one(&solver, &merged.problem, &merged.solution)) break;
            if (task->kept) svm_leave_cache(task->kept, &solver);
            svm_graph_free(&solver.graph);
            svm_unmerge(&merged, problem, solution);
            atomic_fetch_add(&solver.run->finished, 1);
        }
    }
    svm_solver_free(&solver);
    svm_arena_free(&merged.arena);
}

static int largest_first(const void *a, const void *b)
{
    double first = ((const svm_ranked *)a)->key, second = ((const svm_ranked *)b)->key;
    return (first < second) - (first > second);
}

/* The size of the largest problem that would use a cache, or zero. */
static int32_t largest_cached(const svm_points *points, const svm_kernel *kernel,
                              const svm_ranked *by_size, int32_t n_problems)
{
    for (int32_t k = 0; k < n_problems; k++)
        if (svm_worth_caching(points, kernel, (int32_t)by_size[k].key))
            return (int32_t)by_size[k].key;
    return 0;
}

static double matrix_entries(int32_t size) { return (double)size * (double)svm_padded(size) + 1; }

svm_status svm_solve(const svm_points *points, const svm_kernel *kernel,
                     const svm_settings *settings, const svm_problem *problems, int32_t n_problems,
                     const svm_monitor *monitor, svm_solution *solutions)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    run.serial = points->kind == SVM_FUNCTION;
    svm_ranked *by_size = svm_allocate(&run, n_problems, sizeof *by_size);
    if (by_size && n_problems > 0) {
        for (int32_t k = 0; k < n_problems; k++) by_size[k] = (svm_ranked){problems[k].size, k};
        qsort(by_size, n_problems, sizeof *by_size, largest_first);
        double entries = matrix_entries(largest_cached(points, kernel, by_size, n_problems));
        double bytes = (double)settings->cache_bytes;
        /* A lane should be able to cache its problem's whole matrix. */
        double n_lanes =
            run.serial ? 1 : fmax(1, fmin(n_problems, floor(bytes / (entries * sizeof(float)))));
        batch task = {
            .prototype = {.run = &run,
                          .points = points,
                          .kernel = *kernel,
                          .shrinking = settings->shrinking,
                          .polishing = n_problems <= MOST_POLISHED_PROBLEMS,
                          .graph_budget = bytes / n_lanes,
                          .cache.budget = (size_t)fmin(bytes / n_lanes, entries * sizeof(double))},
            .problems = problems,
            .solutions = solutions,
            .by_size = by_size,
            .kept = n_problems == 1 ? settings->kept_cache : NULL,
            .n_problems = n_problems,
        };
        svm_parallel(&run, (int64_t)n_lanes, PROBLEM_CYCLES * n_problems, run_lane, &task);
    }
    free(by_size);
    return svm_run_end(&run);
}
