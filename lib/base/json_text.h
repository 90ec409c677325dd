/* Writing text as JSON strings, which are valid whatever went in: ill-formed UTF-8
 * becomes U+FFFD. */
#pragma once

#include "base/buffer.h"

/* Appends text as a JSON string in ASCII, with its quotes. */
void json_text_quote(buffer *out, span text);

/* The same without the quotes. */
void json_text_escape(buffer *out, span text);

/* With its quotes, but leaving UTF-8 as it is: for most scripts a half to a third as long. */
void json_text_quote_utf8(buffer *out, span text);
