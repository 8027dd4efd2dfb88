#include "kernel/graph.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/model.h"
#include "kernel/sweep.h"
#include "runtime/pool.h"
#include "runtime/select.h"
#include "simd/packing.h"

/* Fewer points have too little to gain. */
enum { LEAST_POINTS = 300 };
/* Beyond this squared length, the metric may overflow. */
static const double LARGEST_NORM = 1e300;
/* The side of a sample: this many points, plus enough to cover as much of K as two rows. */
enum { LEAST_SAMPLE = 32, SAMPLED_PER_POINT = 2 };
/* Without a graph, a solver would compute about so many times all of K. */
static const double PASSES = 5;
/* A sample must show at most this share of the limit, so that a sweep is seldom in vain. */
static const double SAFE_SHARE = 0.7;
enum { ROWS_PER_CHUNK = 64, LINE = SVM_PANEL_BYTES / sizeof(double) };

/* The rows of a panel that may be near a column, one bit each. */
typedef struct {
    uint64_t lanes;
    int32_t column;
} hit;

typedef struct {
    int32_t count;
    hit hits[];
} hit_list;

typedef struct {
    svm_run *run;
    const svm_graph_request *request;
    double reach; /* the distance at which a value meets the floor */
    double most_entries;
    svm_precision precision;
    bool symmetric;
    double *bars;     /* by column: the least metric that a near pair can show */
    hit_list **lists; /* by panel, if the hits are to be kept */
    atomic_llong n_pairs;
    int64_t n_measured;
    svm_graph *graph;
} search;

static svm_kernel kernel_of(const svm_graph_request *request)
{
    return (svm_kernel){.transform = SVM_RBF, .gamma = request->gamma};
}

static double evaluating_cycles(const svm_points *points)
{
    return 20 + points->depth * (points->kind == SVM_DENSE ? 0.4 : 6);
}

static double most_entries(const svm_graph_request *request)
{
    svm_kernel kernel = kernel_of(request);
    double saved = PASSES * svm_entry_cycles(request->points, &kernel, SVM_FLOAT32);
    double spent = evaluating_cycles(request->points) + PASSES * SVM_GRAPH_ENTRY_CYCLES;
    return fmin(saved / spent * request->count * request->count,
                request->most_bytes / SVM_GRAPH_ENTRY_BYTES);
}

/* ---- Finding the near pairs ---- */

/* Each addition may cost the metric a roundoff of (|x| + |z|)^2 / 2, and |x| <= |z| + reach. */
static double margin_of(const search *task, double n_terms, double norm)
{
    double lengths = 2 * sqrt(norm) + task->reach;
    double epsilon = task->precision == SVM_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    return (n_terms + 8) * epsilon * lengths * lengths / 4;
}

static double bar_of(const search *task, int32_t row)
{
    const svm_points *points = task->request->points;
    double n_terms = points->kind == SVM_DENSE ? points->depth : svm_point(points, row, NULL).count;
    return -task->reach * task->reach / 2 - margin_of(task, n_terms, points->norm[row]);
}

static void begin_panel(const void *context, const svm_tile *tile)
{
    (void)context;
    ((hit_list *)tile->scratch)->count = 0;
}

static void note_hits(const void *context, const svm_tile *tile)
{
    const search *task = context;
    hit_list *list = tile->scratch;
    uint64_t above[SVM_TILE_COLUMNS];
    tile->kernels->compare(tile->values, tile->count, tile->lanes, task->bars + tile->first_column,
                           above);
    int32_t count = list->count;
    for (int32_t c = 0, column = tile->first_column; c < tile->count; c++, column++) {
        int64_t last = task->symmetric ? column - tile->first_row : tile->lanes;
        uint64_t lanes = above[c] & ~0ull >> (63 - svm_min(last, tile->lanes - 1));
        list->hits[count] = (hit){lanes, column};
        count += lanes != 0;
    }
    list->count = count;
}

static bool is_too_full(const search *task)
{
    return 2.0 * (double)atomic_load(&task->n_pairs) > task->most_entries;
}

static void end_panel(const void *context, const svm_tile *tile)
{
    search *task = (search *)context;
    const hit_list *list = tile->scratch;
    int64_t n_pairs = 0;
    for (int32_t k = 0; k < list->count; k++) n_pairs += __builtin_popcountll(list->hits[k].lanes);
    atomic_fetch_add(&task->n_pairs, n_pairs);
    if (!task->symmetric || is_too_full(task)) return;
    size_t bytes = sizeof *list + list->count * sizeof(hit);
    hit_list *copy = svm_allocate(task->run, bytes, 1);
    if (copy) memcpy(copy, list, bytes);
    task->lists[tile->first_row / svm_panel_lanes(task->precision)] = copy;
}

