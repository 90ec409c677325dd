/* The content of a `stream` message. */
#pragma once

#include "base/buffer.h"
#include "base/json_text.h"

/* `name` is "stdout" or "stderr". The text may be any bytes. */
static inline void stream_content_write(buffer *out, const char *name, span text)
{
    buffer_add_text(out, "{\"name\":");
    json_text_quote(out, span_of(name));
    buffer_add_text(out, ",\"text\":");
    json_text_quote_utf8(out, text);
    buffer_add_text(out, "}");
}
