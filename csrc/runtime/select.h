/* Partial selection, which finds the k largest of n keys in O(n) without sorting. */
#ifndef SVM_SELECT_H
#define SVM_SELECT_H

#include <stdint.h>

typedef struct {
    double key;
    int32_t item;
} svm_ranked;

/* Reorder so that no key among the first k is smaller than a key after them. */
void svm_select_largest(svm_ranked *entries, int32_t count, int32_t k);

/* A well-mixed function of its argument: the SplitMix64 finaliser (Steele, Lea and Flood 2014). */
static inline uint64_t svm_mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
    return x ^ (x >> 31);
}

#endif
