/* A file name is any bytes, but JSON holds only Unicode. So a byte 0x80 to 0xFF that is not part of
 * well-formed UTF-8 travels as the private-use character U+EF80 to U+EFFF, in both directions. */
#pragma once

#include "base/buffer.h"

/* Appends the form in which a name or path travels, which is always UTF-8. */
void file_name_escape(buffer *out, span name);

void file_name_unescape(buffer *out, span text);
