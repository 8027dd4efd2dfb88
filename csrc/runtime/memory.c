#include "runtime/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

void *svm_try_allocate(size_t bytes)
{
    /* Faulting in small pages costs more than computing the kernel values that fill them. */
    bool huge = bytes >= 2 * HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, bytes ? bytes : 1) != 0) return NULL;
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void *svm_allocate(svm_run *run, size_t count, size_t size)
{
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : svm_try_allocate(bytes);
    if (!memory) svm_run_fail(run, SVM_OUT_OF_MEMORY);
    return memory;
}

static size_t whole_lines(size_t bytes)
{
    return (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

bool svm_arena_carve(svm_run *run, svm_arena *arena, const svm_share *shares, size_t count)
{
    size_t total = CACHE_LINE;
    for (size_t i = 0; i < count; i++) total += whole_lines(shares[i].bytes);
    if (total > arena->capacity) {
        /* An arena that had to grow is likely to grow again. */
        size_t capacity = arena->base ? total + total / 2 : total;
        svm_arena_free(arena);
        if (!(arena->base = svm_allocate(run, capacity, 1))) return false;
        arena->capacity = capacity;
    }
    char *next = arena->base;
    for (size_t i = 0; i < count; i++) {
        memcpy(shares[i].pointer, &next, sizeof next);
        next += whole_lines(shares[i].bytes);
    }
    return true;
}

void svm_arena_free(svm_arena *arena)
{
    free(arena->base);
    *arena = (svm_arena){0};
}
