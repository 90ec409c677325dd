/* Numbers that people and clients write as text. */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>
#include <stdint.h>

/* False, leaving *out alone, unless all of text is a decimal integer from min to max. */
MUST_CHECK bool number_parse(const char *text, int64_t min, int64_t max, int64_t *out);
