#include "network/http_filter.h"

#include "base/alloc.h"
#include "network/http_head.h"
#include "network/mask.h"

#include <strings.h>

/* What on_headers_complete tells the parser. */
enum { STOP_WITH_FAULT = -1, READ_BODY = 0, NO_BODY = 1, STOP_FOR_UPGRADE = 2 };
/* What a response depends on, of its request. */
enum { ASKED_PLAINLY = 'p', ASKED_FOR_HEAD = 'h', ASKED_FOR_WEBSOCKET = 'w' };
enum { MAX_UNANSWERED = 4096 };
/* Of a WebSocket frame's first byte. */
enum { FRAME_IS_FINAL = 0x80, FRAME_IS_CONTROL = 0x08 };

typedef struct {
    http_head head;
    http_filter *filter;
    mask mask; /* empty for requests */
    bool is_chunked;
    buffer *out; /* these two for the length of a call */
    error *err;
} direction;

struct http_filter {
    direction requests;
    direction responses;
    char *domain;
    char *origin;
    http_filter_find_rule *find_rule;
    void *owner;
    buffer unanswered; /* an ASKED_ for each */
    bool is_websocket;
    buffer frame_header;
    uint64_t frame_rest_len;
    uint8_t message_kind; /* until the message's first frame has been written */
    mask control_mask;    /* since a ping may come in the middle of a message */
};

static bool is(const char *text, const char *word)
{
    return text && strcasecmp(text, word) == 0;
}

static bool has_secrets(const http_filter *f)
{
    return json_array_size(f->responses.mask.forms) > 0;
}

static bool read_framing(direction *d, error_code code)
{
    const char *coding = http_head_get(&d->head, "Transfer-Encoding");
    d->is_chunked = coding != NULL;
    return (d->head.parser.http_major == 1 &&
            (!coding || (is(coding, "chunked") && d->head.parser.http_minor > 0))) ||
           error_set(d->err, code, "only HTTP/1 is carried, with no transfer coding but chunked");
}

/* A target with a scheme overrules Host, and CONNECT leads anywhere. */
static bool check_request(direction *d, const json_t *rule)
{
    http_filter *f = d->filter;
    char host[DOMAIN_SIZE];
    http_head_read_host(&d->head, host);
    const char *target = buffer_string(&d->head.start);
    if (strcmp(host, f->domain) != 0 || d->head.parser.method == HTTP_CONNECT ||
        (*target != '/' && (*f->origin || strcmp(target, "*") != 0)))
        return error_set(d->err, ERR_DENIED, "a request on its connection was for another site");
    if (json_get_string(rule, "fault"))
        return error_set(d->err, ERR_NOT_FOUND, "%s", json_get_string(rule, "fault"));
    if (has_secrets(f) && d->head.parser.method == HTTP_TRACE)
        return error_set(d->err, ERR_DENIED, "TRACE would send the secret back");
    if (f->unanswered.len >= MAX_UNANSWERED ||
        memchr(buffer_span(&f->unanswered).data, ASKED_FOR_WEBSOCKET, f->unanswered.len))
        return error_set(d->err, ERR_DENIED, "a request came before earlier ones were answered");
    return read_framing(d, ERR_DENIED);
}

/* Other upgrades, such as to HTTP/2, could ask for any site. A secret can only be masked in an
 * answer that is not compressed. */
static bool is_left_out(const http_filter *f, json_t *headers, http_head_field field)
{
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        if (is(field.name, name))
            return true;
    }
    if (is(field.name, "Upgrade"))
        return !is(field.value, "websocket");
    return has_secrets(f) &&
           (is(field.name, "Accept-Encoding") || is(field.name, "Sec-WebSocket-Extensions"));
}

static void write_request_head(direction *d, const json_t *rule)
{
    json_t *headers = json_object_get(rule, "headers");
    const http_filter *f = d->filter;
    const http_parser *parser = &d->head.parser;
    buffer_printf(d->out, "%s %s%s HTTP/1.%d\r\n", http_method_str(parser->method), f->origin,
                  buffer_string(&d->head.start), parser->http_minor);
    for (http_head_field field = {0}; http_head_next(&d->head, &field);) {
        if (!is_left_out(f, headers, field))
            buffer_printf(d->out, "%s: %s\r\n", field.name, field.value);
    }
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        const char *expected = json_get_string(json_object_get(rule, "expected"), name);
        if (!expected || strcmp(http_head_get(&d->head, name) ?: "", expected) == 0)
            buffer_printf(d->out, "%s: %s\r\n", name, json_string_value(value));
    }
    buffer_add_text(d->out, has_secrets(f) ? "Accept-Encoding: identity\r\n\r\n" : "\r\n");
}

