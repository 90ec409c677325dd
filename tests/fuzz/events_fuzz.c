/* Whatever a kernel sends or a damaged log holds, each event is one line of strict ASCII JSON.
 * The input is records that end at NUL, each with its kind as the first byte. */
#include "base/json_scan.h"
#include "supervisor/context/notice.h"
#include "supervisor/log/bundle.h"
#include "supervisor/log/events.h"
#include "supervisor/log/failure.h"

#include <assert.h>

static void check_object(span text)
{
    json_scan scan = json_scan_begin(text);
    json_slice value;
    bool is_whole = json_scan_value(&scan, &value) && json_scan_finish(&scan);
    assert(is_whole && value.is_strict && text.data[0] == '{');
}

static span take_until(span *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->len);
    span piece = end ? span_head(*rest, (size_t)(end - rest->data)) : *rest;
    *rest = span_after(*rest, piece.len + 1);
    return piece;
}

static void try_other_readers(span content)
{
    AUTO_BUFFER buffer output = {0};
    buffer_add_text(&output, "{");
    if (bundle_write_output(&output, content)) {
        buffer_add_text(&output, "}");
        check_object(buffer_span(&output));
    }
    failure f = {0};
    failure_read(&f, content);
    assert(failure_is_set(&f));
    failure_release(&f);
    AUTO_JSON json_t *notice = notice_of_rollback(content);
    assert(notice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    events *e = events_new(size % 2 == 1);
    AUTO_BUFFER buffer out = {0};
    for (span rest = {(const char *)data, size}; rest.len > 0;) {
        log_record record = {.kind = (uint8_t)rest.data[0] % (RECORD_WIDGET + 2)};
        /* Short enough that wrapping a value cannot take it past the scanner's depth. */
        span payload = span_head(span_after(take_until(&rest, '\0'), 1), JSON_SCAN_MAX_DEPTH);
        events_add(e, &record, payload, &out);
        try_other_readers(payload);
    }
    events_free(e);
    for (span rest = buffer_span(&out); rest.len > 0;)
        check_object(take_until(&rest, '\n'));
    return 0;
}
