#include "decoder/formats.h"

#include <png.h>

static void on_error(png_structp png, png_const_charp message)
{
    error_format(png_get_error_ptr(png), ERR_INVALID, "the PNG is damaged: %s", message);
    png_longjmp(png, 1);
}

static void read_bytes(png_structp png, png_bytep out, size_t len)
{
    span *rest = png_get_io_ptr(png);
    if (len > rest->len)
        png_error(png, "it ends early");
    memcpy(out, rest->data, len);
    *rest = span_after(*rest, len);
}

/* An interlaced image comes as seven sparse ones. */
static void read_passes(png_structp png, canvas *c, uint8_t *row)
{
    for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; pass++) {
        uint32_t columns = PNG_PASS_COLS(c->original.width, pass);
        for (uint32_t y = 0; columns > 0 && y < PNG_PASS_ROWS(c->original.height, pass); y++) {
            png_read_row(png, row, NULL);
            canvas_place at = {PNG_PASS_START_COL(pass), PNG_ROW_FROM_PASS_ROW(y, pass),
                               PNG_PASS_COL_OFFSET(pass)};
            canvas_add(c, at, row, columns);
        }
    }
}

static bool read_rows(png_structp png, png_infop info, canvas *c, buffer *row, error *err)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_read_info(png, info);
    dimensions size = {png_get_image_width(png, info), png_get_image_height(png, info)};
    if (!canvas_open(c, size, err))
        return false;
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, 0xFF, PNG_FILLER_AFTER);
    png_read_update_info(png, info);
    uint8_t *pixels = (uint8_t *)buffer_reserve(row, png_get_rowbytes(png, info));
    if (png_get_interlace_type(png, info) == PNG_INTERLACE_ADAM7) {
        read_passes(png, c, pixels);
        return true;
    }
    for (uint32_t y = 0; y < size.height; y++) {
        png_read_row(png, pixels, NULL);
        canvas_add(c, (canvas_place){0, y, 1}, pixels, size.width);
    }
    return true;
}

bool png_read(span file, picture *out, error *err)
{
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, NULL);
    png_infop info = png_create_info_struct(png);
    if (!info)
        abort();
    png_set_read_fn(png, &file, read_bytes);
    AUTO_BUFFER buffer row = {0};
    bool ok = read_rows(png, info, &out->canvas, &row, err);
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}

bool png_write(const picture *p, span rgb, buffer *out, error *err)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = p->canvas.scaled.width,
                       .height = p->canvas.scaled.height,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t len = PNG_IMAGE_PNG_SIZE_MAX(image);
    if (!png_image_write_to_memory(&image, buffer_reserve(out, len), &len, 0, rgb.data, 0, NULL))
        return error_set(err, ERR_INTERNAL, "write a PNG: %s", image.message);
    out->len += len;
    return true;
}
