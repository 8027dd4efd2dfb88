#include "kernel/cache.h"

#include <stdlib.h>
#include <string.h>

#include "kernel/model.h"
#include "runtime/pool.h"

/* Long enough for prefetching, short enough that the sums stay in the L1 cache. */
enum { ROWS_PER_CHUNK = 1024 };

static size_t column_bytes(int32_t n_rows, svm_precision precision)
{
    return svm_padded(n_rows) * svm_size_of(precision);
}

int32_t svm_cache_capacity(const svm_cache *cache, int32_t n_rows, svm_precision precision)
{
    return n_rows ? (int32_t)svm_min(n_rows, cache->budget / column_bytes(n_rows, precision)) : 0;
}

static void set_rows(svm_cache *cache, int32_t n_rows)
{
    cache->n_rows = n_rows;
    cache->stride = column_bytes(n_rows, cache->precision);
    cache->capacity = svm_cache_capacity(cache, n_rows, cache->precision);
    cache->n_used = 0;
    cache->overflowed = false;
    for (int32_t key = 0; key < n_rows; key++) cache->slot_of[key] = -1;
}

bool svm_cache_reset(svm_run *run, svm_cache *cache, int32_t n_rows, svm_precision precision)
{
    if (!cache->storage && !(cache->storage = svm_allocate(run, cache->budget, 1))) return false;
    if (!SVM_CARVE(run, &cache->arena, SVM_ARRAY(cache->slot_of, n_rows),
                   SVM_ARRAY(cache->key_of, n_rows), SVM_ARRAY(cache->last_use, n_rows),
                   SVM_ARRAY(cache->by_age, n_rows)))
        return false;
    cache->precision = precision;
    set_rows(cache, n_rows);
    return true;
}

static void clear_padding(const svm_cache *cache, char *column)
{
    size_t used = cache->n_rows * svm_size_of(cache->precision);
    memset(column + used, 0, cache->stride - used);
}

void svm_cache_keep(svm_cache *cache, const int32_t *positions, int32_t count)
{
    int32_t n_used = cache->n_used;
    size_t old_stride = cache->stride;
    for (int32_t slot = 0; slot < n_used; slot++) cache->key_of[slot] = -1;
    for (int32_t key = 0; key < count; key++)
        if (cache->slot_of[positions[key]] >= 0)
            cache->key_of[cache->slot_of[positions[key]]] = key;
    set_rows(cache, count);
    /* Every entry moves to a lower address, so going upwards overwrites nothing unread. */
    for (int32_t slot = 0; slot < n_used; slot++) {
        int32_t key = cache->key_of[slot], new_slot = cache->n_used;
        if (key < 0) continue;
        const char *from = cache->storage + slot * old_stride;
        char *to = cache->storage + new_slot * cache->stride;
        for (int32_t i = 0; i < count; i++)
            svm_write(to, cache->precision, i, svm_read(from, cache->precision, positions[i]));
        clear_padding(cache, to);
        cache->slot_of[key] = new_slot;
        cache->key_of[new_slot] = key;
        cache->last_use[new_slot] = cache->last_use[slot];
        cache->n_used++;
    }
}

int32_t svm_cache_claim(svm_cache *cache, const int32_t *keys, int32_t count, int32_t *absent)
{
    int32_t n_absent = 0;
    cache->clock++;
    for (int32_t j = 0; j < count; j++) {
        if (cache->slot_of[keys[j]] < 0) absent[n_absent++] = keys[j];
        else cache->last_use[cache->slot_of[keys[j]]] = cache->clock;
    }
    int32_t n_evicted = n_absent - (cache->capacity - cache->n_used);
    if (n_evicted > 0) {
        for (int32_t slot = 0; slot < cache->n_used; slot++)
            cache->by_age[slot] = (svm_ranked){-cache->last_use[slot], slot};
        svm_select_largest(cache->by_age, cache->n_used, n_evicted);
        cache->overflowed = true;
    }
    for (int32_t j = 0; j < n_absent; j++) {
        int32_t slot = j < n_evicted ? cache->by_age[j].item : cache->n_used++;
        if (j < n_evicted) cache->slot_of[cache->key_of[slot]] = -1;
        cache->slot_of[absent[j]] = slot;
        cache->key_of[slot] = absent[j];
        cache->last_use[slot] = cache->clock;
        clear_padding(cache, cache->storage + slot * cache->stride);
    }
    return n_absent;
}

typedef struct {
    const svm_cache *cache;
    void *const *columns;
    const double *weights;
    int32_t count;
    double *out;
} combination;

static void add_chunks(void *context, svm_job *job)
{
    const combination *task = context;
    const svm_tile_kernels *kernels = SVM_PICK(svm_tile, task->cache->precision);
    unsigned mode = svm_flush_subnormals();
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * ROWS_PER_CHUNK, svm_padded(task->cache->n_rows));
        kernels->combine(task->columns, task->weights, task->count, (int32_t)chunk * ROWS_PER_CHUNK,
                         (int32_t)end, task->out);
    }
    svm_restore_subnormals(mode);
}

bool svm_cache_add(svm_run *run, const svm_cache *cache, void *const *columns,
                   const double *weights, int32_t count, double *out)
{
    combination task = {cache, columns, weights, count, out};
    return svm_parallel(run, svm_chunks(cache->n_rows, ROWS_PER_CHUNK),
                        SVM_CACHED_ENTRY_CYCLES * count * cache->n_rows, add_chunks, &task);
}

void svm_cache_free(svm_cache *cache)
{
    free(cache->storage);
    svm_arena_free(&cache->arena);
}