static int on_request_head(http_parser *parser)
{
    direction *d = (direction *)parser;
    http_filter *f = d->filter;
    d->head.is_whole = true;
    AUTO_JSON json_t *rule = f->find_rule(f->owner);
    const json_t *secrets = json_object_get(rule, "secrets");
    for (size_t i = 0; i < json_array_size(secrets); i++)
        mask_add_secret(&f->responses.mask, json_string_value(json_array_get(secrets, i)));
    if (!check_request(d, rule))
        return STOP_WITH_FAULT;
    write_request_head(d, rule);
    char asked = parser->method == HTTP_HEAD ? ASKED_FOR_HEAD : ASKED_PLAINLY;
    if (asked == ASKED_PLAINLY && is(http_head_get(&d->head, "Upgrade"), "websocket"))
        asked = ASKED_FOR_WEBSOCKET;
    buffer_append(&f->unanswered, &asked, 1);
    return READ_BODY;
}

static void write_response_head(direction *d)
{
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text, "%s\r\n", buffer_string(&d->head.start));
    for (http_head_field field = {0}; http_head_next(&d->head, &field);)
        buffer_printf(&text, "%s: %s\r\n", field.name, field.value);
    buffer_add_text(&text, "\r\n");
    buffer_printf(d->out, "HTTP/1.%d %03d ", d->head.parser.http_minor, d->head.parser.status_code);
    mask_write(&d->mask, buffer_span(&text), d->out);
}

static bool check_response(direction *d, int asked, bool has_body)
{
    const char *coding = http_head_get(&d->head, "Content-Encoding");
    bool is_upgrade = d->head.parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (is_upgrade &&
        (asked != ASKED_FOR_WEBSOCKET || !is(http_head_get(&d->head, "Upgrade"), "websocket")))
        return error_set(d->err, ERR_UNAVAILABLE, "it switched to a protocol that is not carried");
    if (has_body && has_secrets(d->filter) && coding && *coding && !is(coding, "identity"))
        return error_set(d->err, ERR_UNAVAILABLE,
                         "it compressed its answer unasked, which could hide a secret");
    return read_framing(d, ERR_UNAVAILABLE);
}

static int on_response_head(http_parser *parser)
{
    direction *d = (direction *)parser;
    http_filter *f = d->filter;
    int asked = f->unanswered.len > 0 ? *f->unanswered.data : ASKED_PLAINLY;
    unsigned status = parser->status_code;
    bool has_body = asked != ASKED_FOR_HEAD && status >= HTTP_STATUS_OK &&
                    status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
    if (!check_response(d, asked, has_body))
        return STOP_WITH_FAULT;
    d->head.is_whole = true;
    write_response_head(d);
    d->is_chunked = d->is_chunked && has_body;
    if (status >= HTTP_STATUS_OK && f->unanswered.len > 0)
        buffer_consume(&f->unanswered, 1);
    f->is_websocket = status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (f->is_websocket)
        return STOP_FOR_UPGRADE;
    return has_body ? READ_BODY : NO_BODY;
}

static void write_chunk(const buffer *chunk, buffer *out)
{
    if (chunk->len == 0)
        return;
    buffer_printf(out, "%zx\r\n", chunk->len);
    buffer_add(out, buffer_span(chunk));
    buffer_add_text(out, "\r\n");
}

static int on_body(http_parser *parser, const char *piece, size_t len)
{
    direction *d = (direction *)parser;
    AUTO_BUFFER buffer chunk = {0};
    mask_write(&d->mask, (span){piece, len}, d->is_chunked ? &chunk : d->out);
    write_chunk(&chunk, d->out);
    return 0;
}

static int on_end(http_parser *parser)
{
    direction *d = (direction *)parser;
    AUTO_BUFFER buffer chunk = {0};
    mask_flush(&d->mask, d->is_chunked ? &chunk : d->out);
    write_chunk(&chunk, d->out);
    buffer_add_text(d->out, d->is_chunked ? "0\r\n\r\n" : "");
    d->head.is_whole = false;
    return 0;
}

/* Leaves in *bytes what belongs to a WebSocket. */
static bool parse(direction *d, span *bytes, buffer *out, error *err)
{
    bool is_request = d == &d->filter->requests;
    http_parser_settings settings = http_head_settings();
    settings.on_headers_complete = is_request ? on_request_head : on_response_head;
    settings.on_body = on_body;
    settings.on_message_complete = on_end;
    d->out = out;
    d->err = err;
    /* The parser returns early after each request for an upgrade, granted or not. */
    while (!d->filter->is_websocket) {
        size_t len = http_parser_execute(&d->head.parser, &settings, bytes->data, bytes->len);
        enum http_errno fault = HTTP_PARSER_ERRNO(&d->head.parser);
        if (fault == HPE_CB_headers_complete)
            return false;
        if (fault)
            return error_set(err, is_request ? ERR_DENIED : ERR_UNAVAILABLE, "a %s is not HTTP: %s",
                             is_request ? "request" : "response", http_errno_description(fault));
        if ((*bytes = span_after(*bytes, len)).len == 0)
            break;
    }
    return true;
}

