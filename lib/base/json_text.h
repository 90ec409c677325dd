/* Writing text as JSON strings. What comes out is ASCII, and valid whatever went in. */
#pragma once

#include "base/buffer.h"

/* Appends text as a JSON string, with its quotes. Ill-formed UTF-8 becomes U+FFFD. */
void json_text_quote(buffer *out, span text);

/* The same without the quotes. */
void json_text_escape(buffer *out, span text);

/* How many bytes at the start of text are ASCII that a JSON string holds as it is. */
size_t json_text_plain_len(span text);
