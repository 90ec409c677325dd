#include "init/call.h"

#include "protocol/init.h"

#include <poll.h>
#include <pthread.h>

static bool is_listed(const char *list, const char *word)
{
    while (*list) {
        size_t len = strcspn(list, " ");
        if (span_is((span){list, len}, word))
            return true;
        list += len + strspn(list + len, " ");
    }
    return false;
}

bool init_call_check_fields(json_t *object, const char *known, error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        if (!is_listed(known, name))
            return error_set(err, ERR_UNSUPPORTED, "the field '%s' is not supported", name);
    }
    return true;
}

bool init_call_read_body(init_call *call, frame *f, error *err)
{
    do {
        if (call->deadline_ms != DEADLINE_NEVER &&
            poll(&(struct pollfd){call->socket, POLLIN, 0}, 1,
                 deadline_poll_ms(call->deadline_ms)) == 0)
            return error_set(err, ERR_TIMEOUT, "the request has reached its timeout");
        if (!frame_receive(call->socket, INIT_MAX_MESSAGE_LEN, f, err))
            return error_wrap(err, "the request broke off");
    } while (f->kind == FRAME_DATA && f->payload.len == 0);
    if (f->kind != FRAME_DATA)
        f->payload.len = 0;
    return true;
}

bool init_call_stream(init_call *call, const json_t *message, error *err)
{
    return frame_send_json(call->socket, FRAME_JSON, message, NULL, err);
}

/* Keeps at least the last byte back: it tells whether an array has items yet. */
static bool send_pieces(init_call *call, error *err)
{
    while (call->text.len > INIT_MAX_REPLY_FRAME_LEN) {
        span piece = span_head(buffer_span(&call->text), INIT_MAX_REPLY_FRAME_LEN);
        if (!frame_send(call->socket, FRAME_DATA, piece, NULL, err))
            return false;
        buffer_consume(&call->text, piece.len);
    }
    return true;
}

bool init_call_write_item(init_call *call, json_t *item, error *err)
{
    if (call->text.data[call->text.len - 1] != '[')
        init_call_write(call, ",");
    json_write(&call->text, item);
    json_decref(item);
    return send_pieces(call, err);
}

void init_call_write(init_call *call, const char *text)
{
    buffer_add_text(&call->text, text);
}

void init_call_finish(init_call *call, const error *failure)
{
    if (call->socket < 0)
        return;
    if (failure) {
        frame_send_error(call->socket, failure);
        return;
    }
    if (call->text.len == 0)
        frame_encode_json(&call->text, call->result);
    if (send_pieces(call, NULL))
        frame_send(call->socket, FRAME_END, buffer_span(&call->text), NULL, NULL);
}

bool init_call_start_thread(void *(*serve)(void *), void *call, size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, serve, call) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}
