/* Each node halves its leaves along the widest feature (Friedman, Bentley and Finkel 1977), so only
 * the last leaf has room to spare, and a node is named by the first leaf of its upper half. The
 * search updates its distance to a node's cell one feature at a time (Arya and Mount 1993).
 */
#include "neighbors/tree.h"

#include <stdlib.h>

#include "neighbors/heap.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/select.h"
#include "simd/extremes.h"

enum { LEAF = SVM_LEAF_POINTS };
/* Up to this many nearest rows are kept in rising order instead of as a heap. */
enum { MOST_SORTED = SVM_MOST_RANKED - LEAF };
/* Rows enough to tell the widest feature. */
enum { SAMPLE_ROWS = 16 };
/* Building costs about this many cycles for each row and level, and a search at least as many. */
static const double ROW_CYCLES = 15, QUERY_CYCLES = 500;
/* A chunk has up to this many queries, and fewer if its distances could take this many terms. */
static const double CHUNK_QUERIES = 64, CHUNK_TERMS = 1e8;

/* In this feature, the lower half is at most edge[0] and the upper half at least edge[1]. */
typedef struct {
    double edge[2];
    int32_t feature;
} node;

struct svm_tree {
    int32_t n_rows, n_features, n_leaves;
    node *nodes;
    double *leaves;       /* by leaf, feature and point; spare points lie at infinity */
    int32_t *rows;        /* by leaf and point */
    double *least, *most; /* of each feature */
    svm_arena arena;
};

static double entry(const svm_matrix *matrix, int64_t row, int32_t feature)
{
    return svm_read(matrix->values, matrix->precision, row * matrix->n_features + feature);
}

/* ---- Building ---- */

typedef struct {
    svm_run *run;
    const svm_matrix *matrix;
    svm_tree *tree;
    svm_ranked *order;
    int32_t bounds[3]; /* the first leaves of two halves, and the end of the second */
} building;

static int32_t widest_feature(const svm_matrix *matrix, const svm_ranked *rows, int64_t count)
{
    int32_t widest = 0;
    double width = 0;
    for (int32_t feature = 0; feature < matrix->n_features; feature++) {
        double least = INFINITY, most = -INFINITY;
        for (int64_t j = 0; j < SAMPLE_ROWS; j++) {
            double value = entry(matrix, rows[j * count / SAMPLE_ROWS].item, feature);
            least = value < least ? value : least, most = value > most ? value : most;
        }
        if (most - least > width) width = most - least, widest = feature;
    }
    return widest;
}

static void fill_leaf(const building *task, int64_t leaf)
{
    svm_tree *tree = task->tree;
    double *lines = tree->leaves + leaf * LEAF * tree->n_features;
    for (int64_t j = 0, at = leaf * LEAF; j < LEAF; j++, at++) {
        bool spare = at >= tree->n_rows;
        int32_t row = tree->rows[at] = spare ? 0 : task->order[at].item;
        for (int32_t feature = 0; feature < tree->n_features; feature++)
            lines[(int64_t)feature * LEAF + j] =
                spare ? INFINITY : entry(task->matrix, row, feature);
    }
}

static void build_halves(void *context, svm_job *job);

static void build(const building *task, int32_t first, int32_t end)
{
    if (end - first == 1) {
        fill_leaf(task, first);
        return;
    }
    int32_t middle = first + (end - first) / 2, lower = (middle - first) * LEAF;
    int32_t count = (int32_t)svm_min(end * LEAF, task->tree->n_rows) - first * LEAF;
    svm_ranked *rows = task->order + first * LEAF;
    node split = {{-INFINITY, INFINITY}, widest_feature(task->matrix, rows, count)};
    for (int32_t i = 0; i < count; i++)
        rows[i].key = -entry(task->matrix, rows[i].item, split.feature);
    svm_select_largest(rows, count, lower);
    for (int32_t i = 0; i < lower; i++)
        split.edge[0] = -rows[i].key > split.edge[0] ? -rows[i].key : split.edge[0];
    for (int32_t i = lower; i < count; i++)
        split.edge[1] = -rows[i].key < split.edge[1] ? -rows[i].key : split.edge[1];
    task->tree->nodes[middle] = split;
    building halves = {task->run, task->matrix, task->tree, task->order, {first, middle, end}};
    svm_parallel(task->run, 2, ROW_CYCLES * count, build_halves, &halves);
}