static bool find_pairs(search *task, const int32_t *rows, int32_t n_rows, const int32_t *columns,
                       int32_t n_columns)
{
    const svm_points *points = task->request->points;
    for (int32_t j = 0; j < n_columns; j++) task->bars[j] = bar_of(task, columns[j]);
    atomic_store(&task->n_pairs, 0);
    task->n_measured += (int64_t)n_rows * n_columns / (task->symmetric ? 2 : 1);
    svm_pack pack = {0};
    svm_piece piece = {{.transform = SVM_LINEAR}, points, rows, n_rows, &pack};
    svm_reduction noting = {begin_panel, note_hits, end_panel, task,
                            .scratch_bytes = sizeof(hit_list) + n_columns * sizeof(hit),
                            .upper_only = task->symmetric};
    bool done = svm_pack_fill(task->run, &pack, points, columns, n_columns, task->precision,
                              SVM_AS_COLUMNS) &&
                svm_sweep(task->run, &piece, NULL, &noting);
    svm_arena_free(&pack.arena);
    return done;
}

/* Choose the lowest precision in which a sample shows few enough entries, if there is one. */
static bool sample_is_sparse(search *task, int32_t *sample, int32_t side)
{
    const svm_graph_request *request = task->request;
    int32_t stride = request->count / (2 * side);
    /* Rows and columns take turns in drawing a point from each stretch. */
    for (int32_t k = 0; k < 2 * side; k++)
        sample[k / 2 + k % 2 * side] = request->index[k * stride + svm_mix(k + 1) % stride];
    svm_kernel kernel = kernel_of(request);
    task->precision = svm_fits_float32(request->points, &kernel, 1) ? SVM_FLOAT32 : SVM_FLOAT64;
    for (;; task->precision = SVM_FLOAT64) {
        if (!find_pairs(task, sample, side, sample + side, side)) return false;
        double expected = (double)task->n_pairs * request->count / side * request->count / side;
        if (expected <= SAFE_SHARE * task->most_entries) return true;
        double margin = margin_of(task, request->points->depth, request->points->largest_norm);
        if (task->precision == SVM_FLOAT64 || margin < task->reach * task->reach / 8) return false;
    }
}

/* ---- From the pairs to the matrix ---- */

/* Enter each pair in both of its rows, at their `next` places. Without `neighbours`, only count. */
static void enter_pairs(const search *task, int64_t *next, int32_t *neighbours)
{
    int32_t lanes = svm_panel_lanes(task->precision);
    for (int64_t first = 0; first < task->request->count; first += lanes) {
        const hit_list *list = task->lists[first / lanes];
        for (const hit *at = list->hits; at < list->hits + list->count; at++) {
            for (uint64_t left = at->lanes; left; left &= left - 1) {
                int32_t i = (int32_t)first + __builtin_ctzll(left), j = at->column;
                if (neighbours) neighbours[next[i]] = j, neighbours[next[j]] = i;
                next[i]++;
                next[j] += i != j;
            }
        }
    }
}

static bool link_neighbours(const search *task)
{
    svm_graph *graph = task->graph;
    int64_t count = task->request->count;
    if (!(graph->start = svm_allocate(task->run, count + 2, sizeof *graph->start))) return false;
    /* Shifted so that filling row i leaves its end, which is where row i + 1 starts. */
    memset(graph->start, 0, (count + 2) * sizeof *graph->start);
    enter_pairs(task, graph->start + 2, NULL);
    for (int64_t i = 2; i < count + 2; i++) graph->start[i] += graph->start[i - 1];
    graph->neighbours = svm_allocate(task->run, graph->start[count + 1], sizeof *graph->neighbours);
    if (graph->neighbours) enter_pairs(task, graph->start + 1, graph->neighbours);
    return graph->neighbours != NULL;
}

