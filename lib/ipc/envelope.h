/* The framing of a Connect stream: a flag byte, a big-endian 32-bit length, then the message. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum { ENVELOPE_HEADER_LEN = 5 };

typedef enum { ENVELOPE_MESSAGE = 0, ENVELOPE_END_OF_STREAM = 2 } envelope_flag;

typedef enum { ENVELOPE_WHOLE, ENVELOPE_PARTIAL, ENVELOPE_REFUSED } envelope_outcome;

/* Finds the message of the envelope that bytes begin with. One that is compressed, or longer than
 * max_len, is refused, and only then is err set. */
envelope_outcome envelope_open(span bytes, size_t max_len, span *message, error *err);

void envelope_append(buffer *out, envelope_flag flag, span message);
