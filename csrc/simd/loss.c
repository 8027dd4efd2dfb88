#include "simd/loss.h"

#include "simd/vector.h"

#if SVM_BITS == 32
const svm_loss_kernels SVM_NAME(svm_loss) = {0};
#else

/* Calls step(i, count, ...) on whole vectors, and then on what is left. */
#define EACH_VECTOR(begin, end, step, ...)                                       \
    do {                                                                         \
        int32_t i = (begin);                                                     \
        for (; i + LANES <= (end); i += LANES) step(i, LANES, __VA_ARGS__);      \
        if (i < (end)) step(i, (end) - i, __VA_ARGS__);                          \
    } while (0)

/* Missing lanes are zero, which makes them rows with low = high = 0: these add nothing to any sum. */
INLINE vec load_some(const double *from, int32_t count)
{
    if (count == LANES) return load(from);
    double lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof *from);
    return load(lanes);
}

INLINE void store_some(double *to, vec v, int32_t count)
{
    memcpy(to, &v, (size_t)count * sizeof *to);
}

INLINE double total(vec v)
{
    double sum = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) sum += v[lane];
    return sum;
}

INLINE vec magnitude(vec v) { return larger(v, -v); }

/* The part of the residual that lies outside the tube. */
INLINE vec excess(vec residual, double epsilon)
{
    return larger(residual - epsilon, splat(0)) + smaller(residual + epsilon, splat(0));
}

typedef struct {
    vec beta, curvature;
} response;

INLINE response respond(const svm_loss *loss, int32_t i, int32_t count, vec residual)
{
    vec weight = load_some(loss->weight + i, count);
    vec low = load_some(loss->low + i, count), high = load_some(loss->high + i, count);
    vec wish = excess(residual, loss->epsilon) * (weight * (1 / loss->softness));
    vec_whole moves = (wish > low) & (wish < high) & (magnitude(residual) >= loss->epsilon);
    return (response){smaller(larger(wish, low), high), choose(moves, weight, splat(0))};
}

INLINE void add_derivatives(int32_t i, int32_t count, const svm_loss *loss, const svm_rows *rows,
                            const double *slopes, double step, vec *first, vec *second)
{
    vec slope = load_some(slopes + i, count);
    response there = respond(loss, i, count, load_some(rows->residual + i, count) - step * slope);
    *first += (load_some(rows->beta + i, count) - there.beta) * slope;
    *second += there.curvature * slope * slope;
}

static svm_derivatives derivatives(const svm_loss *loss, const svm_rows *rows, const double *slope,
                                   double step, int32_t begin, int32_t end)
{
    vec first = splat(0), second = splat(0);
    EACH_VECTOR(begin, end, add_derivatives, loss, rows, slope, step, &first, &second);
    return (svm_derivatives){total(first), total(second) / loss->softness};
}

INLINE void move(int32_t i, int32_t count, svm_loss loss, svm_rows rows, double *slope, double step,
                 vec *crossings)
{
    vec residual = load_some(rows.residual + i, count) - step * load_some(slope + i, count);
    response now = respond(&loss, i, count, residual);
    vec beta = load_some(rows.beta + i, count);
    vec_whole jumped = ((now.curvature == 0) & (now.beta != beta)) |
                       ((now.beta * beta < 0) & (splat(loss.epsilon) > 0));
    vec_whole crossed = jumped | (now.curvature != load_some(rows.curvature + i, count));
    *crossings += choose(crossed, splat(1), splat(0));
    store_some(rows.residual + i, residual, count);
    store_some(rows.beta + i, now.beta, count);
    store_some(rows.curvature + i, now.curvature, count);
    store_some(slope + i, now.beta - beta, count);
}

static int64_t advance(const svm_loss *shared, const svm_rows *shared_rows, double *slope,
                       double step, int32_t begin, int32_t end)
{
    const svm_loss loss = *shared; /* copies, which stores cannot alias */
    const svm_rows rows = *shared_rows;
    vec crossings = splat(0);
    EACH_VECTOR(begin, end, move, loss, rows, slope, step, &crossings);
    return (int64_t)total(crossings);
}

INLINE void add_measures(int32_t i, int32_t count, const svm_loss *loss, const double *residuals,
                         const double *betas, vec *losses, vec *gaps, vec *violations)
{
    vec residual = load_some(residuals + i, count), beta = load_some(betas + i, count);
    vec low = load_some(loss->low + i, count), high = load_some(loss->high + i, count);
    vec zero = splat(0), epsilon = splat(loss->epsilon), ridge = zero, best;
    if (loss->softness > 0) {
        ridge = loss->softness / larger(load_some(loss->weight + i, count), splat(REAL_MIN));
        best = respond(loss, i, count, residual).beta;
    } else {
        best = choose(residual > epsilon, high, choose(residual < -epsilon, low, zero));
    }
    vec attainable = best * (residual - ridge * best / 2) - epsilon * magnitude(best);
    vec attained = beta * (residual - ridge * beta / 2) - epsilon * magnitude(beta);
    *losses += attainable;
    *gaps += attainable - attained;
    vec pull = residual - ridge * beta;
    vec up = choose(beta < high, pull - choose(beta >= 0, epsilon, -epsilon), zero);
    vec down = choose(beta > low, choose(beta > 0, epsilon, -epsilon) - pull, zero);
    *violations = larger(*violations, larger(up, down));
}

static svm_measures measure(const svm_loss *loss, const double *residual, const double *beta)
{
    vec losses = splat(0), gaps = splat(0), violations = splat(0);
    EACH_VECTOR(0, loss->size, add_measures, loss, residual, beta, &losses, &gaps, &violations);
    return (svm_measures){total(losses), total(gaps), largest_lane(violations)};
}

const svm_loss_kernels SVM_NAME(svm_loss) = {
    .derivatives = derivatives,
    .advance = advance,
    .measure = measure,
};
#endif