/* The metric between a point and some others. A dense point has its features in `x`. */
static void measure(const svm_points *points, int32_t row, const double *x, const int32_t *others,
                    int32_t count, double *line)
{
    if (points->kind == SVM_DENSE)
        SVM_PICK(svm_packing, SVM_FLOAT64)->measure_rows(&points->matrix, x, others, count, line);
    for (int32_t k = 0; points->kind == SVM_SPARSE && k < count; k++)
        line[k] =
            svm_sparse_distance(svm_point(points, row, NULL), svm_point(points, others[k], NULL));
    for (int32_t k = 0; k < count; k++) line[k] *= -0.5;
}

static void evaluate_row(const search *task, int32_t i, double *x)
{
    const svm_graph_request *request = task->request;
    const svm_matrix *matrix = &request->points->matrix;
    const svm_graph *graph = task->graph;
    int64_t row = request->index[i], width = matrix->features ? 0 : matrix->n_features;
    for (int64_t f = 0; f < width; f++)
        x[f] = svm_read(matrix->values, matrix->precision, row * width + f);
    svm_kernel kernel = kernel_of(request);
    for (int64_t e = graph->start[i], end = graph->start[i + 1]; e < end; e += LINE) {
        int32_t count = (int32_t)svm_min(LINE, end - e), others[LINE];
        double line[LINE] = {0};
        for (int32_t k = 0; k < count; k++) others[k] = request->index[graph->neighbours[e + k]];
        measure(request->points, (int32_t)row, x, others, count, line);
        SVM_PICK(svm_tile, SVM_FLOAT64)->transform(&kernel, 1, count, line);
        /* Far smaller values would be subnormal in a float32 block, and slow. */
        for (int32_t k = 0; k < count; k++)
            graph->values[e + k] = line[k] < request->floor ? 0 : line[k];
    }
}

static void evaluate_rows(void *context, svm_job *job)
{
    const search *task = context;
    double *scratch = svm_point_scratch(task->run, task->request->points);
    unsigned mode = svm_flush_subnormals();
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * ROWS_PER_CHUNK, task->request->count);
        for (int64_t i = chunk * ROWS_PER_CHUNK; i < end; i++)
            evaluate_row(task, (int32_t)i, scratch);
    }
    svm_restore_subnormals(mode);
    free(scratch);
}

static bool evaluate(search *task)
{
    svm_graph *graph = task->graph;
    int64_t count = task->request->count, n_entries = graph->start[count];
    graph->floor = task->request->floor;
    graph->values = svm_allocate(task->run, n_entries, sizeof *graph->values);
    double cycles = (double)n_entries * evaluating_cycles(task->request->points);
    return graph->values &&
           svm_parallel(task->run, svm_chunks(count, ROWS_PER_CHUNK), cycles, evaluate_rows, task);
}

bool svm_graph_build(svm_run *run, const svm_graph_request *request, svm_graph *graph,
                     int64_t *entries)
{
    if (request->count < LEAST_POINTS || !(request->gamma > 0) ||
        !(request->points->largest_norm < LARGEST_NORM))
        return true;
    double reach = sqrt(-log(request->floor) / request->gamma);
    search task = {run, request, reach, most_entries(request), .graph = graph};
    int32_t count = request->count, *sample;
    int32_t side = LEAST_SAMPLE + (int32_t)sqrt((double)SAMPLED_PER_POINT * count);
    int64_t most_panels = svm_chunks(count, svm_panel_lanes(SVM_FLOAT64));
    svm_arena arena = {0};
    if (!SVM_CARVE(run, &arena, SVM_ARRAY(task.bars, count), SVM_ARRAY(task.lists, most_panels),
                   SVM_ARRAY(sample, 2 * side)))
        return false;
    for (int64_t p = 0; p < most_panels; p++) task.lists[p] = NULL;
    task.symmetric = sample_is_sparse(&task, sample, side);
    bool linked = task.symmetric &&
                  find_pairs(&task, request->index, count, request->index, count) &&
                  !is_too_full(&task) && link_neighbours(&task);
    for (int64_t p = 0; p < most_panels; p++) free(task.lists[p]);
    svm_arena_free(&arena);
    *entries += task.n_measured;
    if (!(linked && evaluate(&task))) svm_graph_free(graph);
    return !svm_run_stopped(run);
}

svm_status svm_graph_of(const svm_graph_request *request, const svm_monitor *monitor,
                        svm_graph *graph)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    svm_graph_build(&run, request, graph, &(int64_t){0});
    return svm_run_end(&run);
}

void svm_graph_free(svm_graph *graph)
{
    free(graph->start);
    free(graph->neighbours);
    free(graph->values);
    *graph = (svm_graph){0};
}
