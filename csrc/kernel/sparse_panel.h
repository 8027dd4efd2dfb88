/* A panel of wide sparse rows, spread out so that a sparse column can index it.
 *
 * Only the features that the panel's rows use get a line. All others map to line 0, which is
 * zero, so a panel of text with 100,000 features is as small as its rows are.
 */
#ifndef SVM_SPARSE_PANEL_H
#define SVM_SPARSE_PANEL_H

#include "kernel/pack.h"

typedef struct {
    int32_t *line_of;    /* by feature */
    int32_t *feature_of; /* by line */
    int32_t n_lines;
    char *lines;
    svm_arena arena;
} svm_sparse_panel;

/* Replace the contents of a zeroed or used panel by the rows from `first` on. */
bool svm_sparse_panel_load(svm_run *run, svm_sparse_panel *panel, const svm_pack *rows,
                           int32_t first);
void svm_sparse_panel_free(svm_sparse_panel *panel);

/* `line` holds -|x - z|^2 / 2 from the expanded form. Recompute from differences the entries that
 * are not below `harmless`. */
void svm_sparse_distances(const svm_pack *rows, int32_t first, int32_t lanes,
                          const svm_pack *columns, int32_t column, double harmless, void *line);

#endif
