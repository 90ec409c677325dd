/* Whatever a client asks and an interpreter answers, the reply is JSON with a cursor in
 * the code. */
#include "base/json_scan.h"
#include "drivers/questions.h"

#include <assert.h>

static void check(span header, span content, span answer)
{
    message_parts parts = {.header = header, .parent = SPAN("{}"), .content = content};
    AUTO_MESSAGE message *request = message_new(&parts, NULL);
    AUTO_BUFFER buffer code = {0};
    AUTO_BUFFER buffer reply = {0};
    const char *name = question_read(request, &code);
    assert(name);
    if (!question_write_reply(request, buffer_span(&code), answer, &reply)) {
        assert(reply.len == 0);
        return;
    }
    json_scan scan = json_scan_begin(buffer_span(&reply));
    json_slice whole;
    assert(json_scan_value(&scan, &whole) && json_scan_finish(&scan));
    int64_t start = json_slice_integer(json_scan_member(whole.text, "cursor_start"), 0);
    int64_t end = json_slice_integer(json_scan_member(whole.text, "cursor_end"), 0);
    assert(start <= end && end <= (int64_t)code.len);
}

/* The input is the code, a NUL and the answer. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span bytes = {(const char *)data, size};
    span code = span_head(bytes, strnlen(bytes.data, size));
    span answer = span_after(bytes, code.len + (code.len < size));
    AUTO_BUFFER buffer content = {0};
    buffer_printf(&content, "{\"cursor_pos\":%zu,\"code\":\"%.*s\"}", size % 16, SPAN_ARGS(code));
    check(SPAN("{\"msg_id\":\"1\",\"msg_type\":\"complete_request\"}"), buffer_span(&content),
          answer);
    check(SPAN("{\"msg_id\":\"1\",\"msg_type\":\"is_complete_request\"}"), code, answer);
    return 0;
}
