#include "cli/table.h"

#include "base/json.h"
#include "command/terminal.h"

#include <assert.h>
#include <stdarg.h>

enum { MAX_COLUMNS = 12, GAP_COLUMNS = 2 };

static json_t *printable_cell(const char *text)
{
    AUTO_BUFFER buffer cell = {0};
    terminal_plain(&cell, span_of(text));
    return json_string(buffer_string(&cell));
}

void table_add_row(json_t *table, ...)
{
    json_t *row = json_array();
    va_list cells;
    va_start(cells, table);
    for (const char *text; (text = va_arg(cells, const char *));)
        json_array_append_new(row, printable_cell(text));
    va_end(cells);
    assert(json_array_size(row) <= MAX_COLUMNS);
    json_array_append_new(table, row);
}

void table_print(const json_t *table)
{
    size_t widths[MAX_COLUMNS] = {0};
    size_t line, column;
    json_t *row, *cell;
    json_array_foreach (table, line, row) {
        json_array_foreach (row, column, cell) {
            if (json_string_length(cell) > widths[column])
                widths[column] = json_string_length(cell);
        }
    }
    json_array_foreach (table, line, row) {
        int padding = 0;
        json_array_foreach (row, column, cell) {
            if (json_string_length(cell) > 0)
                printf("%*s%s", TAKE_VALUE(padding, 0), "", json_string_value(cell));
            padding += (int)(widths[column] - json_string_length(cell)) + GAP_COLUMNS;
        }
        putchar('\n');
    }
}

int table_show(const cli_args *args, const json_t *rows,
               void (*fill)(json_t *table, const json_t *rows))
{
    if (!rows)
        return CLI_FAILED;
    if (cli_flag(args, "json")) {
        cli_print_json(rows);
        return CLI_OK;
    }
    AUTO_JSON json_t *table = json_array();
    fill(table, rows);
    table_print(table);
    return CLI_OK;
}
