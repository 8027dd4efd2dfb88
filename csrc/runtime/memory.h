/* Allocation that reports to a run, and scratch space that is reused. */
#ifndef SVM_MEMORY_H
#define SVM_MEMORY_H

#include "runtime/run.h"

/* Aligned to a cache line; release with free(). NULL on failure. */
void *svm_try_allocate(size_t bytes);

/* As above, and a failure stops the run. */
void *svm_allocate(svm_run *run, size_t count, size_t size);

/* One allocation that is carved into arrays, and kept for the next use. Starts zeroed. */
typedef struct {
    char *base;
    size_t capacity;
} svm_arena;

typedef struct {
    void *pointer; /* the address of the pointer to set */
    size_t bytes;
} svm_share;

#define SVM_ARRAY(pointer, count) {&(pointer), (size_t)(count) * sizeof *(pointer)}
#define SVM_BYTES(pointer, bytes) {&(pointer), (size_t)(bytes)}

/* SVM_CARVE(run, &arena, SVM_ARRAY(a, n), SVM_ARRAY(b, m)) points a and b at uninitialised, aligned
 * arrays, and forgets what the arena held. A vector read past the end of any of them stays within
 * the arena. False if memory ran out. */
#define SVM_CARVE(run, arena, ...)                          \
    svm_arena_carve(run, arena, (svm_share[]){__VA_ARGS__}, \
                    sizeof((svm_share[]){__VA_ARGS__}) / sizeof(svm_share))

bool svm_arena_carve(svm_run *run, svm_arena *arena, const svm_share *shares, size_t count);
void svm_arena_free(svm_arena *arena);

static inline size_t svm_size_of(svm_precision precision)
{
    return precision == SVM_FLOAT32 ? sizeof(float) : sizeof(double);
}

/* Element access to arrays whose precision is known at run time. */
static inline double svm_read(const void *values, svm_precision precision, int64_t i)
{
    return precision == SVM_FLOAT32 ? ((const float *)values)[i] : ((const double *)values)[i];
}

static inline void svm_write(void *values, svm_precision precision, int64_t i, double value)
{
    if (precision == SVM_FLOAT32) ((float *)values)[i] = (float)value;
    else ((double *)values)[i] = value;
}

#endif
