/* One call into the library: its first failure, its progress, and the thread that polls. */
#ifndef SVM_RUN_H
#define SVM_RUN_H

#include <pthread.h>
#include <stdatomic.h>

#include "svmcore.h"

typedef struct {
    const svm_monitor *monitor;
    pthread_t caller;
    double next_poll;
    bool serial; /* all work stays on the calling thread */
    atomic_int status;
    atomic_llong finished;
    _Atomic double gap;
} svm_run;

void svm_run_begin(svm_run *run, const svm_monitor *monitor);
svm_status svm_run_end(svm_run *run);

/* Record a failure; the first one stands. */
void svm_run_fail(svm_run *run, svm_status status);

/* Whether the run has failed or was cancelled. On the calling thread, polls when a poll is due. */
bool svm_run_stopped(svm_run *run);

/* Monotonic time. */
double svm_seconds(void);

#endif
