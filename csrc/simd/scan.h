/* One pass over residuals that finds the worst violators, approximately and without branches.
 *
 * The variables are dealt into buckets, and each bucket offers its largest rise and its least fall.
 * So the extremes themselves are always offered. Only the float64 build is used.
 */
#ifndef SVM_SCAN_H
#define SVM_SCAN_H

#include "runtime/cpu.h"
#include "runtime/select.h"

/* A scan may fill this many buckets more than it was asked for. */
enum { SVM_SPARE_BUCKETS = 32 };

typedef struct {
    svm_ranked *rises, *falls; /* keyed by rise and by minus fall */
    int32_t count;
    int32_t n_unsettled; /* variables with rise >= level or fall <= level */
} svm_offers;

/* rise = residual + up and fall = residual + down, on [begin, end). */
typedef void svm_scanner(const void *residual, const void *up, const void *down, int32_t begin,
                         int32_t end, double level, int32_t n_buckets, svm_offers *offers);

SVM_DECLARE_BUILDS(svm_scanner, svm_scan);

#endif
