/* A cache that outlives a solve; svmcore.h states its contract. */
#ifndef SVM_KEPT_CACHE_H
#define SVM_KEPT_CACHE_H

#include "smo/solver.h"

/* Give the solver the kept cache and graph, if they have its budget and this problem's points. */
void svm_take_cache(svm_kept_cache *kept, const svm_problem *problem, svm_solver *s);

/* Move them from a solver that has finished into `kept`. */
void svm_leave_cache(svm_kept_cache *kept, svm_solver *s);

#endif
