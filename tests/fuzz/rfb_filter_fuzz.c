/* However a viewer's bytes are cut up, what passes is the same, and holds no input. */
#include "server/api/desktop/rfb_filter.h"

#include <assert.h>

#define GREETING "RFB 003.008\n\x01\x01"

static bool filter(span bytes, size_t piece_len, buffer *out)
{
    AUTO(rfb_filter_release) rfb_filter f = {0};
    for (; bytes.len > 0; bytes = span_after(bytes, piece_len)) {
        if (!rfb_filter_feed(&f, span_head(bytes, piece_len), false, out, NULL))
            return false;
    }
    return true;
}

/* Reads as a VNC server would. */
static void check_only_looks(span passed)
{
    while (passed.len > 0) {
        const uint8_t *message = (const uint8_t *)passed.data;
        assert(message[0] == 0 || message[0] == 2 || message[0] == 3);
        size_t len = message[0] == 0 ? 20 : 10;
        if (message[0] == 2)
            len = 4 + 4 * (size_t)(message[2] << 8 | message[3]);
        assert(len <= passed.len);
        passed = span_after(passed, len);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    if (len == 0)
        return 0;
    AUTO_BUFFER buffer sent = {0}, whole = {0}, pieces = {0};
    buffer_add_text(&sent, data[0] % 2 ? GREETING : "");
    buffer_append(&sent, data + 1, len - 1);
    bool is_taken = filter(buffer_span(&sent), SIZE_MAX, &whole);
    assert(filter(buffer_span(&sent), 1 + data[0] / 2, &pieces) == is_taken);
    assert(span_equal(buffer_span(&whole), buffer_span(&pieces)));
    check_only_looks(span_after(buffer_span(&whole), strlen(GREETING)));
    return 0;
}
