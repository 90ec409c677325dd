/* Standard base64, with padding. */
#pragma once

#include "base/buffer.h"

void base64_encode(buffer *out, span bytes);

/* Appends the bytes, skipping white space. False, with nothing appended, if text is not base64. */
MUST_CHECK bool base64_decode(buffer *out, span text);
