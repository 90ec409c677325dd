/* Reading an execution's events, each a line of JSON, for those who show them as plain text. */
#pragma once

#include "base/json.h"
#include "base/json_scan.h"

/* Each of these appends to out, and returns whether there was anything to append. */

bool event_string(span event, const char *field, buffer *out);

/* The bytes of a field that is base64. */
bool event_bytes(span event, const char *field, buffer *out);

/* Of a result: its Markdown, or else its plain text. */
bool event_result_text(span event, buffer *out);

/* Of an error: its traceback, and then its name and value if the traceback does not give them. */
bool event_error_text(span event, buffer *out);

/* Of an ending: the files that the cell wrote, as "a, b, c" or "a, b and more".
 * leaves_out, which gets `data`, may be NULL. */
bool event_changed_files(span event, size_t most,
                         bool (*leaves_out)(const json_t *, const char *path), const json_t *data,
                         buffer *out);
