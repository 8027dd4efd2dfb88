#include "smo/kept_cache.h"

#include <stdlib.h>
#include <string.h>

struct svm_kept_cache {
    svm_cache cache;
    int32_t *index; /* the point behind each of its rows */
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
    free(kept->index);
    *kept = (svm_kept_cache){0};
}

void svm_kept_cache_free(svm_kept_cache *kept)
{
    if (kept) empty(kept);
    free(kept);
}

void svm_take_cache(svm_kept_cache *kept, const svm_problem *problem, svm_cache *cache)
{
    if (kept->cache.n_rows == problem->size && kept->cache.budget == cache->budget &&
        memcmp(kept->index, problem->index, problem->size * sizeof *kept->index) == 0) {
        svm_cache unused = *cache;
        *cache = kept->cache;
        kept->cache = unused;
    }
    empty(kept);
}

void svm_leave_cache(svm_run *run, svm_kept_cache *kept, const svm_problem *problem,
                     svm_cache *cache)
{
    if (cache->n_rows != problem->size) return; /* it holds only some active rows, or none */
    if (!(kept->index = svm_allocate(run, problem->size, sizeof *kept->index))) return;
    memcpy(kept->index, problem->index, problem->size * sizeof *kept->index);
    kept->cache = *cache;
    *cache = (svm_cache){0};
}
