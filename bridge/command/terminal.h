/* Printing text that a sandbox chose. A terminal takes orders in its output, such as to set the
 * clipboard or to type an answer, so control characters reach one only where they are harmless. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

/* Appends text with "?" for each control character. */
void terminal_plain(buffer *out, span text);

/* Output: a file or pipe gets it unchanged; a terminal gets its colours and progress bars, and no
 * other order. */
void terminal_write(FILE *out, span text);

/* A message on standard error, with its line end added. Only its line breaks are obeyed. */
void terminal_say(const char *format, ...) PRINTF_LIKE(1);
