/* Print one core's peak float32 multiply-adds a second. Build with -O2 -march=native. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { BYTES = 64 };
#elif defined(__AVX__)
enum { BYTES = 32 };
#else
enum { BYTES = 16 };
#endif
enum { CHAINS = 12, STEPS = 2000000, TRIES = 20 };

typedef float vec __attribute__((vector_size(BYTES)));

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(void)
{
    static volatile float opaque = 0.5f;
    double best = 1e9;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        vec sums[CHAINS], x = opaque - (vec){0};
        for (int c = 0; c < CHAINS; c++) sums[c] = x + (float)c;
        double began = seconds();
        for (int step = 0; step < STEPS; step++)
            _Pragma("GCC unroll 12") for (int c = 0; c < CHAINS; c++) sums[c] = sums[c] * x + x;
        for (int c = 0; c < CHAINS; c++) opaque += 0 * sums[c][0];
        double took = seconds() - began;
        if (took < best) best = took;
    }
    printf("%g\n", (double)STEPS * CHAINS * (BYTES / 4) / best);
    return 0;
}
