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

/* Late in a solve a few rows, such as near duplicates, often hold all the violation. Rows above
 * this share of it are hot, and get epochs of their own if they are this rare. */
static const double SVM_HOT_SHARE = 0.1, SVM_HOT_RARITY = 0.2;
/* Those epochs end when the violation has fallen by this factor, or at the cost of a whole one. */
static const double SVM_HOT_FALL = 0.03;

static inline int32_t svm_hot_epochs(int32_t n_hot, int32_t count)
{
    return n_hot > 1 && n_hot < SVM_HOT_RARITY * count ? count / n_hot : 0;
}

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

/* The passes spent and the least violation seen, now and at the last forecast. */
typedef struct {
    double passes, least, passes_then, least_then;
} svm_course;

static const svm_course SVM_COURSE_START = {0, INFINITY, 0, INFINITY};

/* The violation falls about geometrically. So from time to time its recent rate forecasts the
 * passes still needed, and descent gives up if they exceed what the alternative costs. */
static inline bool svm_off_course(svm_course *course, const svm_goal *goal, double violation)
{
    const double forecasts = 8;
    if (isinf(course->least_then)) course->least_then = violation;
    course->least = fmin(course->least, violation);
    double stretch = course->passes - course->passes_then;
    if (stretch < goal->max_passes / forecasts) return false;
    double left = log(course->least / goal->violation);
    double done = log(course->least_then / course->least);
    course->passes_then = course->passes, course->least_then = course->least;
    return !(left * stretch <= done * goal->max_passes && course->passes < 2 * goal->max_passes);
}

#endif
