#include "runtime/pool.h"

#include <signal.h>
#include <time.h>

/* Handing chunks to a spinning thread costs a few microseconds. */
static const double LEAST_SHARED_CYCLES = 4e4;
/* Longer than the serial part of a solver round, far shorter than a time slice. */
static const double SPIN_SECONDS = 3e-4;
/* A waiting caller wakes this often to poll its monitor. */
static const long NAP_NANOSECONDS = 20000000;
/* Tiles live on the stack, and musl's default is only 128 KB. */
static const size_t STACK_BYTES = 1 << 21;

struct svm_job {
    svm_run *run;
    svm_body *body;
    void *context;
    int64_t n_chunks;
    int visitors;   /* other threads inside `body` */
    svm_job *newer; /* the list of open jobs */
    _Alignas(64) atomic_llong next_chunk;
};

/* The mutex guards the job list, `visitors`, `workers` and every change of `events`. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t job_opened, job_changed;
    svm_job *oldest;
    int workers;
    atomic_int limit, callers;
    _Alignas(64) atomic_uint events;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER,
          .job_opened = PTHREAD_COND_INITIALIZER,
          .job_changed = PTHREAD_COND_INITIALIZER,
          .limit = 1};

int svm_get_threads(void) { return atomic_load(&pool.limit); }
void svm_set_threads(int count) { atomic_store(&pool.limit, count < 1 ? 1 : count); }

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The mutex is held for nanoseconds, so trying again beats sleeping on it. */
static void lock(void)
{
    for (int attempt = 0; attempt < 64; attempt++) {
        if (pthread_mutex_trylock(&pool.mutex) == 0) return;
        relax();
    }
    pthread_mutex_lock(&pool.mutex);
}

static void unlock(void) { pthread_mutex_unlock(&pool.mutex); }

/* Threads do not survive fork: the child starts with an empty pool. */
static void restart_in_child(void)
{
    pool.oldest = NULL;
    pool.workers = 0;
    atomic_store(&pool.callers, 0);
    pthread_cond_init(&pool.job_opened, NULL);
    pthread_cond_init(&pool.job_changed, NULL);
    unlock();
}

static void watch_forks(void) { pthread_atfork(lock, unlock, restart_in_child); }

void svm_pool_count_caller(int change)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    static _Thread_local int depth;
    bool was_counted = depth > 0;
    depth += change;
    atomic_fetch_add(&pool.callers, (depth > 0) - was_counted);
}

static int spare_threads(void)
{
    return svm_get_threads() - (int)svm_max(atomic_load(&pool.callers), 1);
}

int64_t svm_claim(svm_job *job)
{
    int64_t chunk = atomic_fetch_add(&job->next_chunk, 1);
    return chunk < job->n_chunks && !svm_run_stopped(job->run) ? chunk : -1;
}

/* With the mutex held: work on the oldest job from `job` on that has chunks left and, if `run` is
 * given, belongs to it. Returns whether there was one. */
static bool help(svm_job *job, const svm_run *run)
{
    while (job && ((run && job->run != run) || atomic_load(&job->next_chunk) >= job->n_chunks ||
                   atomic_load(&job->run->status) != SVM_OK))
        job = job->newer;
    if (!job) return false;
    job->visitors++;
    unlock();
    job->body(job->context, job);
    lock();
    if (--job->visitors == 0) {
        atomic_fetch_add(&pool.events, 1);
        pthread_cond_broadcast(&pool.job_changed);
    }
    return true;
}

/* With the mutex held: release it and spin for a while. Returns whether anything happened. */
static bool spin_for_event(void)
{
    unsigned seen = atomic_load(&pool.events);
    unlock();
    double deadline = svm_seconds() + SPIN_SECONDS;
    while (atomic_load(&pool.events) == seen && svm_seconds() < deadline) relax();
    lock();
    return atomic_load(&pool.events) != seen;
}

static void *work(void *argument)
{
    int rank = (int)(intptr_t)argument;
    lock();
    for (;;) {
        if (rank < spare_threads() && (help(pool.oldest, NULL) || spin_for_event())) continue;
        pthread_cond_wait(&pool.job_opened, &pool.mutex);
    }
    return NULL;
}

/* With the mutex held. Where the system refuses a thread, the others do its share. */
static void start_workers(int wanted)
{
    pthread_attr_t attributes;
    if (pool.workers >= wanted || pthread_attr_init(&attributes) != 0) return;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, previous; /* workers inherit the mask, which leaves signals to Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    while (pool.workers < wanted &&
           pthread_create(&thread, &attributes, work, (void *)(intptr_t)pool.workers) == 0)
        pool.workers++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
}

static svm_job **link_to(const svm_job *job)
{
    svm_job **link = &pool.oldest;
    while (*link != job) link = &(*link)->newer;
    return link;
}

static void open_job(svm_job *job)
{
    lock();
    start_workers((int)svm_min(spare_threads(), job->n_chunks - 1 + pool.workers));
    *link_to(NULL) = job;
    atomic_fetch_add(&pool.events, 1);
    pthread_cond_broadcast(&pool.job_opened);
    pthread_cond_broadcast(&pool.job_changed);
    unlock();
}

static void nap(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += NAP_NANOSECONDS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_cond_timedwait(&pool.job_changed, &pool.mutex, &until);
}

/* Wait for the job's visitors, meanwhile helping with the jobs that they open. */
static void close_job(svm_job *job)
{
    lock();
    while (job->visitors > 0) {
        if (!help(job->newer, job->run) && !spin_for_event()) nap();
        unlock();
        svm_run_stopped(job->run);
        lock();
    }
    *link_to(job) = job->newer;
    unlock();
}

bool svm_parallel(svm_run *run, int64_t n_chunks, double cycles, svm_body *body, void *context)
{
    svm_job job = {.run = run, .body = body, .context = context, .n_chunks = n_chunks};
    bool shared = n_chunks > 1 && cycles >= LEAST_SHARED_CYCLES && !run->serial;
    shared = shared && spare_threads() > 0;
    if (shared) open_job(&job);
    body(context, &job);
    /* Should the body have left chunks, visitors would otherwise come back for them for ever. */
    atomic_store(&job.next_chunk, n_chunks);
    if (shared) close_job(&job);
    return atomic_load(&run->status) == SVM_OK;
}
