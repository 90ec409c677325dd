/* A form must parse the same whole as in pieces. */
#include "init/files/multipart.h"

#include <assert.h>
#include <stdint.h>

static bool on_part(void *transcript, const char *name, const char *filename, error *err)
{
    (void)err;
    buffer_printf(transcript, "<%s|%s>", name, filename ? filename : "");
    return true;
}

static bool on_content(void *transcript, span bytes, error *err)
{
    (void)err;
    buffer_add(transcript, bytes);
    return true;
}

static bool parse(span body, size_t piece_len, buffer *transcript)
{
    static const multipart_handlers handlers = {on_part, on_content};
    multipart *m = multipart_new("multipart/form-data; boundary=b", &handlers, transcript, NULL);
    /* Starts inside a header, which a fuzzer would take long to spell. */
    bool ok = multipart_feed(m, SPAN("--b\r\nContent-Disposition: form-data; name="), NULL);
    for (; ok && body.len > 0; body = span_after(body, piece_len))
        ok = multipart_feed(m, span_head(body, piece_len), NULL);
    ok = ok && multipart_finish(m, NULL);
    multipart_free(m);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span body = {(const char *)data, size};
    AUTO_BUFFER buffer whole = {0};
    AUTO_BUFFER buffer in_pieces = {0};
    bool accepted = parse(body, size, &whole);
    assert(parse(body, 1 + size % 7, &in_pieces) == accepted);
    assert(span_equal(buffer_span(&whole), buffer_span(&in_pieces)));
    return 0;
}
