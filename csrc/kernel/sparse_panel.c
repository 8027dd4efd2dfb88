#include "kernel/sparse_panel.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"

bool svm_sparse_panel_load(svm_run *run, svm_sparse_panel *panel, const svm_pack *rows,
                           int32_t first)
{
    int32_t n_features = rows->points->matrix.n_features, width = svm_panel_lanes(rows->precision);
    if (!panel->line_of) {
        if (!(panel->line_of = svm_allocate(run, n_features, sizeof *panel->line_of))) return false;
        memset(panel->line_of, 0, n_features * sizeof *panel->line_of);
    }
    int32_t *restrict line_of = panel->line_of;
    for (int32_t line = 1; line < panel->n_lines; line++) line_of[panel->feature_of[line]] = 0;
    panel->n_lines = 0;

    int32_t lanes = (int32_t)svm_min(width, rows->count - first), n_lines = 1;
    const int64_t *start = rows->start + 2 * (int64_t)first;
    int64_t most = 2 + svm_min(start[2 * lanes - 1] - start[0], n_features);
    if (!SVM_CARVE(run, &panel->arena, SVM_ARRAY(panel->feature_of, most),
                   SVM_BYTES(panel->lines, most * SVM_PANEL_BYTES)))
        return false;
    int32_t *restrict feature_of = panel->feature_of;
    const int32_t *features = rows->features;
    for (int32_t lane = 0; lane < lanes; lane++) {
        for (int64_t e = start[2 * lane], end = start[2 * lane + 1]; e < end; e++) {
            int32_t line = line_of[features[e]], is_new = !line;
            feature_of[n_lines] = features[e];
            line_of[features[e]] = line + is_new * n_lines;
            n_lines += is_new;
        }
    }
    panel->n_lines = n_lines;
    memset(panel->lines, 0, (size_t)n_lines * SVM_PANEL_BYTES);
    /* Backwards, so that a row's last entry overwrites the zero that pads it. */
    svm_precision precision = rows->precision;
    const void *values = rows->values;
    void *lines = panel->lines;
    for (int32_t lane = 0; lane < lanes; lane++)
        for (int64_t e = start[2 * lane + 1] - 1, begin = start[2 * lane]; e >= begin; e--)
            svm_write(lines, precision, (int64_t)line_of[features[e]] * width + lane,
                      svm_read(values, precision, e));
    return true;
}

void svm_sparse_panel_free(svm_sparse_panel *panel)
{
    free(panel->line_of);
    svm_arena_free(&panel->arena);
}

void svm_sparse_distances(const svm_pack *rows, int32_t first, int32_t lanes,
                          const svm_pack *columns, int32_t column, double harmless, void *line)
{
    svm_vector z = svm_point(columns->points, columns->index[column], NULL);
    for (int32_t lane = 0; lane < lanes; lane++) {
        if (svm_read(line, rows->precision, lane) < harmless) continue;
        svm_vector x = svm_point(rows->points, rows->index[first + lane], NULL);
        svm_write(line, rows->precision, lane, -svm_sparse_distance(x, z) / 2);
    }
}
