/* A query's nearest points so far, as a heap with the farthest on top. */
#ifndef SVM_HEAP_H
#define SVM_HEAP_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    double *squared;
    int32_t *columns;
    int32_t size;
} svm_heap;

/* One of many heaps that lie row-major. */
static inline svm_heap svm_heap_of(const svm_heap *all, int64_t row)
{
    return (svm_heap){all->squared + row * all->size, all->columns + row * all->size, all->size};
}

static inline void svm_heap_clear(svm_heap row)
{
    for (int32_t j = 0; j < row.size; j++) row.squared[j] = INFINITY, row.columns[j] = 0;
}

static inline bool svm_farther(double squared, int32_t column, svm_heap row, int64_t place)
{
    return (squared > row.squared[place]) |
           ((squared == row.squared[place]) & (column > row.columns[place]));
}

static inline void svm_heap_replace_top(svm_heap row, double squared, int32_t column)
{
    int64_t place = 0;
    for (int64_t child; (child = 2 * place + 1) < row.size; place = child) {
        if (child + 1 < row.size)
            child += svm_farther(row.squared[child + 1], row.columns[child + 1], row, child);
        if (svm_farther(squared, column, row, child)) break;
        row.squared[place] = row.squared[child], row.columns[place] = row.columns[child];
    }
    row.squared[place] = squared, row.columns[place] = column;
}

/* Nearest first. A distance that rounding left below zero becomes zero. */
static inline void svm_heap_sort(svm_heap row)
{
    while (row.size > 0) {
        double squared = row.squared[0];
        int32_t column = row.columns[0], last = --row.size;
        svm_heap_replace_top(row, row.squared[last], row.columns[last]);
        row.squared[last] = squared < 0 ? 0 : squared, row.columns[last] = column;
    }
}

#endif