/* RFC 6455. False until the header is whole. */
static bool read_frame_len(span header, uint64_t *len)
{
    if (header.len < 2)
        return false;
    uint8_t second = (uint8_t)header.data[1];
    *len = second & 0x7F;
    size_t more = *len == 127 ? 8 : *len == 126 ? 2 : 0;
    if (header.len < 2 + more)
        return false;
    for (size_t i = 0; i < more; i++)
        *len = (i ? *len << 8 : 0) | (uint8_t)header.data[2 + i];
    return true;
}

static void write_frame(uint8_t first, span payload, buffer *out)
{
    size_t more = payload.len > UINT16_MAX ? 8 : payload.len > 125 ? 2 : 0;
    uint8_t header[10] = {first, more == 8 ? 127 : more == 2 ? 126 : (uint8_t)payload.len};
    for (size_t i = 0; i < more; i++)
        header[1 + more - i] = (uint8_t)((uint64_t)payload.len >> (8 * i));
    buffer_append(out, header, 2 + more);
    buffer_add(out, payload);
}

/* A secret may lie across two of a message's frames. So the mask lets go only at the message's end,
 * and what it has cleared goes out in frames of our own. */
static void pass_message(http_filter *f, span piece, bool is_last, buffer *out)
{
    AUTO_BUFFER buffer clear = {0};
    mask_write(&f->responses.mask, piece, &clear);
    if (is_last)
        mask_flush(&f->responses.mask, &clear);
    if (clear.len > 0 || is_last)
        write_frame(TAKE_VALUE(f->message_kind, 0) | (is_last ? FRAME_IS_FINAL : 0),
                    buffer_span(&clear), out);
}

/* Takes the next piece of a payload, which may be empty. */
static void pass_payload(http_filter *f, span piece, buffer *out)
{
    uint8_t first = (uint8_t)*f->frame_header.data;
    bool ends_frame = (f->frame_rest_len -= piece.len) == 0;
    if (first & FRAME_IS_CONTROL) {
        mask_write(&f->control_mask, piece, out);
        if (ends_frame)
            mask_flush(&f->control_mask, out);
    } else {
        pass_message(f, piece, ends_frame && (first & FRAME_IS_FINAL), out);
    }
    if (ends_frame)
        buffer_clear(&f->frame_header);
}

static void begin_frame(http_filter *f, uint64_t len, buffer *out)
{
    uint8_t first = (uint8_t)*f->frame_header.data;
    f->frame_rest_len = len;
    f->control_mask.forms = f->control_mask.forms ?: json_incref(f->responses.mask.forms);
    if (first & FRAME_IS_CONTROL)
        buffer_add(out, buffer_span(&f->frame_header));
    else
        f->message_kind |= first & ~FRAME_IS_FINAL;
    if (len == 0)
        pass_payload(f, SPAN(""), out);
}

static void pass_frames(http_filter *f, span bytes, buffer *out)
{
    while (bytes.len > 0) {
        span piece = span_head(bytes, f->frame_rest_len ?: 1);
        bytes = span_after(bytes, piece.len);
        if (f->frame_rest_len > 0) {
            pass_payload(f, piece, out);
            continue;
        }
        uint64_t len;
        buffer_add(&f->frame_header, piece);
        if (read_frame_len(buffer_span(&f->frame_header), &len))
            begin_frame(f, len, out);
    }
}

bool http_filter_requests(http_filter *f, span bytes, buffer *out, error *err)
{
    if (!parse(&f->requests, &bytes, out, err))
        return false;
    buffer_add(out, bytes);
    return true;
}

bool http_filter_responses(http_filter *f, span bytes, buffer *out, error *err)
{
    if (!parse(&f->responses, &bytes, out, err))
        return false;
    if (has_secrets(f))
        pass_frames(f, bytes, out);
    else
        buffer_add(out, bytes);
    return true;
}

bool http_filter_is_in_response(const http_filter *f)
{
    return f->responses.head.is_whole || f->is_websocket;
}

http_filter *http_filter_new(const char *domain, const char *origin, http_filter_find_rule *find,
                             void *owner)
{
    http_filter *f = xalloc(sizeof *f);
    *f = (http_filter){.requests.filter = f,
                       .responses.filter = f,
                       .domain = xstrdup(domain),
                       .origin = xstrdup(origin),
                       .find_rule = find,
                       .owner = owner};
    http_parser_init(&f->requests.head.parser, HTTP_REQUEST);
    http_parser_init(&f->responses.head.parser, HTTP_RESPONSE);
    return f;
}

void http_filter_free(http_filter *f)
{
    if (!f)
        return;
    http_head_release(&f->requests.head);
    http_head_release(&f->responses.head);
    mask_release(&f->requests.mask);
    mask_release(&f->responses.mask);
    mask_release(&f->control_mask);
    buffer_release(&f->unanswered);
    buffer_release(&f->frame_header);
    free(f->domain);
    free(f->origin);
    free(f);
}
