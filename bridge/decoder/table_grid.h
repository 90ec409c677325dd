/* A table's cells as Markdown rows. A cell that spans rows or columns is given in each, so that
 * every value stands under its heading and beside its label. All zeros is an empty one. */
#pragma once

#include "base/buffer.h"

typedef struct {
    struct table_column *columns;
    size_t width;
    size_t next_column;
} table_grid;

void table_grid_release(table_grid *grid);

void table_grid_add(table_grid *grid, span text, long rows, long columns);

/* Each appends a line: the row of the cells that were added, or the rule under the headings. */
void table_grid_end_row(table_grid *grid, buffer *out);
void table_grid_rule(const table_grid *grid, buffer *out);
