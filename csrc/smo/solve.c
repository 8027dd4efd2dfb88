/* The loop around the rounds, for one problem. solver.h has the overview. */
#include <stdio.h>

#include "kernel/linear.h"
#include "smo/solver.h"

/* Search a little below tol, so that rounding seldom sends the certificate back. */
static const double AIM = 0.9;
/* Problems this small are solved to rounding error, within a number of extra steps. */
enum { POLISHED_SIZE = 128, POLISHING_STEPS = 5000 };
/* A certificate that does not cut the gap to this share shows that the precision is used up. */
static const double LEAST_PROGRESS = 0.5;
/* Even with nobody asleep, look at the whole problem after this many cycles. */
static const double REVIEW_CYCLES = 2e7;

/* The gap to reach. Relative to a margin, that changes as the levels do. */
static double tolerance(const svm_solver *s)
{
    return s->problem.tol * (s->problem.relative_tol ? (s->level[1] - s->level[0]) / 2 : 1);
}

/* Whether float32's errors rival the differences between residuals that shape the solution. */
static bool float32_is_lost(const svm_solver *s)
{
    double least = INFINITY, most = -INFINITY, magnitude = 0;
    for (int32_t k = 0; k < svm_count(&s->admitted); k++) {
        int32_t i = s->admitted.items[k];
        least = svm_smaller(s->problem.target[i], least);
        most = svm_larger(s->problem.target[i], most);
        magnitude += s->magnitude[i] / svm_count(&s->admitted);
    }
    double scale = s->problem.relative_tol ? s->level[1] - s->level[0] : most - least + fabs(s->level[0]);
    return svm_search_error(s) * magnitude > TUNE("LOST", 2) * fabs(scale);
}

static bool switch_to_float64(svm_solver *s)
{
    s->precision = SVM_FLOAT64;
    s->squared_travel = 0;
    for (int32_t i = 0; i < s->problem.size; i++) s->error[i] = s->certified[i] = 0;
    return svm_recompute(s, s->admitted.items, svm_count(&s->admitted), SVM_FLOAT64);
}

/* Sleepers may have become violators. Wake them once the rounds have cost a few times as much. */
static bool waking_is_due(const svm_solver *s, double cycles_at_last_wake)
{
    double per_sleeper = (double)s->history.log_length * svm_entry_cycles(s->points, &s->kernel, s->precision);
    per_sleeper = svm_smaller(per_sleeper, svm_linear_cycles(s->points, &s->kernel)) + 50;
    double rent = TUNE("RENT", 4) * s->history.n_sleepers * per_sleeper;
    return s->cycles - cycles_at_last_wake > svm_larger(rent, REVIEW_CYCLES) + (s->history.n_sleepers ? 0 : cycles_at_last_wake);
}

typedef struct {
    double share_of_tol, share_of_gap; /* stop at the larger of these, or at the resolution */
    int64_t max_steps;
} aim;

/* Take rounds until the gap over the admitted variables meets the aim, or nothing moves. Leaves
 * them all awake. */
