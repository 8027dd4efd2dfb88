/* scan.h states the contract. A bucket is one lane of a run of vectors. */
#include "simd/scan.h"

#include <math.h>

#include "simd/vector.h"

void SVM_NAME(svm_scan)(const void *residuals, const void *ups, const void *downs, int32_t begin,
                        int32_t end, double level, int32_t n_buckets, svm_offers *offers)
{
    const real *residual = residuals, *up = ups, *down = downs;
    int64_t run = LANES * (1 + (int64_t)(end - begin) / n_buckets), k = begin;
    int32_t count = 0, n_unsettled = 0;
    vec_whole unsettled = {0};
    vec levels = splat((real)level);
    while (k + LANES <= end) {
        vec most = splat(-INFINITY), least = splat(INFINITY);
        vec_whole at = (vec_whole){0} + (whole)k, most_at = at, least_at = at;
        for (int64_t stop = k + run; k < stop && k + LANES <= end; k += LANES, at += LANES) {
            vec rise = load(residual + k) + load(up + k),
                fall = load(residual + k) + load(down + k);
            most_at = (vec_whole)choose(rise > most, (vec)at, (vec)most_at);
            least_at = (vec_whole)choose(fall < least, (vec)at, (vec)least_at);
            most = larger(rise, most);
            least = smaller(fall, least);
            unsettled -= (rise >= levels) | (fall <= levels);
        }
        for (int lane = 0; lane < LANES; lane++, count++) {
            offers->rises[count] = (svm_ranked){most[lane], (int32_t)most_at[lane] + lane};
            offers->falls[count] = (svm_ranked){-least[lane], (int32_t)least_at[lane] + lane};
        }
    }
    for (; k < end; k++, count++) {
        real rise = residual[k] + up[k], fall = residual[k] + down[k];
        offers->rises[count] = (svm_ranked){rise, (int32_t)k};
        offers->falls[count] = (svm_ranked){-fall, (int32_t)k};
        n_unsettled += rise >= level || fall <= level;
    }
    for (int lane = 0; lane < LANES; lane++) n_unsettled += (int32_t)unsettled[lane];
    offers->count = count;
    offers->n_unsettled = n_unsettled;
}
