#include "smo/kept_cache.h"

#include <stdlib.h>
#include <string.h>

struct svm_kept_cache {
    svm_cache cache;
    svm_graph graph;
    int32_t *index, size, split; /* the problem that they belong to */
};

svm_kept_cache *svm_kept_cache_new(void)
{
    svm_kept_cache *kept = svm_try_allocate(sizeof *kept);
    if (kept) *kept = (svm_kept_cache){0};
    return kept;
}

static void empty(svm_kept_cache *kept)
{
    svm_cache_free(&kept->cache);
    svm_graph_free(&kept->graph);
    free(kept->index);
    *kept = (svm_kept_cache){0};
}

void svm_kept_cache_free(svm_kept_cache *kept)
{
    if (kept) empty(kept);
    free(kept);
}

void svm_take_cache(svm_kept_cache *kept, const svm_problem *problem, svm_solver *s)
{
    if (kept->size == problem->size && kept->cache.budget == s->cache.budget &&
        memcmp(kept->index, problem->index, problem->size * sizeof *kept->index) == 0) {
        svm_cache unused = s->cache;
        s->cache = kept->cache;
        kept->cache = unused;
        /* A graph has one row for both variables of a pair. */
        if (kept->split == problem->split) s->graph = kept->graph, kept->graph = (svm_graph){0};
    }
    empty(kept);
}

void svm_leave_cache(svm_kept_cache *kept, svm_solver *s)
{
    const svm_problem *problem = &s->problem;
    if (s->cache.n_rows != problem->size && !svm_has_graph(s)) return; /* only some rows, or none */
    if (!(kept->index = svm_allocate(s->run, problem->size, sizeof *kept->index))) return;
    memcpy(kept->index, problem->index, problem->size * sizeof *kept->index);
    *kept = (svm_kept_cache){s->cache, s->graph, kept->index, problem->size, problem->split};
    s->cache = (svm_cache){0};
    s->graph = (svm_graph){0};
}
