/* A cache that outlives a solve; svmcore.h states its contract. */
#ifndef SVM_KEPT_CACHE_H
#define SVM_KEPT_CACHE_H

#include "kernel/cache.h"

/* Replace `cache` by the kept one, if it has that budget and this problem's points. */
void svm_take_cache(svm_kept_cache *kept, const svm_problem *problem, svm_cache *cache);

/* Move `cache`, as a solve of this problem has left it, into `kept`. */
void svm_leave_cache(svm_run *run, svm_kept_cache *kept, const svm_problem *problem,
                     svm_cache *cache);

#endif
