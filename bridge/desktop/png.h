/* Writes PNGs quickly, at some cost in size. */
#pragma once

#include "base/buffer.h"

/* Each pixel is 0xRRGGBB in its low bits, and the rows have no gaps. */
void png_encode(buffer *out, const uint32_t *pixels, size_t width, size_t height);
