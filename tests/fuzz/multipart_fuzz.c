/* A form must parse the same whole as in pieces. */
#include "../unit/form_transcript.h"

#include <assert.h>
#include <stdint.h>

static bool parse(span body, size_t piece_len, buffer *transcript)
{
    multipart *m = multipart_new("multipart/form-data; boundary=b", &transcribe, transcript, NULL);
    /* Starts inside a header, which a fuzzer would take long to spell. */
    bool ok = multipart_feed(m, SPAN("--b\r\nContent-Disposition: form-data; name="), NULL) &&
              feed_in_pieces(m, body, piece_len, NULL);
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
