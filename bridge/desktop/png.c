#include "desktop/png.h"

#include <endian.h>
#include <libdeflate.h>

enum { FASTEST = 1, CHANNELS = 3, FILTER_UP = 2 };

static void add_number(buffer *out, size_t number)
{
    buffer_append(out, &(uint32_t){htobe32((uint32_t)number)}, sizeof(uint32_t));
}

static void add_chunk(buffer *out, const char *type, span content)
{
    add_number(out, content.len);
    size_t start = out->len;
    buffer_add_text(out, type);
    buffer_add(out, content);
    add_number(out, libdeflate_crc32(0, out->data + start, out->len - start));
}

/* Each byte less the one above it. On a screen, many rows are the same as the one above. */
static void add_row(buffer *out, const uint32_t *row, const uint32_t *above, size_t width)
{
    uint8_t *bytes = (uint8_t *)buffer_reserve(out, 1 + width * CHANNELS);
    out->len += 1 + width * CHANNELS;
    *bytes++ = FILTER_UP;
    if (above && memcmp(row, above, width * sizeof *row) == 0) {
        memset(bytes, 0, width * CHANNELS);
        return;
    }
    for (size_t i = 0; i < width; i++) {
        uint32_t pixel = row[i], base = above ? above[i] : 0;
        *bytes++ = (uint8_t)((pixel >> 16) - (base >> 16));
        *bytes++ = (uint8_t)((pixel >> 8) - (base >> 8));
        *bytes++ = (uint8_t)(pixel - base);
    }
}

static void deflate_into(buffer *out, span bytes)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(FASTEST);
    if (!compressor)
        abort();
    size_t room = libdeflate_zlib_compress_bound(compressor, bytes.len);
    char *into = buffer_reserve(out, room);
    out->len += libdeflate_zlib_compress(compressor, bytes.data, bytes.len, into, room);
    libdeflate_free_compressor(compressor);
}

void png_encode(buffer *out, const uint32_t *pixels, size_t width, size_t height)
{
    AUTO_BUFFER buffer header = {0}, rows = {0}, deflated = {0};
    add_number(&header, width);
    add_number(&header, height);
    buffer_add(&header, SPAN("\x08\x02\0\0\0")); /* 8 bits each of red, green and blue */
    buffer_reserve(&rows, height * (1 + width * CHANNELS));
    for (size_t y = 0; y < height; y++)
        add_row(&rows, pixels + y * width, y > 0 ? pixels + (y - 1) * width : NULL, width);
    deflate_into(&deflated, buffer_span(&rows));

    buffer_add_text(out, "\x89PNG\r\n\x1A\n");
    add_chunk(out, "IHDR", buffer_span(&header));
    add_chunk(out, "IDAT", buffer_span(&deflated));
    add_chunk(out, "IEND", SPAN(""));
}
