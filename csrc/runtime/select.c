#include "runtime/select.h"

#include <math.h>
#include <stdbool.h>

/* Move the keys above `bar` to the front of [begin, end) and return where they end. Swapping
 * always, instead of branching on each key, avoids a misprediction for every other key. */
static int32_t partition(svm_ranked *entries, int32_t begin, int32_t end, double bar)
{
    int32_t front = begin;
    for (int32_t i = begin; i < end; i++) {
        svm_ranked entry = entries[i];
        entries[i] = entries[front];
        entries[front] = entry;
        front += entry.key > bar;
    }
    return front;
}

void svm_select_largest(svm_ranked *entries, int32_t count, int32_t k)
{
    int32_t begin = 0, end = count;
    for (uint64_t draw = 1; begin < k && k < end; draw++) {
        double pivot = entries[begin + (int32_t)(svm_mix(draw) % (uint32_t)(end - begin))].key;
        int32_t above = partition(entries, begin, end, pivot);
        if (above >= k) {
            end = above;
        } else if (above > begin) {
            begin = above;
        } else { /* The pivot is the largest key: set its copies aside. */
            int32_t equal = partition(entries, begin, end, nextafter(pivot, -INFINITY));
            if (equal == begin) return; /* only -inf or NaN is left */
            begin = equal;
        }
    }
}
