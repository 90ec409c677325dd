#include "server/api/proxy/answer.h"

#include "base/alloc.h"
#include "base/buffer.h"

#include <http_parser.h>

/* What on_headers_complete tells the parser. */
enum { READ_BODY = 0, NO_BODY = 1, STOP_FOR_UPGRADE = 2 };

struct answer {
    http_parser parser;
    const answer_handlers *handlers;
    void *owner;
    bool expects_body;
    bool has_head;
    bool is_complete;
    buffer texts; /* names and values in turn, each after a NUL */
    size_t text_count;
    size_t head_len; /* interim answers count too, so they cannot go on for ever */
};

static bool head_is_too_large(const answer *a)
{
    return a->head_len > ANSWER_MAX_HEAD_BYTES || a->text_count > 2 * (size_t)ANSWER_MAX_HEADERS;
}

/* The parser gives a name or value in as many pieces as it arrived in. */
static int add_text(answer *a, bool is_value, const char *piece, size_t len)
{
    if (a->has_head)
        return 0;
    if (a->text_count % 2 == is_value) {
        buffer_append(&a->texts, "", 1);
        a->text_count++;
    }
    buffer_append(&a->texts, piece, len);
    a->head_len += len;
    return head_is_too_large(a) || memchr(piece, '\0', len) || memchr(piece, '\r', len) ||
           memchr(piece, '\n', len);
}

static int on_name(http_parser *parser, const char *piece, size_t len)
{
    return add_text(parser->data, false, piece, len);
}

static int on_value(http_parser *parser, const char *piece, size_t len)
{
    return add_text(parser->data, true, piece, len);
}

static int on_begin(http_parser *parser)
{
    answer *a = parser->data;
    buffer_clear(&a->texts);
    a->text_count = 0;
    a->head_len += KIB;
    return head_is_too_large(a);
}

static int on_head(http_parser *parser)
{
    answer *a = parser->data;
    int status = (int)parser->status_code;
    if (status < 100)
        return -1;
    if (status < 200 && status != 101)
        return NO_BODY;

    http_field headers[ANSWER_MAX_HEADERS + 1] = {0};
    const char *text = buffer_string(&a->texts);
    for (size_t i = 0; i < a->text_count / 2; i++) {
        headers[i].name = text += strlen(text) + 1;
        headers[i].value = text += strlen(text) + 1;
    }
    bool has_body = a->expects_body && status != 101 && status != 204 && status != 304;
    bool has_length = (parser->flags & F_CONTENTLENGTH) && !(parser->flags & F_CHUNKED);
    uint64_t fallback = has_body ? HTTP_UNKNOWN_LENGTH : 0;
    a->has_head = true;
    a->handlers->on_head(a->owner, status, headers, has_length ? parser->content_length : fallback);
    return status == 101 ? STOP_FOR_UPGRADE : has_body ? READ_BODY : NO_BODY;
}

static int on_body(http_parser *parser, const char *bytes, size_t len)
{
    answer *a = parser->data;
    if (a->has_head)
        a->handlers->on_body(a->owner, (span){bytes, len});
    return 0;
}

static int on_complete(http_parser *parser)
{
    answer *a = parser->data;
    a->is_complete = a->has_head;
    http_parser_pause(parser, a->is_complete);
    return 0;
}

answer *answer_new(bool expects_body, const answer_handlers *handlers, void *owner)
{
    answer *a = xalloc(sizeof *a);
    *a = (answer){.expects_body = expects_body, .handlers = handlers, .owner = owner};
    http_parser_init(&a->parser, HTTP_RESPONSE);
    a->parser.data = a;
    return a;
}

void answer_free(answer *a)
{
    if (a)
        buffer_release(&a->texts);
    free(a);
}

answer_progress answer_feed(answer *a, span bytes, error *err)
{
    static const http_parser_settings settings = {
        .on_message_begin = on_begin,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_complete,
    };
    size_t taken = http_parser_execute(&a->parser, &settings, bytes.data, bytes.len);
    if (a->is_complete && a->parser.status_code == 101) {
        a->handlers->on_body(a->owner, span_after(bytes, taken));
        return ANSWER_UPGRADED;
    }
    if (a->is_complete)
        return ANSWER_COMPLETE;

    if (head_is_too_large(a))
        error_set(err, ERR_TOO_LARGE, "it sent more than %d headers, or %d bytes of them",
                  ANSWER_MAX_HEADERS, ANSWER_MAX_HEAD_BYTES);
    else if (bytes.len == 0)
        error_set(err, ERR_UNAVAILABLE, "it closed the connection before its answer was complete");
    else if (taken < bytes.len || HTTP_PARSER_ERRNO(&a->parser) != HPE_OK)
        error_set(err, ERR_INVALID, "its answer is not HTTP (%s)",
                  http_errno_description(HTTP_PARSER_ERRNO(&a->parser)));
    else
        return ANSWER_PARTIAL;
    return ANSWER_BROKEN;
}