static void build_halves(void *context, svm_job *job)
{
    const building *task = context;
    for (int64_t half; (half = svm_claim(job)) >= 0;)
        build(task, task->bounds[half], task->bounds[half + 1]);
}

static void find_bounds(const svm_matrix *matrix, double *restrict least, double *restrict most)
{
    for (int32_t k = 0; k < matrix->n_features; k++) least[k] = INFINITY, most[k] = -INFINITY;
    for (int32_t i = 0; i < matrix->n_rows; i++) {
        for (int32_t k = 0; k < matrix->n_features; k++) {
            double value = entry(matrix, i, k);
            least[k] = value < least[k] ? value : least[k];
            most[k] = value > most[k] ? value : most[k];
        }
    }
}

svm_status svm_tree_build(const svm_matrix *matrix, const svm_monitor *monitor, svm_tree **built)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    int32_t width = matrix->n_features;
    int64_t n_leaves = svm_chunks(matrix->n_rows, LEAF);
    svm_tree *tree = svm_allocate(&run, 1, sizeof *tree);
    svm_ranked *order = svm_allocate(&run, matrix->n_rows, sizeof *order);
    if (tree)
        *tree = (svm_tree){
            .n_rows = matrix->n_rows, .n_features = width, .n_leaves = (int32_t)n_leaves};
    if (tree && order &&
        SVM_CARVE(&run, &tree->arena, SVM_ARRAY(tree->nodes, n_leaves),
                  SVM_ARRAY(tree->leaves, n_leaves * LEAF * width),
                  SVM_ARRAY(tree->rows, n_leaves * LEAF), SVM_ARRAY(tree->least, width),
                  SVM_ARRAY(tree->most, width))) {
        for (int32_t i = 0; i < matrix->n_rows; i++) order[i].item = i;
        find_bounds(matrix, tree->least, tree->most);
        build(&(building){&run, matrix, tree, order, {0}}, 0, tree->n_leaves);
    }
    free(order);
    svm_status status = svm_run_end(&run);
    if (status != SVM_OK) svm_tree_free(tree);
    *built = status == SVM_OK ? tree : NULL;
    return status;
}

void svm_tree_free(svm_tree *tree)
{
    if (tree) svm_arena_free(&tree->arena);
    free(tree);
}

/* ---- Searching ---- */

typedef struct {
    const svm_tree *tree;
    const svm_extreme_kernels *kernels;
    double *z, *apart; /* the query, and by feature its squared distance from the current cell */
    svm_heap nearest;
    double bar;                      /* the farthest of those */
    double squared[SVM_MOST_RANKED]; /* candidates to join them */
    int32_t rows[SVM_MOST_RANKED];
} query;

/* Merge the first `count` candidates into the nearest. Counting ranks takes more comparisons than
 * sifting does, but none of them is a branch. */
static void merge_by_ranks(query *q, int32_t count)
{
    svm_heap nearest = q->nearest;
    int64_t ranks[SVM_MOST_RANKED];
    for (int32_t j = 0; j < nearest.size; j++, count++)
        q->squared[count] = nearest.squared[j], q->rows[count] = nearest.columns[j];
    q->kernels->rank(q->squared, count, ranks);
    int32_t by_rank[SVM_MOST_RANKED];
    for (int32_t j = 0; j < count; j++) by_rank[ranks[j]] = j;
    for (int32_t j = 0; j < nearest.size; j++)
        nearest.squared[j] = q->squared[by_rank[j]], nearest.columns[j] = q->rows[by_rank[j]];
    q->bar = nearest.squared[nearest.size - 1];
}

