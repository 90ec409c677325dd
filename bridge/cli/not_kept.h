/* Tells the user what a hibernation, fork or snapshot lacks. */
#pragma once

#include "base/json.h"

/* One line on standard error for each row of the reply's `notKept`, headed by `id`. */
void not_kept_report(const char *id, const json_t *reply);
