#include "jupyter/message.h"

#include "base/alloc.h"
#include "base/json_scan.h"

/* What is decoded of a header. */
typedef struct {
    char id[MESSAGE_ID_SIZE];
    char type[MESSAGE_ID_SIZE];
    int64_t sequence;
} header_fields;

struct message {
    message_parts parts;
    header_fields header;
    header_fields parent;
    void (*release)(void *owner);
    void *owner;
};

static size_t total_len(const span *frames, size_t count)
{
    size_t len = 0;
    for (size_t i = 0; i < count; i++)
        len += frames[i].len;
    return len;
}

size_t message_parts_len(const message_parts *parts)
{
    return total_len(parts->routes, parts->route_count) + parts->header.len + parts->parent.len +
           parts->metadata.len + parts->content.len +
           total_len(parts->buffers, parts->buffer_count);
}

static bool check_limits(const message_parts *parts, error *err)
{
    if (parts->route_count > MESSAGE_MAX_ROUTES)
        return error_set(err, ERR_TOO_LARGE, "a message may have at most %d routing frames",
                         MESSAGE_MAX_ROUTES);
    if (parts->buffer_count > MESSAGE_MAX_BUFFERS)
        return error_set(err, ERR_TOO_LARGE, "a message may have at most %d buffers",
                         MESSAGE_MAX_BUFFERS);
    if (parts->header.len > MESSAGE_MAX_HEADER_BYTES ||
        parts->parent.len > MESSAGE_MAX_HEADER_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a header may have at most %d bytes",
                         MESSAGE_MAX_HEADER_BYTES);
    if (message_parts_len(parts) > MESSAGE_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a message may have at most %d bytes",
                         MESSAGE_MAX_BYTES);
    return true;
}

static bool decode_name(json_slice value, char name[MESSAGE_ID_SIZE])
{
    AUTO_BUFFER buffer text = {0};
    json_slice_decode(value, &text);
    if (text.len >= MESSAGE_ID_SIZE || strlen(buffer_string(&text)) != text.len)
        return false;
    memcpy(name, text.data, text.len + 1);
    return true;
}

static bool decode_header(span json, const char *which, header_fields *fields, error *err)
{
    json_scan scan = json_scan_begin(message_part_or_empty(json));
    bool is_object = json_scan_enter(&scan, '{');
    json_slice key;
    json_slice value;
    while (is_object && json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value)) {
        if ((json_slice_is(key, "msg_id") && !decode_name(value, fields->id)) ||
            (json_slice_is(key, "msg_type") && !decode_name(value, fields->type)))
            return error_set(err, ERR_INVALID, "%.*s in the %s must be under %d bytes, without NUL",
                             SPAN_ARGS(key.text), which, MESSAGE_ID_SIZE);
        if (json_slice_is(key, "sequence"))
            fields->sequence = json_slice_integer(value, 0);
    }
    if (!is_object || !json_scan_finish(&scan))
        return error_set(err, ERR_INVALID, "the %s is not a JSON object", which);
    return true;
}

message *message_wrap(const message_parts *parts, void (*release)(void *owner), void *owner,
                      error *err)
{
    AUTO_FREE message *msg = xalloc(sizeof *msg);
    if (!check_limits(parts, err) || !decode_header(parts->header, "header", &msg->header, err) ||
        !decode_header(parts->parent, "parent header", &msg->parent, err))
        return NULL;
    if (!msg->header.id[0] || !msg->header.type[0]) {
        error_set(err, ERR_INVALID, "the header needs a msg_id and a msg_type");
        return NULL;
    }
    msg->parts = *parts;
    msg->release = release;
    msg->owner = owner;
    return TAKE(msg);
}

static span copy_frame(char **cursor, span frame)
{
    span copy = {*cursor, frame.len};
    if (frame.len)
        *cursor = mempcpy(*cursor, frame.data, frame.len);
    return copy;
}

message *message_new(const message_parts *parts, error *err)
{
    if (!check_limits(parts, err))
        return NULL;
    /* One block: the lists of routes and buffers, then all the bytes. */
    size_t listed = parts->route_count + parts->buffer_count;
    span *routes = xrealloc(NULL, listed * sizeof(span) + message_parts_len(parts) + 1);
    span *buffers = routes + parts->route_count;
    char *cursor = (char *)(routes + listed);
    for (size_t i = 0; i < parts->route_count; i++)
        routes[i] = copy_frame(&cursor, parts->routes[i]);
    for (size_t i = 0; i < parts->buffer_count; i++)
        buffers[i] = copy_frame(&cursor, parts->buffers[i]);
    message_parts copy = *parts;
    copy.routes = routes;
    copy.buffers = buffers;
    copy.header = copy_frame(&cursor, parts->header);
    copy.parent = copy_frame(&cursor, parts->parent);
    copy.metadata = copy_frame(&cursor, parts->metadata);
    copy.content = copy_frame(&cursor, parts->content);

    message *msg = message_wrap(&copy, free, routes, err);
    if (!msg)
        free(routes);
    return msg;
}

