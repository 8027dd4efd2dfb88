/* The thread pool.
 *
 * A job is a number of chunks. The caller and any idle threads each run `body` once; a body sets
 * up its scratch space and then claims chunks until none is left:
 *
 *     for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) ...
 *
 * So a descheduled thread delays only its chunk. Once the caller's own body returns, any chunks
 * left are dropped. Jobs may nest and may come from many threads.
 */
#ifndef SVM_POOL_H
#define SVM_POOL_H

#include "runtime/run.h"

typedef struct svm_job svm_job;
typedef void svm_body(void *context, svm_job *job);

/* Returns when every claimed chunk is done; false if the run has stopped. `cycles` estimates the
 * whole job's cost: one too small to repay waking a thread stays on the calling thread. */
bool svm_parallel(svm_run *run, int64_t n_chunks, double cycles, svm_body *body, void *context);

/* The next chunk, or -1 when none is left or the run has stopped. */
int64_t svm_claim(svm_job *job);

static inline int64_t svm_chunks(int64_t count, int64_t per_chunk)
{
    return (count + per_chunk - 1) / per_chunk;
}

static inline int64_t svm_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t svm_max(int64_t a, int64_t b) { return a > b ? a : b; }

#endif