static void visit_leaf(query *q, int64_t leaf)
{
    const svm_tree *tree = q->tree;
    double squared[LEAF], bar = q->bar;
    const double *lines = tree->leaves + leaf * LEAF * tree->n_features;
    if (!(q->kernels->leaf_distances(lines, q->z, tree->n_features, squared) < bar)) return;
    int32_t count = 0;
    for (int32_t j = 0; j < LEAF; j++) {
        q->squared[count] = squared[j], q->rows[count] = tree->rows[leaf * LEAF + j];
        count += squared[j] < bar;
    }
    if (q->nearest.size <= MOST_SORTED) {
        merge_by_ranks(q, count);
        return;
    }
    for (int32_t j = 0; j < count; j++)
        if (q->squared[j] < q->nearest.squared[0])
            svm_heap_replace_top(q->nearest, q->squared[j], q->rows[j]);
    q->bar = q->nearest.squared[0];
}

/* No row of these leaves is nearer than `squared`. */
static void visit(query *q, int32_t first, int32_t end, double squared)
{
    if (end - first == 1) {
        visit_leaf(q, first);
        return;
    }
    int32_t bounds[3] = {first, first + (end - first) / 2, end};
    const node *split = q->tree->nodes + bounds[1];
    double z = q->z[split->feature], *apart = q->apart + split->feature, before = *apart;
    int near = z - split->edge[0] > split->edge[1] - z, far = !near;
    visit(q, bounds[near], bounds[near + 1], squared);
    *apart = (z - split->edge[far]) * (z - split->edge[far]);
    squared += *apart - before;
    if (squared < q->bar) visit(q, bounds[far], bounds[far + 1], squared);
    *apart = before;
}

typedef struct {
    svm_run *run;
    const svm_tree *tree;
    const svm_matrix *queries;
    svm_heap all;
    int64_t per_chunk;
} searching;

static void search_chunks(void *context, svm_job *job)
{
    const searching *task = context;
    const svm_tree *tree = task->tree;
    double *scratch = svm_allocate(task->run, tree->n_features, 2 * sizeof *scratch);
    if (!scratch) return;
    query q = {.tree = tree,
               .kernels = SVM_PICK(svm_extremes, SVM_FLOAT64),
               .z = scratch,
               .apart = scratch + tree->n_features};
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * task->per_chunk, task->queries->n_rows);
        for (int64_t i = chunk * task->per_chunk; i < end; i++) {
            double squared = 0;
            for (int32_t k = 0; k < tree->n_features; k++) {
                double z = q.z[k] = entry(task->queries, i, k);
                double outside = z < tree->least[k] ? tree->least[k] - z : z - tree->most[k];
                squared += q.apart[k] = outside > 0 ? outside * outside : 0;
            }
            svm_heap_clear(q.nearest = svm_heap_of(&task->all, i));
            q.bar = INFINITY;
            visit(&q, 0, tree->n_leaves, squared);
            if (q.nearest.size > MOST_SORTED) svm_heap_sort(q.nearest);
        }
    }
    free(scratch);
}

svm_status svm_tree_search(const svm_tree *tree, const svm_matrix *queries, int32_t k,
                           const svm_monitor *monitor, double *squared, int32_t *rows)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    double affordable = CHUNK_TERMS / tree->n_rows / tree->n_features;
    searching task = {&run, tree, queries, {squared, rows, k},
                      (int64_t)fmin(1 + affordable, CHUNK_QUERIES)};
    svm_parallel(&run, svm_chunks(queries->n_rows, task.per_chunk), QUERY_CYCLES * queries->n_rows,
                 search_chunks, &task);
    return svm_run_end(&run);
}
