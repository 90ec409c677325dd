#include "cli/table.h"

#include "base/json.h"
#include "base/utf8.h"

#include <assert.h>
#include <stdarg.h>

enum { MAX_COLUMNS = 12, GAP_COLUMNS = 2, FIRST_AFTER_C1 = 0xA0, DELETE_CHARACTER = 0x7F };

static json_t *printable_cell(const char *text)
{
    AUTO_BUFFER buffer cell = {0};
    for (span rest = span_of(text); rest.len > 0;) {
        uint32_t character;
        rest = span_after(rest, utf8_decode(rest, &character));
        bool is_control =
            character < ' ' || (character >= DELETE_CHARACTER && character < FIRST_AFTER_C1);
        utf8_append(&cell, is_control ? '?' : character);
    }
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
