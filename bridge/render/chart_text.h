/* A result's `chart` (docs/reference/results.md) in words. */
#pragma once

#include "base/json_scan.h"

/* Appends one line with no break. with_points is for a reader who will not see the image. */
void chart_text(span chart, bool with_points, buffer *out);

/* Appends a string's text, or any other value's JSON, cut short if it is long. */
void chart_text_value(json_slice value, buffer *out);
