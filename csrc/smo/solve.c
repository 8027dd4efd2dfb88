/* The loop around the rounds, for one problem. solver.h has the overview. */
#include "kernel/linear.h"
#include "smo/solver.h"

/* Search to this share of tol, so that rounding seldom sends the certificate back. */
static const double AIM = 0.9;
/* A subset is solved until its gap has fallen to this share: more would be undone by new rows. */
static const double LOOSELY = 0.1;
/* After more steps a variable, C is so large that guessed moves throw the outputs far off. */
enum { MOST_STEPS_TO_GUESS = 3 };
/* Problems this small are solved to rounding error, within a number of extra steps. */
enum { POLISHED_SIZE = 128, POLISHING_STEPS = 5000 };
/* A certificate that does not cut the gap to this share shows that the precision is used up. */
static const double LEAST_PROGRESS = 0.5;
/* Sleepers may have become violators. Wake them when the gap has fallen to this share, ... */
static const double WAKING_GAP = 0.05;
/* ... or when the rounds have cost this many wakings, plus this share of all earlier work. */
static const double WAKING_RENT = 4, WAKING_GROWTH = 0.5;
static const double LEAST_RENT_CYCLES = 2e7;

/* Where to stop: at the largest of these two gaps and float64's resolution. */
typedef struct {
    double share_of_tol, gap;
    int64_t max_steps;
} aim;

static double goal_of(const svm_solver *s, aim until)
{
    return svm_larger(until.share_of_tol * svm_tolerance(s), until.gap);
}

static bool reached(const svm_solver *s, aim until, const svm_survey *survey)
{
    return survey->gap <= goal_of(s, until) || s->steps >= until.max_steps;
}

static double waking_cycles(const svm_solver *s)
{
    double by_entries =
        (double)s->history.log_length * svm_entry_cycles(s->points, &s->kernel, s->precision);
    return s->history.n_sleepers *
           svm_smaller(by_entries, svm_linear_cycles(s->points, &s->kernel));
}

typedef enum { STOPPED, STUCK, DUE_TO_WAKE, SETTLED } rounds_result;

/* Take rounds over the active variables. */
static rounds_result take_rounds(svm_solver *s, aim until, double first_gap)
{
    double began = s->cycles;
    for (bool first = true;; first = false) {
        svm_survey survey = svm_survey_active(s);
        double goal = goal_of(s, until),
               rent = svm_larger(WAKING_RENT * waking_cycles(s), LEAST_RENT_CYCLES);
        if (reached(s, until, &survey)) return first ? STUCK : SETTLED;
        bool halfway = survey.gap < WAKING_GAP * first_gap && survey.gap > 4 * goal;
        if ((halfway && s->history.n_sleepers > 0 && !first) ||
            s->cycles - began > rent + WAKING_GROWTH * began)
            return DUE_TO_WAKE;
        if (svm_graph_is_due(s, s->entries, survey.n_unsettled)) {
            if (!svm_try_graph(s)) return STOPPED;
            if (svm_has_graph(s)) return svm_wake(s) && svm_start_over(s) ? DUE_TO_WAKE : STOPPED;
        }
        if (s->stage == 0) atomic_store(&s->run->gap, survey.gap / goal);
        if (svm_run_stopped(s->run) || (!first && !svm_shrink(s, &survey)) ||
            !svm_gain_momentum(s, &survey, goal) ||
            !svm_round(s, &survey, goal, until.max_steps - s->steps))
            return STOPPED;
        if (s->working.n_moved == 0) return first ? STUCK : DUE_TO_WAKE;
    }
}

/* Go on until the admitted variables meet the aim or none can move. Leaves them all awake. */
static bool descend(svm_solver *s, aim wanted)
{
    double refined_gap = INFINITY;
    for (bool first = true;; first = false) {
        aim until = wanted;
        svm_survey survey = svm_survey_admitted(s);
        if (first && s->refining && s->squared_travel == 0) refined_gap = survey.gap;
        if (!first && !reached(s, until, &survey) && svm_float32_is_lost(s, refined_gap)) {
            if (!svm_switch_to_float64(s)) return false;
            survey = svm_survey_admitted(s);
        }
        until.gap = svm_larger(until.gap, svm_resolution(s));
        if (reached(s, until, &survey)) return true;
        if (!svm_activate(s)) return false;
        rounds_result result = take_rounds(s, until, survey.gap);
        if (result == STOPPED || !svm_wake(s)) return false;
        if (result == STUCK || (result == SETTLED && s->stage > 0)) return true;
    }
}

static bool grow(svm_solver *s)
{
    int64_t max_steps = s->problem.max_steps / 2; /* the other half is kept for the whole problem */
    if (s->stage == 0) return true;
    aim until = {1, LOOSELY * svm_survey_admitted(s).gap, max_steps};
    while (s->stage > 0) {
        if (!descend(s, until)) return false;
        if (s->stage == 0) break; /* a graph has ended the stages */
        if (!svm_admit(s, s->steps < max_steps ? s->stage - 1 : 0)) return false;
        /* Many moves at once upset every residual, until the free variables have answered. So the
         * aim, and who may sleep until then, follow from the residuals as they are now. */
        double gap = svm_survey_admitted(s).gap;
        until.gap = LOOSELY * gap;
        bool guessing = s->steps < (int64_t)MOST_STEPS_TO_GUESS * svm_count(&s->admitted);
        if (svm_make_feasible(s, guessing) &&
            !(svm_activate_moved(s) && take_rounds(s, until, gap) != STOPPED && svm_wake(s)))
            return false;
    }
    return true;
}

static bool polish(svm_solver *s)
{
    int64_t max_steps = s->problem.max_steps;
    return !s->polishing || s->problem.size > POLISHED_SIZE ||
           (descend(s, (aim){AIM, 0, max_steps}) &&
            descend(s, (aim){0, 0, svm_min(max_steps, s->steps + POLISHING_STEPS)}));
}

/* Search and certify in turn. Each certificate corrects the residuals, as in iterative refinement,
 * so float32 reaches a small tol as long as its errors are small beside the moves. */
static bool converge(svm_solver *s, svm_solution *solution)
{
    aim until = {AIM, 0, s->problem.max_steps};
    for (double last_gap = INFINITY;;) {
        double widest_gap;
        if (!descend(s, until) || !svm_certify(s, svm_tolerance(s), &widest_gap)) return false;
        double gap = solution->gap = svm_survey_admitted(s).gap;
        solution->outcome = widest_gap + svm_resolution(s) <= svm_tolerance(s) ? SVM_OPTIMAL
                            : s->steps >= until.max_steps ? SVM_STEP_LIMIT
                                                          : SVM_STALLED;
        if (solution->outcome != SVM_STALLED) return true;
        until.share_of_tol *= AIM;
        bool hopeful = gap < LEAST_PROGRESS * last_gap || gap < 2 * svm_tolerance(s);
        last_gap = gap;
        if (hopeful && until.share_of_tol > LOOSELY) continue;
        if (s->precision == SVM_FLOAT64) return true;
        if (!svm_switch_to_float64(s)) return false;
        last_gap = INFINITY;
        until.share_of_tol = AIM;
    }
}

bool svm_solve_one(svm_solver *s, const svm_problem *problem, svm_solution *solution)
{
    if (!svm_start(s, problem, solution) || !grow(s) || !polish(s) || !converge(s, solution))
        return false;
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
    solution->seconds_in_apply = s->seconds_in_apply;
    return true;
}
