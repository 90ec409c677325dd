/* Reading the fields of an event, which is a line of JSON. */
#pragma once

#include "base/json.h"
#include "base/json_scan.h"

/* Each of these appends to out, and returns whether there was anything to append. */

bool event_string(span event, const char *field, buffer *out);

/* The bytes of a field that is base64. */
bool event_bytes(span event, const char *field, buffer *out);
