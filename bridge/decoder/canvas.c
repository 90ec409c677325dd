#include "decoder/canvas.h"

#include "base/alloc.h"
#include "protocol/decoder.h"

#include <sys/param.h>

enum { WHITE = 255, MAX_ORIGINAL_SIDE = 1000 * 1000 };

static uint32_t scaled(uint32_t side, uint32_t longest)
{
    if (longest <= DECODER_MAX_SIDE)
        return side;
    return (uint32_t)MAX(((uint64_t)side * DECODER_MAX_SIDE + longest / 2) / longest, 1);
}

bool canvas_open(canvas *c, dimensions original, error *err)
{
    uint32_t longest = MAX(original.width, original.height);
    uint64_t pixels = (uint64_t)original.width * original.height;
    if (pixels == 0)
        return error_set(err, ERR_INVALID, "it has no pixels");
    if (longest > MAX_ORIGINAL_SIDE || pixels > DECODER_MAX_MEGAPIXELS * UINT64_C(1000000))
        return error_set(err, ERR_TOO_LARGE,
                         "it is %u x %u, and the limit is %d megapixels, with sides of a million",
                         original.width, original.height, DECODER_MAX_MEGAPIXELS);
    c->original = original;
    c->scaled = (dimensions){scaled(original.width, longest), scaled(original.height, longest)};
    c->sums = xalloc((size_t)c->scaled.width * c->scaled.height * sizeof *c->sums);
    c->columns = xalloc(original.width * sizeof *c->columns);
    for (uint32_t x = 0; x < original.width; x++)
        c->columns[x] = (uint32_t)((uint64_t)x * c->scaled.width / original.width);
    return true;
}

void canvas_release(canvas *c)
{
    free(TAKE(c->sums));
    free(TAKE(c->columns));
}

void canvas_add(canvas *c, canvas_place at, const uint8_t *rgba, uint32_t count)
{
    if (at.y >= c->original.height)
        return;
    size_t row = (size_t)at.y * c->scaled.height / c->original.height * c->scaled.width;
    for (; count > 0 && at.x < c->original.width; count--, at.x += at.step, rgba += 4) {
        uint32_t *sum = c->sums[row + c->columns[at.x]];
        uint32_t alpha = rgba[3];
        c->has_transparency |= alpha != WHITE;
        for (int i = 0; i < 3; i++)
            sum[i] += alpha == WHITE ? rgba[i] : rgba[i] * alpha / WHITE + WHITE - alpha;
        sum[3]++;
    }
}

void canvas_pixels(const canvas *c, buffer *rgb)
{
    size_t count = (size_t)c->scaled.width * c->scaled.height;
    uint8_t *out = (uint8_t *)buffer_reserve(rgb, 3 * count);
    for (size_t pixel = 0; pixel < count; pixel++) {
        const uint32_t *sum = c->sums[pixel];
        for (int i = 0; i < 3; i++)
            *out++ = sum[3] ? (uint8_t)((sum[i] + sum[3] / 2) / sum[3]) : WHITE;
    }
    rgb->len += 3 * count;
}
