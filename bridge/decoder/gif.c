#include "base/alloc.h"
#include "decoder/formats.h"

#include <gif_lib.h>

static int read_bytes(GifFileType *gif, GifByteType *out, int len)
{
    span *rest = gif->UserData;
    span taken = span_head(*rest, (size_t)len);
    memcpy(out, taken.data, taken.len);
    *rest = span_after(*rest, taken.len);
    return (int)taken.len;
}

static bool draw_row(GifFileType *gif, int y, int transparent, canvas *c)
{
    const GifImageDesc *frame = &gif->Image;
    const ColorMapObject *palette = frame->ColorMap ?: gif->SColorMap;
    AUTO_FREE GifPixelType *indexes = xalloc((size_t)frame->Width + 1);
    AUTO_FREE uint8_t *rgba = xalloc(4 * (size_t)frame->Width + 1);
    if (!palette || !DGifGetLine(gif, indexes, frame->Width))
        return false;
    for (size_t x = 0; x < (size_t)frame->Width; x++) {
        if (indexes[x] == transparent || indexes[x] >= palette->ColorCount)
            continue;
        GifColorType colour = palette->Colors[indexes[x]];
        memcpy(rgba + 4 * x, (uint8_t[]){colour.Red, colour.Green, colour.Blue, 0xFF}, 4);
    }
    canvas_add(c, (canvas_place){frame->Left, frame->Top + y, 1}, rgba, frame->Width);
    return true;
}

static bool draw_frame(GifFileType *gif, int transparent, canvas *c)
{
    /* The first row of each pass, and its step. */
    static const int interlaced[][2] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}}, plain[][2] = {{0, 1}};
    const int(*passes)[2] = gif->Image.Interlace ? interlaced : plain;
    size_t count = gif->Image.Interlace ? ARRAY_LEN(interlaced) : ARRAY_LEN(plain);
    for (size_t pass = 0; pass < count; pass++) {
        for (int y = passes[pass][0]; y < gif->Image.Height; y += passes[pass][1]) {
            if (!draw_row(gif, y, transparent, c))
                return false;
        }
    }
    return true;
}

static bool skip_frame(GifFileType *gif)
{
    int code_size;
    GifByteType *block = NULL;
    bool ok = DGifGetCode(gif, &code_size, &block);
    while (ok && block)
        ok = DGifGetCodeNext(gif, &block);
    return ok;
}

static bool read_extension(GifFileType *gif, GraphicsControlBlock *control)
{
    int kind;
    GifByteType *block = NULL;
    bool ok = DGifGetExtension(gif, &kind, &block);
    if (ok && block && kind == GRAPHICS_EXT_FUNC_CODE)
        DGifExtensionToGCB(block[0], block + 1, control);
    while (ok && block)
        ok = DGifGetExtensionNext(gif, &block);
    return ok;
}

static void read_records(GifFileType *gif, picture *out)
{
    GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
    GifRecordType type;
    for (bool ok = true; ok && DGifGetRecordType(gif, &type) && type != TERMINATE_RECORD_TYPE;) {
        if (type == EXTENSION_RECORD_TYPE) {
            ok = read_extension(gif, &control);
            continue;
        }
        ok = DGifGetImageHeader(gif) &&
             (out->frames ? skip_frame(gif)
                          : draw_frame(gif, control.TransparentColor, &out->canvas));
        out->frames += ok;
    }
}

bool gif_read(span file, picture *out, error *err)
{
    int code = 0;
    GifFileType *gif = DGifOpen(&file, read_bytes, &code);
    bool fits = !gif || canvas_open(&out->canvas, (dimensions){gif->SWidth, gif->SHeight}, err);
    if (gif && fits) {
        read_records(gif, out);
        code = gif->Error;
    }
    DGifCloseFile(gif, NULL);
    return fits && (out->frames > 0 || error_set(err, ERR_INVALID, "the GIF is damaged: %s",
                                                 GifErrorString(code) ?: "it has no frame"));
}
