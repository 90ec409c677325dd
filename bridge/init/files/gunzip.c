#include "init/files/gunzip.h"

#include "base/alloc.h"

#define ZLIB_CONST
#include <zlib.h>

enum { OUTPUT_LEN = 128 * KIB, GZIP_WINDOW_BITS = MAX_WBITS + 16 };

struct gunzip {
    gunzip_sink *sink;
    void *data;
    z_stream stream;
    bool at_end;
    char output[OUTPUT_LEN];
};

gunzip *gunzip_new(gunzip_sink *sink, void *data)
{
    gunzip *g = xalloc(sizeof *g);
    g->sink = sink;
    g->data = data;
    if (inflateInit2(&g->stream, GZIP_WINDOW_BITS) != Z_OK)
        abort();
    return g;
}

void gunzip_free(gunzip *g)
{
    if (g)
        inflateEnd(&g->stream);
    free(g);
}

bool gunzip_feed(gunzip *g, span bytes, error *err)
{
    z_stream *stream = &g->stream;
    stream->next_in = (const Bytef *)bytes.data;
    stream->avail_in = (uInt)bytes.len;
    while (stream->avail_in > 0 || (stream->avail_out == 0 && !g->at_end)) {
        /* One gzip file may be several, end to end. */
        if (g->at_end)
            inflateReset(stream);
        stream->next_out = (Bytef *)g->output;
        stream->avail_out = sizeof g->output;
        int outcome = inflate(stream, Z_NO_FLUSH);
        if (outcome != Z_OK && outcome != Z_STREAM_END && outcome != Z_BUF_ERROR)
            return error_set(err, ERR_INVALID, "the body is not valid gzip: %s",
                             stream->msg ? stream->msg : zError(outcome));
        g->at_end = outcome == Z_STREAM_END;
        if (!g->sink(g->data, (span){g->output, sizeof g->output - stream->avail_out}, err))
            return false;
    }
    return true;
}

bool gunzip_finish(const gunzip *g, error *err)
{
    return g->at_end || error_set(err, ERR_INVALID, "the gzip body is cut short");
}
