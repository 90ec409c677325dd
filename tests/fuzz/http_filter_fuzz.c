/* The filter takes its own requests again unchanged, so they can be read in one way only. And no
 * response, in whatever pieces, has the secret in its head or body. */
#include "network/http_filter.h"

#include <assert.h>
#include <http_parser.h>

#define SECRET "s3cr"

static json_t *find_rule(void *owner)
{
    (void)owner;
    return json_pack("{s{ss} s[s]}", "headers", "Key", SECRET, "secrets", SECRET);
}

static bool feed(bool (*pass)(http_filter *, span, buffer *, error *), span bytes, size_t piece_len,
                 buffer *out)
{
    http_filter *f = http_filter_new("a.test", "", find_rule, NULL);
    AUTO_BUFFER buffer first = {0};
    assert(http_filter_requests(f, SPAN("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"), &first, NULL));
    bool ok = true;
    for (; ok && bytes.len > 0; bytes = span_after(bytes, piece_len))
        ok = pass(f, span_head(bytes, piece_len), out, NULL);
    http_filter_free(f);
    return ok;
}

static int gather(http_parser *parser, const char *piece, size_t len)
{
    buffer_append(parser->data, piece, len);
    return 0;
}

static int separate(http_parser *parser)
{
    return gather(parser, "\n", 1);
}

static void check_responses(span bytes, size_t piece_len)
{
    static const http_parser_settings settings = {.on_body = gather,
                                                  .on_message_complete = separate};
    AUTO_BUFFER buffer out = {0};
    AUTO_BUFFER buffer bodies = {0};
    feed(http_filter_responses, bytes, piece_len, &out);
    http_parser parser = {.data = &bodies};
    http_parser_init(&parser, HTTP_RESPONSE);
    http_parser_execute(&parser, &settings, buffer_span(&out).data, out.len);
    assert(!memmem(buffer_span(&out).data, out.len, SECRET, strlen(SECRET)));
    assert(!memmem(buffer_span(&bodies).data, bodies.len, SECRET, strlen(SECRET)));
}

/* The payloads of data frames, with a line break after each message. */
static void gather_messages(span frames, buffer *out)
{
    while (frames.len >= 2) {
        uint8_t first = (uint8_t)frames.data[0];
        uint64_t len = frames.data[1] & 0x7F;
        size_t more = len == 127 ? 8 : len == 126 ? 2 : 0;
        for (size_t i = 0; i < more && 2 + i < frames.len; i++)
            len = (i ? len << 8 : 0) | (uint8_t)frames.data[2 + i];
        frames = span_after(frames, 2 + more);
        if (!(first & 0x08)) {
            buffer_add(out, span_head(frames, len));
            buffer_add_text(out, first & 0x80 ? "\n" : "");
        }
        frames = span_after(frames, len);
    }
}

static void check_websocket(span frames, size_t piece_len)
{
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    http_filter *f = http_filter_new("a.test", "", find_rule, NULL);
    AUTO_BUFFER buffer out = {0};
    AUTO_BUFFER buffer messages = {0};
    assert(http_filter_requests(f, SPAN("GET / HTTP/1.1\r\nHost: a.test\r\n" UPGRADE), &out, NULL));
    assert(http_filter_responses(f, SPAN("HTTP/1.1 101 OK\r\n" UPGRADE), &out, NULL));
    buffer_clear(&out);
    assert(http_filter_responses(f, SPAN("\x01\x02s3"), &out, NULL));
    for (; frames.len > 0; frames = span_after(frames, piece_len))
        assert(http_filter_responses(f, span_head(frames, piece_len), &out, NULL));
    http_filter_free(f);
    gather_messages(buffer_span(&out), &messages);
    assert(!memmem(buffer_span(&messages).data, messages.len, SECRET, strlen(SECRET)));
}

static void check_requests(span bytes, size_t piece_len)
{
    AUTO_BUFFER buffer once = {0};
    AUTO_BUFFER buffer twice = {0};
    feed(http_filter_requests, bytes, piece_len, &once);
    feed(http_filter_requests, buffer_span(&once), once.len, &twice);
    assert(span_equal(buffer_span(&once), buffer_span(&twice)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const starts[] = {
        "", "HTTP/1.1 200 OK\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\ns3\r\n",
        "POST / HTTP/1.1\r\nHost: a.test\r\n",
        "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n"};
    if (size < 2)
        return 0;
    AUTO_BUFFER buffer bytes = {0};
    buffer_add_text(&bytes, starts[data[0] % ARRAY_LEN(starts)]);
    buffer_append(&bytes, data + 2, size - 2);
    check_requests(buffer_span(&bytes), data[1] + 1U);
    check_responses(buffer_span(&bytes), data[1] + 1U);
    check_websocket((span){(const char *)data + 2, size - 2}, data[1] + 1U);
    return 0;
}
