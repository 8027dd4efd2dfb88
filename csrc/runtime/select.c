#include "runtime/select.h"

#include <math.h>

/* Keys compared before any of them is moved; a sample's size; the error of a rank in it. */
enum { BLOCK = 64, SAMPLE = 64, MARGIN = 3 };

/* Move the keys above `bar` to the front of [begin, end) and return where they end. Listing them
 * first avoids a misprediction for every other key (Edelkamp and Weiss 2016). */
static int32_t partition(svm_ranked *entries, int32_t begin, int32_t end, double bar)
{
    int32_t front = begin, above[BLOCK];
    for (int32_t i = begin; i < end;) {
        int32_t count = 0, stop = end - i > BLOCK ? i + BLOCK : end;
        for (; i < stop; i++) {
            above[count] = i;
            count += entries[i].key > bar;
        }
        for (int32_t k = 0; k < count; k++) {
            svm_ranked entry = entries[above[k]];
            entries[above[k]] = entries[front];
            entries[front++] = entry;
        }
    }
    return front;
}

/* A random key. Among many, one that a sample puts just beyond the k-th, so that most of them are
 * compared only once (Floyd and Rivest 1975). */
static double choose_pivot(const svm_ranked *entries, int32_t count, int32_t k, uint64_t *draws)
{
    if (count < 16 * SAMPLE) return entries[svm_mix(++*draws) % (uint32_t)count].key;
    svm_ranked sample[SAMPLE];
    for (int32_t i = 0; i < SAMPLE; i++) sample[i] = entries[svm_mix(++*draws) % (uint32_t)count];
    int32_t rank = (int32_t)((int64_t)k * SAMPLE / count) + (k < count / 2 ? MARGIN : -MARGIN);
    svm_select_largest(sample, SAMPLE, rank);
    double pivot = sample[rank].key;
    for (int32_t i = rank; i < SAMPLE; i++) pivot = sample[i].key > pivot ? sample[i].key : pivot;
    return pivot;
}

void svm_select_largest(svm_ranked *entries, int32_t count, int32_t k)
{
    uint64_t draws = 0;
    for (int32_t begin = 0, end = count; begin < k && k < end;) {
        double pivot = choose_pivot(entries + begin, end - begin, k - begin, &draws);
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
