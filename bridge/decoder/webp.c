#include "decoder/formats.h"

#include <webp/demux.h>

static bool draw_frame(const WebPIterator *frame, canvas *c)
{
    int width, height;
    uint8_t *rgba = WebPDecodeRGBA(frame->fragment.bytes, frame->fragment.size, &width, &height);
    for (int y = 0; rgba && y < height; y++)
        canvas_add(c, (canvas_place){frame->x_offset, frame->y_offset + y, 1},
                   rgba + (size_t)4 * width * y, width);
    bool is_drawn = rgba != NULL;
    WebPFree(rgba);
    return is_drawn;
}

bool webp_read(span file, picture *out, error *err)
{
    error_format(err, ERR_INVALID, "the WebP is damaged");
    WebPDemuxer *parts = WebPDemux(&(WebPData){(const uint8_t *)file.data, file.len});
    dimensions size = {WebPDemuxGetI(parts, WEBP_FF_CANVAS_WIDTH),
                       WebPDemuxGetI(parts, WEBP_FF_CANVAS_HEIGHT)};
    WebPIterator frame = {0};
    bool ok = WebPDemuxGetFrame(parts, 1, &frame) && canvas_open(&out->canvas, size, err) &&
              draw_frame(&frame, &out->canvas);
    out->frames = (uint32_t)frame.num_frames;
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(parts);
    return ok;
}