static bool descend(svm_solver *s, aim until)
{
    svm_survey survey = svm_survey_admitted(s);
    double loose = until.share_of_gap * survey.gap;
    for (;;) {
        double floor = svm_larger(loose, svm_resolution(s)), began = s->cycles;
        double goal = svm_larger(until.share_of_tol * tolerance(s), floor);
        if (TUNE("TRACE", 0)) printf("stage %d admitted %d gap %.3g goal %.3g steps %ld entries %.3g f%d\n", s->stage, svm_count(&s->admitted), survey.gap, goal, s->steps, (double)s->entries, 32 << s->precision);
        if (survey.gap <= goal || s->steps >= until.max_steps) return true;
        if (!svm_activate(s)) return false;
        int64_t n_rounds = 0;
        double first_gap = survey.gap;
        for (bool due = false; !due; n_rounds++) {
            survey = svm_survey_active(s);
            goal = svm_larger(until.share_of_tol * tolerance(s), floor);
            if (TUNE("TRACE", 0) > 1) printf("   active %d unsettled %d gap %.3g ws %d moved %d steps %ld entries %.3g\n", svm_count(&s->active.variables), survey.n_unsettled, survey.gap, svm_count(&s->working.members), s->working.n_moved, s->steps, (double)s->entries);
            if (survey.gap <= goal || s->steps >= until.max_steps) break;
            if (s->stage == 0) atomic_store(&s->run->gap, survey.gap / goal);
            if (svm_run_stopped(s->run) || (n_rounds > 0 && !svm_shrink(s, &survey)) ||
                !svm_gain_momentum(s, &survey, goal) || !svm_round(s, &survey, goal, until.max_steps - s->steps))
                return false;
            if (s->working.n_moved == 0) break;
            due = waking_is_due(s, began) || (s->stage == 0 && s->history.n_sleepers && survey.gap < TUNE("EARLY", 0.02) * first_gap && survey.gap > 4 * goal);
        }
        bool settled = survey.gap <= goal;
        if (TUNE("TRACE", 0)) printf("  rounds %ld active %d gap %.3g steps %ld entries %.3g\n", n_rounds, svm_count(&s->active.variables), survey.gap, s->steps, (double)s->entries);
        if (!svm_wake(s)) return false;
        if (n_rounds == 0 || (settled && s->stage > 0)) return true;
        double active_gap = survey.gap;
        survey = svm_survey_admitted(s);
        s->n_setbacks += s->stage == 0 && survey.gap > 2 * active_gap;
        if (s->precision == SVM_FLOAT32 && survey.gap > goal && float32_is_lost(s)) {
            if (!switch_to_float64(s)) return false;
            survey = svm_survey_admitted(s);
        }
    }
}

static bool grow(svm_solver *s)
{
    while (s->stage > 0) {
        /* Half of a limit on steps is kept for the whole problem. */
        aim loosely = {1, TUNE("LOOSE", 0.1), s->problem.max_steps / 2};
        if (!descend(s, loosely) || !svm_admit(s, s->steps < loosely.max_steps ? s->stage - 1 : 0))
            return false;
    }
    return true;
}

static bool converge(svm_solver *s, svm_solution *solution)
{
    int64_t max_steps = s->problem.max_steps;
    aim to_tol = {AIM, 0, max_steps};
    if (s->problem.size <= POLISHED_SIZE &&
        !(descend(s, to_tol) && descend(s, (aim){0, 0, svm_min(max_steps, s->steps + POLISHING_STEPS)})))
        return false;
    for (double last_gap = INFINITY;;) {
        if (!descend(s, to_tol) || !svm_certify(s)) return false;
        double gap = solution->gap = svm_survey_admitted(s).gap;
        if (TUNE("TRACE", 0)) printf("certified %.3g entries %.3g\n", gap, (double)s->entries);
        solution->outcome = gap + svm_resolution(s) <= tolerance(s) ? SVM_OPTIMAL
                            : s->steps >= max_steps                 ? SVM_STEP_LIMIT
                                                                    : SVM_STALLED;
        if (solution->outcome != SVM_STALLED) return true;
        if (gap < LEAST_PROGRESS * last_gap || gap < 2 * tolerance(s)) {
            last_gap = gap;
            to_tol.share_of_tol *= AIM;
            if (to_tol.share_of_tol > 0.1) continue;
        }
        if (s->precision == SVM_FLOAT64) return true;
        if (!switch_to_float64(s)) return false;
        last_gap = INFINITY;
        to_tol.share_of_tol = AIM;
    }
}

bool svm_solve_one(svm_solver *s, const svm_problem *problem, svm_solution *solution)
{
    if (!svm_start(s, problem, solution) || !grow(s) || !converge(s, solution)) return false;
    solution->rounding = 0;
    for (int32_t i = 0; i < problem->size; i++) {
        solution->outputs[i] = problem->target[i] - s->residual[i];
        solution->rounding = svm_larger(s->error[i] / s->magnitude[i], solution->rounding);
        if (!isfinite(solution->outputs[i])) svm_run_fail(s->run, SVM_OVERFLOW);
    }
    solution->multiplier[0] = s->level[0];
    solution->multiplier[1] = s->level[s->n_groups - 1];
    solution->steps = s->steps;
    solution->entries = s->entries;
    solution->seconds_in_apply = TUNE("MODEL", 0) ? s->cycles / 4e9 : s->seconds_in_apply;
    return true;
}
