/* An LRU cache of the columns of a square piece of K, within a fixed number of bytes.
 *
 * A column's key is its position in the piece.
 */
#ifndef SVM_CACHE_H
#define SVM_CACHE_H

#include "kernel/pack.h"
#include "runtime/select.h"

typedef struct {
    size_t budget;
    char *storage; /* allocated at first use; pages that are never written cost nothing */

    svm_precision precision;
    int32_t n_rows, capacity, n_used;
    size_t stride;
    int32_t *slot_of, *key_of; /* slot_of is -1 for a column that is absent */
    double *last_use, clock;
    svm_ranked *by_age;
    bool overflowed; /* whether a column has been evicted since the rows were set */
    svm_arena arena;
} svm_cache;

/* How many columns of this length the budget holds. */
int32_t svm_cache_capacity(const svm_cache *cache, int32_t n_rows, svm_precision precision);

/* Empty the cache and set the size of the piece. */
bool svm_cache_reset(svm_run *run, svm_cache *cache, int32_t n_rows, svm_precision precision);

/* Narrow the piece to the rows and columns at these increasing positions. */
void svm_cache_keep(svm_cache *cache, const int32_t *positions, int32_t count);

static inline void *svm_cache_find(const svm_cache *cache, int32_t key)
{
    return cache->slot_of[key] < 0 ? NULL : cache->storage + cache->slot_of[key] * cache->stride;
}

/* Give each of at most `capacity` distinct keys a column. Returns how many were absent, and lists
 * them in `absent` for the caller to fill. */
int32_t svm_cache_claim(svm_cache *cache, const int32_t *keys, int32_t count, int32_t *absent);

/* out += sum of weights[j] * columns[j]; `out` is padded to whole panels. */
bool svm_cache_add(svm_run *run, const svm_cache *cache, void *const *columns,
                   const double *weights, int32_t count, double *out);

void svm_cache_free(svm_cache *cache);

#endif
