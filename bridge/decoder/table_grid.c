#include "decoder/table_grid.h"

#include "base/alloc.h"

#include <sys/param.h>

/* A longer text is prose, and is given once. */
enum { MAX_SPAN = 1000, MAX_REPEATED_BYTES = 80 };

struct table_column {
    buffer text;
    long rows_left;
};

void table_grid_release(table_grid *grid)
{
    for (size_t i = 0; i < grid->width; i++)
        buffer_release(&grid->columns[i].text);
    free(grid->columns);
}

static struct table_column *next_free_column(table_grid *grid)
{
    while (grid->next_column < grid->width && grid->columns[grid->next_column].rows_left > 0)
        grid->next_column++;
    if (grid->next_column == grid->width) {
        grid->columns = xrealloc(grid->columns, ++grid->width * sizeof *grid->columns);
        grid->columns[grid->next_column] = (struct table_column){0};
    }
    return &grid->columns[grid->next_column++];
}

void table_grid_add(table_grid *grid, span text, long rows, long columns)
{
    text.len -= text.len > 0 && text.data[text.len - 1] == '\n';
    for (long copy = 0; copy < MAX(MIN(columns, MAX_SPAN), 1); copy++) {
        struct table_column *column = next_free_column(grid);
        column->rows_left = MAX(rows, 1);
        for (size_t i = 0; i < text.len && (copy == 0 || text.len <= MAX_REPEATED_BYTES); i++) {
            buffer_add_text(&column->text, text.data[i] == '|' ? "\\" : "");
            buffer_append(&column->text, text.data[i] == '\n' ? " " : &text.data[i], 1);
        }
    }
}

void table_grid_end_row(table_grid *grid, buffer *out)
{
    size_t width = grid->width;
    while (width > 0 && grid->columns[width - 1].rows_left == 0)
        width--;
    for (size_t i = 0; i < width; i++) {
        struct table_column *column = &grid->columns[i];
        buffer_add_text(out, "| ");
        buffer_add(out, buffer_span(&column->text));
        buffer_add_text(out, i + 1 < width ? " " : " |\n");
        column->rows_left -= column->rows_left > 0;
        if (column->rows_left == 0 || column->text.len > MAX_REPEATED_BYTES)
            column->text.len = 0;
    }
    grid->next_column = 0;
}

void table_grid_rule(const table_grid *grid, buffer *out)
{
    for (size_t i = 0; i < grid->width; i++)
        buffer_add_text(out, i + 1 < grid->width ? "|---" : "|---|\n");
}
