/* The content of a message that holds a MIME bundle, rewritten for E2B's clients or for a notebook.
 *
 * Both writers check the content as they go. If it is malformed they append nothing, and fail. */
#pragma once

#include "base/json_scan.h"

/* Appends `,"text":...,"png":...,"extra":{...}`. The id of the display, if it has one, goes to
 * *display_id. A preview leaves out what is there for programs: `data`, `table` and `chart`. */
MUST_CHECK bool bundle_write_fields(buffer *out, span content, bool is_preview,
                                    json_slice *display_id);

/* Appends `"data":{...},"metadata":{...}`, with only what nbformat allows there. */
MUST_CHECK bool bundle_write_output(buffer *out, span content);

json_slice bundle_display_id(span content);
