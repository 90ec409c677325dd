/* Code as editors on other systems save it. */
#pragma once

#include "base/buffer.h"

/* Appends the code without a byte order mark, and with LF in place of CRLF or CR.
 *
 * The first line's end says which of them the text uses. Where that is LF, or where there is one
 * line, a CR is data and stays, as in `tr -d '<CR>'`. */
void source_text_add(buffer *out, span code);
