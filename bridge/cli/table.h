/* Aligned columns on standard output. A table is a JSON array of rows, the headings first. */
#pragma once

#include "command/cli.h"

/* The cells end with NULL. */
__attribute__((sentinel)) void table_add_row(json_t *table, ...);

/* Control characters are shown as "?", so a cell cannot break a row or drive the terminal. */
void table_print(const json_t *table);

/* Ends a command that lists things, and returns its status. It prints `rows` as they are for
 * --json, and else the table that `fill` makes of them. NULL rows are a failure. */
int table_show(const cli_args *args, const json_t *rows,
               void (*fill)(json_t *table, const json_t *rows));
