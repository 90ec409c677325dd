/* Any image as a PNG or JPEG of a size that models take. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct {
    const char *mime_type;
    buffer file;
    buffer remarks; /* on what was changed, each after "; " */
} fitted_image;

void fitted_image_release(fitted_image *image);

/* The format is told from the bytes. An opaque PNG or JPEG that fits comes back unchanged. */
MUST_CHECK bool image_fit(span file, fitted_image *out, error *err);
