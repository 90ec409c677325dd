#include "jupyter/frames.h"

#define DELIMITER "<IDS|MSG>"

enum { SIGNATURE, HEADER, PARENT, METADATA, CONTENT, FIRST_BUFFER };

static bool give_all(const span *frames, size_t count, bool ends, frame_sink_fn *sink, void *data)
{
    for (size_t i = 0; i < count; i++) {
        if (!sink(data, frames[i], ends && i + 1 == count))
            return false;
    }
    return true;
}

bool frames_join(const session *s, const message_parts *parts, frame_sink_fn *sink, void *data)
{
    message_parts whole = {
        .header = parts->header,
        .parent = message_part_or_empty(parts->parent),
        .metadata = message_part_or_empty(parts->metadata),
        .content = message_part_or_empty(parts->content),
    };
    char signature[SESSION_SIGNATURE_SIZE];
    session_sign(s, &whole, signature);
    const span body[] = {SPAN(DELIMITER), span_of(signature), whole.header,
                         whole.parent,    whole.metadata,     whole.content};
    return give_all(parts->routes, parts->route_count, false, sink, data) &&
           give_all(body, ARRAY_LEN(body), parts->buffer_count == 0, sink, data) &&
           give_all(parts->buffers, parts->buffer_count, true, sink, data);
}

bool frames_split(const session *s, const span *frames, size_t count, message_parts *parts,
                  span *signature, error *err)
{
    size_t route_count = 0;
    while (route_count < count && !span_is(frames[route_count], DELIMITER))
        route_count++;
    if (route_count == count)
        return error_set(err, ERR_INVALID, "the message has no " DELIMITER " frame");
    const span *body = frames + route_count + 1;
    size_t body_count = count - route_count - 1;
    if (body_count < FIRST_BUFFER)
        return error_set(err, ERR_INVALID, "the message has %zu of the %d frames that it needs",
                         body_count, FIRST_BUFFER);
    *signature = body[SIGNATURE];
    *parts = (message_parts){
        .routes = frames,
        .route_count = route_count,
        .header = body[HEADER],
        .parent = body[PARENT],
        .metadata = body[METADATA],
        .content = body[CONTENT],
        .buffers = body + FIRST_BUFFER,
        .buffer_count = body_count - FIRST_BUFFER,
    };
    return session_verify(s, parts, *signature, err);
}
