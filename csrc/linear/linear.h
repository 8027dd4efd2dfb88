/* The inner loops of the linear solvers. The conventions are those of svmcore.h.
 *
 * They serve one pair of problems, stated in src/svmcore/solvers/linear_problem.py:
 *
 *     primal   minimise  |w|^2 / 2 + sum loss(i, target(i) - z(i).w)
 *     dual     minimise  |Z'b|^2 / 2 - target'b + sum cost(i, b(i))   over  low <= b <= high
 *
 * where cost(i, b) = epsilon |b| + softness b^2 / (2 weight(i)), and loss is its conjugate.
 */
#ifndef SVM_LINEAR_H
#define SVM_LINEAR_H

#include "svmcore.h"

/* ---- The design matrix Z ---- */

/* Row i is row index[i] of the matrix (row i if `index` is NULL), followed by up to two offset
 * columns. The first `split` rows hold `offset_scale` in the first, the rest in the second. */
typedef struct {
    svm_matrix matrix;
    const int32_t *index;
    int32_t size, split, n_offsets;
    double offset_scale;
} svm_design;

static inline int32_t svm_design_width(const svm_design *design)
{
    return design->matrix.n_features + design->n_offsets;
}

/* About how many values the rows of a design hold. */
static inline double svm_design_entries(const svm_design *design)
{
    const svm_matrix *matrix = &design->matrix;
    if (!matrix->features) return (double)design->size * matrix->n_features;
    return (double)matrix->row_start[matrix->n_rows] * design->size / (matrix->n_rows + 1.0);
}

/* out = Z w, or each row's squared norm if `w` is NULL. */
svm_status svm_design_product(const svm_design *design, const double *w, const svm_monitor *monitor,
                              double *out);

typedef enum {
    SVM_SUM_ROWS,    /* z */
    SVM_SUM_SQUARES, /* z with each entry squared */
    SVM_SUM_NORMAL,  /* z (z.w) */
    SVM_SUM_OUTER    /* z z', row-major; below the diagonal the entries are arbitrary */
} svm_summand;

/* out = the sum over rows of factor[i] times the summand. Rows with a zero factor are not read. */
svm_status svm_design_sum(const svm_design *design, svm_summand summand, const double *factor,
                          const double *w, const svm_monitor *monitor, double *out);

/* The sum of SVM_SUM_ROWS as if in twice the precision, some ten times slower. */
svm_status svm_design_precise_sum(const svm_design *design, const double *factor,
                                  const svm_monitor *monitor, double *out);

/* Row j of `out`, which is dense and row-major, becomes scale[j] times row rows[j] of Z. */
void svm_design_take(const svm_design *design, const int32_t *rows, const double *scale,
                     int32_t count, double *out);

/* The transpose of that for a dense matrix, and only for the columns `features` of Z. */
void svm_design_take_columns(const svm_design *design, const int32_t *rows, const double *scale,
                             int32_t count, const int32_t *features, int32_t n_features,
                             double *out);

/* ---- The loss ---- */

/* Weights are positive; low <= 0 <= high, and both are finite unless `softness` is positive. */
typedef struct {
    int32_t size;
    const double *weight, *low, *high;
    double epsilon, softness;
} svm_loss;

typedef struct {
    double loss;      /* the sum of the losses */
    double gap;       /* the rows' share of the duality gap: sum of loss + cost - residual b */
    double violation; /* how far any residual is from the values at which its b is optimal */
} svm_measures;

svm_measures svm_loss_measure(const svm_loss *loss, const double *residual, const double *beta);

/* With positive softness, the derivative of each loss is piecewise linear in its residual. */
typedef struct {
    double *residual;
    double *beta;      /* the derivative */
    double *curvature; /* the weight where the derivative is not constant, else 0 */
} svm_rows;

/* The step t > 0 that minimises  t descent + t^2 bend / 2 + the part of the losses at
 * residual - t slope  that is not linear in t. `descent` is negative. */
svm_status svm_loss_search(const svm_loss *loss, const svm_rows *rows, const double *slope,
                           double descent, double bend, const svm_monitor *monitor, double *step);

/* Take step * slope off the residuals and update the rest of `rows`. `slope` comes out as the change
 * of beta, and `crossings` as the number of rows that passed a kink. */
svm_status svm_loss_advance(const svm_loss *loss, const svm_rows *rows, double step, double *slope,
                            const svm_monitor *monitor, int64_t *crossings);

/* ---- Coordinate descent on the dual ---- */

typedef struct {
    double violation;    /* stop when the KKT violation is within this */
    double relative_gap; /* and the duality gap is within this share of the primal objective */
    int32_t max_epochs;
    double max_passes; /* give up once it looks as if more passes over Z would be needed */
} svm_goal;

typedef struct {
    int32_t epochs;
    bool converged;
    double objective, gap; /* if converged */
} svm_descent_result;

/* With `free_offsets` the offsets have no penalty, and b sums to sum[g] in each group instead.
 * `beta` and the offsets of `coef` go in as the starting point. */
typedef struct {
    svm_design design;
    svm_loss loss;
    const double *target;
    const double *norms; /* of the rows, squared, with their offsets */
    bool free_offsets;
    double sum[2];
    svm_goal goal;
    double *beta, *coef;
    svm_descent_result result;
} svm_descent;

/* Solve a batch of problems, one to a thread. */
svm_status svm_descend(svm_descent *problems, int32_t count, const svm_monitor *monitor);

/* ---- Crammer and Singer's multi-class loss ----
 *
 * Class m has the weights w(m), and row i the gains g(m) = z(i).w(m) + (m != label(i)). The row's
 * dual variables are shares p that sum to zero, with p(m) >= -(m == label(i)): a simplex, moved so
 * that small shares keep their digits. w(m) = -sum weight(i) p(m) z(i). Matrices have a row for
 * each class.
 */
typedef struct {
    int32_t size, n_classes;
    const double *weight;
    const int32_t *label;
} svm_joint_loss;

/* Each column of `shares` becomes the point of the simplex nearest to that column of `gains`. */
svm_status svm_joint_project(const svm_joint_loss *loss, const double *gains,
                             const svm_monitor *monitor, double *shares);

/* As svm_loss_search, along gains + t slope, for the loss whose gradient is weight times shares. */
svm_status svm_joint_search(const svm_joint_loss *loss, const double *gains, const double *shares,
                            const double *slope, double descent, double bend,
                            const svm_monitor *monitor, double *step);

/* Improve `shares` and the matching weights until the goal's violation is met; its gap is ignored.
 * The weights of class m start at coef + m * stride. */
svm_status svm_joint_descend(const svm_design *design, const svm_joint_loss *loss,
                             const svm_goal *goal, const svm_monitor *monitor,
                             double *shares, double *coef, int64_t stride,
                             svm_descent_result *result);

#endif
