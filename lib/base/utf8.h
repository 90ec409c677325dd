/* Reading and cutting UTF-8 that may be damaged. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum { UTF8_REPLACEMENT = 0xFFFD };

/* Decodes the first character of non-empty text and returns the bytes it took. An ill-formed
 * sequence gives UTF8_REPLACEMENT for its longest valid start, as Python's decoder does. */
size_t utf8_decode(span text, uint32_t *character);

/* Appends a character; a surrogate becomes UTF8_REPLACEMENT. */
void utf8_append(buffer *out, uint32_t character);

/* Appends text with each ill-formed sequence replaced. */
void utf8_repair(buffer *out, span text);

/* The length of text less a last character that is not all there yet. */
size_t utf8_whole_len(span text);
