#include "runtime/run.h"

#include <math.h>
#include <time.h>

#include "runtime/pool.h"

/* Prompt for a person, and rare enough that waiting for Python's lock costs little. */
static const double POLL_SECONDS = 0.05;

double svm_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void svm_run_begin(svm_run *run, const svm_monitor *monitor)
{
    run->monitor = monitor;
    run->caller = pthread_self();
    run->next_poll = svm_seconds() + POLL_SECONDS;
    run->serial = false;
    atomic_init(&run->status, SVM_OK);
    atomic_init(&run->finished, 0);
    atomic_init(&run->gap, INFINITY);
    svm_pool_count_caller(1);
}

svm_status svm_run_end(svm_run *run)
{
    svm_pool_count_caller(-1);
    return (svm_status)atomic_load(&run->status);
}

void svm_run_fail(svm_run *run, svm_status status)
{
    int expected = SVM_OK;
    atomic_compare_exchange_strong(&run->status, &expected, (int)status);
}

bool svm_run_stopped(svm_run *run)
{
    if (atomic_load(&run->status) != SVM_OK) return true;
    if (!run->monitor || !pthread_equal(pthread_self(), run->caller)) return false;
    if (svm_seconds() < run->next_poll) return false;
    svm_progress progress = {atomic_load(&run->finished), atomic_load(&run->gap)};
    bool cancel = run->monitor->poll(run->monitor->context, &progress);
    run->next_poll = svm_seconds() + POLL_SECONDS;
    if (cancel) svm_run_fail(run, SVM_CANCELLED);
    return cancel;
}
