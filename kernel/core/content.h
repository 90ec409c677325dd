/* Small pieces of the JSON that a kernel reads and writes. */
#pragma once

#include "base/json_scan.h"

/* The boolean member of that name, or the fallback if it is absent or of another type. */
bool content_flag(span object, const char *name, bool fallback);

/* The member of that name if it is an object with something in it; otherwise empty. */
span content_object(span object, const char *name);

/* Appends a comma and the members of a JSON object to an object that is still open. */
void content_add_members(buffer *out, span object);

/* Writes {"ename", "evalue", "traceback"}. `traceback` is a JSON array. */
void content_write_error(buffer *out, span name, span value, span traceback);

/* Writes the reply to a request that was not carried out. */
void content_write_refusal(buffer *out, const char *name, const char *reason);
void content_write_unknown_subshell(buffer *out);
