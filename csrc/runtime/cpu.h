/* The choice among the builds of csrc/simd.
 *
 * A file there exports one symbol, SVM_NAME(x). Its user declares all of its builds with
 * SVM_DECLARE_BUILDS and takes the one for this CPU with SVM_PICK.
 */
#ifndef SVM_CPU_H
#define SVM_CPU_H

#include "svmcore.h"

typedef enum { SVM_BASELINE, SVM_AVX2, SVM_AVX512 } svm_isa;

svm_isa svm_chosen_isa(void);

#define SVM_BUILD_OF(name, isa, precision) \
    ((precision) == SVM_FLOAT32 ? &name##_##isa##_f32 : &name##_##isa##_f64)

#define SVM_DECLARE_BUILDS(type, name)                                                      \
    extern type name##_baseline_f32, name##_baseline_f64, name##_avx2_f32, name##_avx2_f64, \
        name##_avx512_f32, name##_avx512_f64

#ifdef SVM_X86_BUILDS
#define SVM_PICK_FOR(isa, name, precision)                       \
    ((isa) == SVM_AVX512 ? SVM_BUILD_OF(name, avx512, precision) \
     : (isa) == SVM_AVX2 ? SVM_BUILD_OF(name, avx2, precision)   \
                         : SVM_BUILD_OF(name, baseline, precision))
#else
#define SVM_PICK_FOR(isa, name, precision) ((void)(isa), SVM_BUILD_OF(name, baseline, precision))
#endif
#define SVM_PICK(name, precision) SVM_PICK_FOR(svm_chosen_isa(), name, precision)

/* Subnormal numbers cost x86 a hundred cycles each, and far RBF values produce many. Flushing
 * treats them as zero on this thread until the returned mode is restored. */
unsigned svm_flush_subnormals(void);
void svm_restore_subnormals(unsigned mode);

#endif
