/* What the coordinate methods share: the order of an epoch, and when to give up. */
#ifndef SVM_SCHEDULE_H
#define SVM_SCHEDULE_H

#include <math.h>

#include "linear/linear.h"
#include "runtime/select.h"

/* A variable is set aside when it rests further from moving than this share of the violation. */
static const double SVM_SHRINK_SHARE = 0.3;
/* Those set aside are looked at again once the violation has fallen by this factor. */
static const double SVM_REVIEW_FALL = 0.01;

/* Fisher-Yates, driven by a counter so that a fit is reproducible. */
static inline void svm_shuffle(int32_t *order, int32_t count, uint64_t *counter)
{
    for (int32_t i = count; i > 1; i--) {
        uint64_t j = (svm_mix(++*counter) >> 32) * (uint64_t)i >> 32;
        int32_t kept = order[i - 1];
        order[i - 1] = order[j];
        order[j] = kept;
    }
}

/* The violation falls about geometrically, so the share of its logarithm that is done may take
 * that share of the passes, after some grace for the erratic start. */
static inline bool svm_too_slow(const svm_goal *goal, double passes, double largest, double least)
{
    const double grace = 0.25;
    double done = least > goal->violation ? log(largest / least) / log(largest / goal->violation) : 1;
    return !(passes <= goal->max_passes * (grace + done));
}

#endif
