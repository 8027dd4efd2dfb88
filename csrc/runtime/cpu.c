#include "runtime/cpu.h"

#include <stdatomic.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static const char *const NAMES[] = {"baseline", "avx2", "avx512"};
static atomic_int chosen = -1;

/* The compiler's test also checks that the operating system saves the wide registers. */
static svm_isa best_isa(void)
{
#ifdef SVM_X86_BUILDS
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return SVM_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return SVM_AVX2;
#endif
    return SVM_BASELINE;
}

svm_isa svm_chosen_isa(void)
{
    if (atomic_load(&chosen) < 0) atomic_store(&chosen, (int)best_isa());
    return (svm_isa)atomic_load(&chosen);
}

/* Without VNNI, twice float32's products take a multiplication and an addition. That gains only
 * where additions have ports of their own, which they lack in AVX-512. */
double svm_byte_speed(void)
{
#ifdef SVM_X86_BUILDS
    if (svm_chosen_isa() != SVM_AVX512) return 1.5;
    if (__builtin_cpu_supports("avx512vnni")) return 4;
#endif
    return 1;
}

const char *svm_instruction_set(void) { return NAMES[svm_chosen_isa()]; }

bool svm_choose_instruction_set(const char *name)
{
    for (int isa = 0; isa <= (int)best_isa(); isa++) {
        if (strcmp(name, NAMES[isa]) != 0) continue;
        atomic_store(&chosen, isa);
        return true;
    }
    return false;
}

#ifdef __x86_64__
enum { FLUSH_TO_ZERO = 1 << 15, SUBNORMALS_ARE_ZERO = 1 << 6 };

unsigned svm_flush_subnormals(void)
{
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_TO_ZERO | SUBNORMALS_ARE_ZERO);
    return mode;
}

void svm_restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
unsigned svm_flush_subnormals(void) { return 0; }
void svm_restore_subnormals(unsigned mode) { (void)mode; }
#endif
