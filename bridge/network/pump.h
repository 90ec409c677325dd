/* Carries a connection's bytes both ways, with its half-closes, until it has ended. */
#pragma once

#include "network/http_filter.h"
#include "network/stream.h"

/* The filter may be NULL. False if either end broke off, and then err is left alone; or if the
 * filter failed, and then the sandbox has been given all that came before. */
MUST_CHECK bool pump_run(const stream *inside, const stream *outside, http_filter *filter,
                         error *err);
