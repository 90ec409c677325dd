/* Reading and writing each format of image, through its library. */
#pragma once

#include "decoder/canvas.h"

typedef struct {
    canvas canvas;
    uint32_t frames; /* of an animation, whose first is drawn */
    bool is_damaged; /* though it could be read */
    buffer exif;     /* a JPEG's, which says which way is up */
} picture;

MUST_CHECK bool png_read(span file, picture *out, error *err);
MUST_CHECK bool jpeg_read(span file, picture *out, error *err);
MUST_CHECK bool gif_read(span file, picture *out, error *err);
MUST_CHECK bool webp_read(span file, picture *out, error *err);

/* Each appends a file. `rgb` is from canvas_pixels. */
MUST_CHECK bool png_write(const picture *p, span rgb, buffer *out, error *err);
MUST_CHECK bool jpeg_write(const picture *p, span rgb, int quality, buffer *out, error *err);

/* Whether this sandbox has the program that draws SVG. */
bool svg_can_be_drawn(void);
MUST_CHECK bool svg_to_png(span source, buffer *png, error *err);
