/* Numbers that people and clients write as text. */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>
#include <stdint.h>

/* False, leaving *out alone, unless real is exactly a whole number. */
MUST_CHECK bool number_from_real(double real, int64_t *out);

/* False, leaving *out alone, unless all of text is a whole decimal number from min to max. It may
 * be written as a float is: 60.0 or 6e1. */
MUST_CHECK bool number_parse(const char *text, int64_t min, int64_t max, int64_t *out);
