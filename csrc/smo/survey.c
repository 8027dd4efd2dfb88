/* The KKT gap and the multipliers, read off the residuals. */
#include "smo/solver.h"

static void add_gap(svm_survey *survey, int g, double max_rise, double min_fall)
{
    survey->max_rise[g] = max_rise;
    survey->min_fall[g] = min_fall;
    survey->gap = svm_larger(max_rise - min_fall, survey->gap);
}

/* Any level between the extremes is a multiplier; the mean over free variables is LIBSVM's choice.
 */
static double level_of(double free_sum, int32_t n_free, double max_rise, double min_fall)
{
    if (n_free > 0) return free_sum / n_free;
    if (isinf(max_rise)) return isinf(min_fall) ? 0 : min_fall;
    return isinf(min_fall) ? max_rise : (max_rise + min_fall) / 2;
}

svm_survey svm_survey_admitted(svm_solver *s)
{
    svm_survey survey = {0};
    const svm_set *set = &s->admitted;
    for (int g = 0; g < s->n_groups; g++) {
        double max_rise = -INFINITY, min_fall = INFINITY, free_sum = 0;
        int32_t n_free = 0;
        for (int32_t k = set->start[g]; k < set->start[g + 1]; k++) {
            double rise = svm_rise(s, set->items[k]), fall = svm_fall(s, set->items[k]);
            max_rise = svm_larger(rise, max_rise);
            min_fall = svm_smaller(fall, min_fall);
            if (svm_is_free(s, set->items[k])) free_sum += rise, n_free++;
        }
        add_gap(&survey, g, max_rise, min_fall);
        s->level[g] = level_of(free_sum, n_free, max_rise, min_fall);
    }
    return survey;
}

svm_survey svm_survey_active(svm_solver *s)
{
    svm_survey survey = {0};
    const svm_active *active = &s->active;
    int32_t n_buckets = SVM_BUCKETS_PER_NEWCOMER * svm_newcomers_per_end(s);
    for (int g = 0; g < s->n_groups; g++) {
        svm_offers *offers = &s->working.offers[g];
        SVM_PICK(svm_scan, SVM_FLOAT64)(active->residual, active->up, active->down,
                                        active->variables.start[g], active->variables.start[g + 1],
                                        s->level[g], n_buckets, offers);
        double max_rise = -INFINITY, min_fall = INFINITY;
        for (int32_t k = 0; k < offers->count; k++) {
            max_rise = svm_larger(offers->rises[k].key, max_rise);
            min_fall = svm_smaller(-offers->falls[k].key, min_fall);
        }
        add_gap(&survey, g, max_rise, min_fall);
        survey.n_unsettled += offers->n_unsettled;
    }
    return survey;
}