void message_free(message *msg)
{
    if (!msg)
        return;
    if (msg->release)
        msg->release(msg->owner);
    free(msg);
}

const message_parts *message_get_parts(const message *msg)
{
    return &msg->parts;
}

const char *message_type(const message *msg)
{
    return msg->header.type;
}

const char *message_id(const message *msg)
{
    return msg->header.id;
}

const char *message_parent_id(const message *msg)
{
    return msg->parent.id;
}

uint64_t message_sequence(const message *msg)
{
    return msg->header.sequence > 0 ? (uint64_t)msg->header.sequence : 0;
}

bool message_is(const message *msg, const char *type)
{
    return strcmp(msg->header.type, type) == 0;
}

static bool is_joined(const message *msg)
{
    return span_is(msg->parts.metadata, MESSAGE_JOINED_METADATA) && message_is(msg, "stream") &&
           msg->parts.content.len <= MESSAGE_MAX_JOINED_BYTES;
}

void message_split(const message *msg, void (*on_each)(void *data, const message *each), void *data)
{
    span whole = msg->parts.header;
    json_slice id = is_joined(msg) ? json_scan_member(whole, "msg_id") : (json_slice){0};
    if (!json_slice_is_string(id)) {
        on_each(data, msg);
        return;
    }
    size_t id_end = (size_t)(id.text.data - whole.data) + id.text.len - 1;
    size_t id_len = strlen(msg->header.id);
    message each = *msg;
    each.parts.metadata = SPAN("{}");
    AUTO_BUFFER buffer header = {0};
    buffer_add(&header, span_head(whole, id_end));
    for (span rest = msg->parts.content; rest.len > 0;) {
        header.len = id_end;
        buffer_add_text(&header, "_");
        buffer_add_integer(&header, rest.len);
        span suffix =
            span_head(span_after(buffer_span(&header), id_end), MESSAGE_ID_SIZE - 1 - id_len);
        *(char *)mempcpy(each.header.id + id_len, suffix.data, suffix.len) = '\0';
        buffer_add(&header, span_after(whole, id_end));
        each.parts.header = buffer_span(&header);

        const char *line_end = memchr(rest.data, '\n', rest.len);
        each.parts.content = line_end ? span_head(rest, (size_t)(line_end - rest.data)) : rest;
        rest = span_after(rest, each.parts.content.len + 1);
        on_each(data, &each);
    }
}

bool message_reply_type(const message *request, char type[MESSAGE_ID_SIZE])
{
    span asked = span_of(message_type(request));
    size_t stem_len = asked.len - strlen("_request");
    if (stem_len > asked.len || !span_is(span_after(asked, stem_len), "_request"))
        return false;
    memcpy(mempcpy(type, asked.data, stem_len), "_reply", sizeof "_reply");
    return true;
}

/* Simple clients number their messages from 1, so an id is unique only within its session. */
bool message_is_child(const message *msg, const message *request)
{
    if (strcmp(message_parent_id(msg), message_id(request)) != 0)
        return false;
    span header = message_get_parts(request)->header;
    span parent = message_get_parts(msg)->parent;
    if (span_equal(header, parent))
        return true;
    /* The kernel has written the header anew, perhaps with other escapes, or without
     * some fields. */
    AUTO_BUFFER buffer asked = {0};
    AUTO_BUFFER buffer answered = {0};
    json_slice_decode(json_scan_member(header, "session"), &asked);
    json_slice_decode(json_scan_member(parent, "session"), &answered);
    return answered.len == 0 || span_equal(buffer_span(&asked), buffer_span(&answered));
}

bool message_is_comm(const message *msg)
{
    return message_is(msg, "comm_msg") || message_is(msg, "comm_open") ||
           message_is(msg, "comm_close");
}

json_slice message_subshell_id(const message *msg)
{
    json_slice id = json_scan_member(message_get_parts(msg)->header, "subshell_id");
    return span_is(id.text, "null") ? (json_slice){0} : id;
}
