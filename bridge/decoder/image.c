#include "decoder/image.h"

#include "decoder/formats.h"
#include "protocol/decoder.h"

enum { BEST_QUALITY = 85, QUALITY_STEP = 20 };

typedef struct {
    const char *signature;
    bool (*read)(span file, picture *out, error *err);
    const char *mime_type; /* if every model takes it as it is */
    bool is_lossy;
} format;

static const format formats[] = {
    {"\x89PNG", png_read, .mime_type = "image/png"},
    {"\xFF\xD8\xFF", jpeg_read, "image/jpeg", .is_lossy = true},
    {"GIF8", .read = gif_read},
    {"RIFF", .read = webp_read},
};

void fitted_image_release(fitted_image *image)
{
    buffer_release(&image->file);
    buffer_release(&image->remarks);
}

static void picture_release(picture *p)
{
    canvas_release(&p->canvas);
    buffer_release(&p->exif);
}

static bool encode(const picture *p, bool is_lossy, fitted_image *out, error *err)
{
    AUTO_BUFFER buffer rgb = {0};
    canvas_pixels(&p->canvas, &rgb);
    out->mime_type = "image/png";
    if (!is_lossy && !png_write(p, buffer_span(&rgb), &out->file, err))
        return false;
    for (int quality = BEST_QUALITY; out->file.len == 0 || out->file.len > DECODER_MAX_IMAGE_BYTES;
         quality -= QUALITY_STEP) {
        out->mime_type = "image/jpeg";
        out->file.len = 0;
        if (!jpeg_write(p, buffer_span(&rgb), quality, &out->file, err))
            return false;
    }
    return true;
}

bool image_fit(span file, fitted_image *out, error *err)
{
    const format *f = formats;
    while (f < formats + ARRAY_LEN(formats) && !span_starts_with(file, f->signature))
        f++;
    if (f == formats + ARRAY_LEN(formats))
        return error_set(err, ERR_INVALID, "it is not a PNG, JPEG, GIF or WebP");
    AUTO(picture_release) picture p = {0};
    if (!f->read(file, &p, err))
        return false;

    const canvas *c = &p.canvas;
    bool is_scaled = c->scaled.width < c->original.width || c->scaled.height < c->original.height;
    if (is_scaled)
        buffer_printf(&out->remarks, "; scaled from %u x %u to %u x %u", c->original.width,
                      c->original.height, c->scaled.width, c->scaled.height);
    if (p.frames > 1)
        buffer_printf(&out->remarks, "; the first of %u frames", p.frames);
    if (p.is_damaged)
        buffer_add_text(&out->remarks, "; the file is damaged");
    if (!f->mime_type || is_scaled || c->has_transparency || p.is_damaged ||
        file.len > DECODER_MAX_IMAGE_BYTES)
        return encode(&p, f->is_lossy, out, err);
    out->mime_type = f->mime_type;
    buffer_add(&out->file, file);
    return true;
}
