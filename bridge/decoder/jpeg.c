#include "decoder/formats.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

enum { EXIF_MARKER = JPEG_APP0 + 1, MAX_MARKER_BYTES = 0xFFFF };

typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf exit;
    error *err;
} failure;

static void on_error(j_common_ptr codec)
{
    failure *f = (failure *)codec->err;
    char message[JMSG_LENGTH_MAX];
    f->manager.format_message(codec, message);
    error_format(f->err, ERR_INVALID, "the JPEG is damaged: %s", message);
    longjmp(f->exit, 1);
}

static struct jpeg_error_mgr *catch_errors(failure *f, error *err)
{
    f->err = err;
    jpeg_std_error(&f->manager)->error_exit = on_error;
    return &f->manager;
}

/* JPEG files hold their inks inverted. */
static void cmyk_to_rgba(uint8_t *pixel, uint32_t count)
{
    for (; count > 0; count--, pixel += 4) {
        for (int i = 0; i < 3; i++)
            pixel[i] = (uint8_t)(pixel[i] * pixel[3] / 0xFF);
        pixel[3] = 0xFF;
    }
}

static bool read_rows(j_decompress_ptr jpeg, span file, picture *out, buffer *row)
{
    failure *f = (failure *)jpeg->err;
    if (setjmp(f->exit))
        return false;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, (const uint8_t *)file.data, file.len);
    jpeg_save_markers(jpeg, EXIF_MARKER, MAX_MARKER_BYTES);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->marker_list)
        buffer_append(&out->exif, jpeg->marker_list->data, jpeg->marker_list->data_length);
    dimensions size = {jpeg->image_width, jpeg->image_height};
    if (!canvas_open(&out->canvas, size, f->err))
        return false;
    bool is_cmyk = jpeg->out_color_space == JCS_CMYK;
    jpeg->out_color_space = is_cmyk ? JCS_CMYK : JCS_EXT_RGBA;
    jpeg_start_decompress(jpeg);
    uint8_t *pixels = (uint8_t *)buffer_reserve(row, (size_t)4 * jpeg->output_width);
    for (uint32_t y = 0; y < jpeg->output_height; y++) {
        jpeg_read_scanlines(jpeg, &pixels, 1);
        if (is_cmyk)
            cmyk_to_rgba(pixels, jpeg->output_width);
        canvas_add(&out->canvas, (canvas_place){0, y, 1}, pixels, jpeg->output_width);
    }
    out->is_damaged = f->manager.num_warnings > 0;
    return true;
}

bool jpeg_read(span file, picture *out, error *err)
{
    failure f;
    struct jpeg_decompress_struct jpeg = {.err = catch_errors(&f, err)};
    AUTO_BUFFER buffer row = {0};
    bool ok = read_rows(&jpeg, file, out, &row);
    jpeg_destroy_decompress(&jpeg);
    return ok;
}

static bool write_rows(j_compress_ptr jpeg, const picture *p, span rgb, int quality, FILE *out)
{
    if (setjmp(((failure *)jpeg->err)->exit))
        return false;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, out);
    jpeg->image_width = p->canvas.scaled.width;
    jpeg->image_height = p->canvas.scaled.height;
    jpeg->input_components = 3;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    if (p->exif.len > 0)
        jpeg_write_marker(jpeg, EXIF_MARKER, (const uint8_t *)p->exif.data, p->exif.len);
    while (jpeg->next_scanline < jpeg->image_height) {
        uint8_t *row = (uint8_t *)rgb.data + (size_t)3 * jpeg->image_width * jpeg->next_scanline;
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

bool jpeg_write(const picture *p, span rgb, int quality, buffer *out, error *err)
{
    AUTO_FREE char *bytes = NULL;
    size_t len = 0;
    FILE *file = open_memstream(&bytes, &len);
    if (!file)
        abort();
    failure f;
    struct jpeg_compress_struct jpeg = {.err = catch_errors(&f, err)};
    bool ok = write_rows(&jpeg, p, rgb, quality, file);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
    buffer_append(out, bytes, len);
    return ok;
}
