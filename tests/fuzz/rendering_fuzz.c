/* Whatever the events hold, the text keeps to its limit. A line that is no event is a command's
 * output, for the stream that its first byte picks. */
#include "render/rendering.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rendering *r = rendering_new(size % 2);
    for (span rest = {(const char *)data, size}; rest.len > 0;) {
        const char *end = memchr(rest.data, '\0', rest.len);
        span line = span_head(rest, end ? (size_t)(end - rest.data) : rest.len);
        rest = span_after(rest, line.len + 1);
        if (!span_starts_with(line, "{")) {
            rendering_write(r, line.len > 0 && (line.data[0] & 1), span_after(line, 1));
        } else if (!rendering_add_event(r, line)) {
            rendering_add_result_text(r, line);
            rendering_add_result_image(r, "image/png", SPAN("AAAA"), SPAN(""));
            rendering_end_result(r, line.len % 2);
        }
    }
    AUTO_BUFFER buffer text = {0};
    size_t most = SECTION_MIN_LIMIT + size % 100;
    rendering_text(r, (section_limit){most, .counts_bytes = true}, &text);
    assert(text.len > 0 && text.len <= most);
    assert(json_array_size(rendering_images(r)) <= RENDERING_MAX_IMAGES);
    rendering_free(r);
    return 0;
}
