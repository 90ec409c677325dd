/* An image scaled down as its rows arrive, so that the original is never held whole. Each pixel is
 * the mean of those that fall on it, over a white background. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct {
    uint32_t width;
    uint32_t height;
} dimensions;

typedef struct {
    dimensions original;
    dimensions scaled;
    bool has_transparency;
    uint32_t (*sums)[4]; /* private: red, green, blue and a count */
    uint32_t *columns;   /* private: for each of the original's */
} canvas;

/* Fails past DECODER_MAX_MEGAPIXELS. */
MUST_CHECK bool canvas_open(canvas *c, dimensions original, error *err);
void canvas_release(canvas *c);

/* Where pixels go in a row of the original: at x, x + step, and so on. */
typedef struct {
    uint32_t x;
    uint32_t y;
    uint32_t step;
} canvas_place;

/* `rgba` has four bytes for each of `count` pixels. Those outside the image are ignored. */
void canvas_add(canvas *c, canvas_place at, const uint8_t *rgba, uint32_t count);

/* Appends the scaled image, three bytes to a pixel. */
void canvas_pixels(const canvas *c, buffer *rgb);
