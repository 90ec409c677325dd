/* An `end_of_execution` event in words. Each of these appends to out. */
#pragma once

#include "base/json.h"

/* What became of the variables, if they were not simply kept: lines, each in brackets. */
void ending_text_variables(span event, buffer *out);

/* The paths of the first `most` files that the cell wrote, and in *total how many there are. */
json_t *ending_files(span event, size_t most, size_t *total);

/* "a, b, c", or "a, b, and 5 more" where `total` is more than the list holds. */
void ending_text_list(const json_t *names, size_t total, buffer *out);
