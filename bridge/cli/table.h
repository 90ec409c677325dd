/* Aligned columns on standard output. A table is a JSON array of rows, the headings first. */
#pragma once

#include <jansson.h>

/* The cells end with NULL. */
__attribute__((sentinel)) void table_add_row(json_t *table, ...);

/* Control characters are shown as "?", so a cell cannot break a row or drive the terminal. */
void table_print(const json_t *table);
