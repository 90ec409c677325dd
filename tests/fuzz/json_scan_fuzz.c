/* Whatever the scanner accepts comes out as strict ASCII, and it accepts all that jansson does. */
#include "base/json.h"
#include "base/json_scan.h"

#include <assert.h>

static void check_output(span text, const json_t *original)
{
    for (size_t i = 0; i < text.len; i++)
        assert((signed char)text.data[i] >= ' ');
    json_scan scan = json_scan_begin(text);
    json_slice value;
    bool is_whole = json_scan_value(&scan, &value) && json_scan_finish(&scan);
    assert(is_whole && value.is_strict);
    AUTO_JSON json_t *again =
        json_loadb(text.data, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    assert(!original || json_equal(original, again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span text = span_head((span){(const char *)data, size}, JSON_SCAN_MAX_DEPTH * 2);
    AUTO_BUFFER buffer out = {0};
    json_slice_decode(json_scan_member(text, "a"), &out);
    buffer_clear(&out);

    /* jansson passes over a NUL after a number or a word. */
    AUTO_JSON json_t *original =
        memchr(text.data, '\0', text.len)
            ? NULL
            : json_loadb(text.data, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    json_scan scan = json_scan_begin(text);
    json_slice value;
    bool accepted = json_scan_value(&scan, &value) && json_scan_finish(&scan);
    assert(accepted || !original);
    if (accepted) {
        json_scan_write(&out, value);
        check_output(buffer_span(&out), original);
    }
    return 0;
}
