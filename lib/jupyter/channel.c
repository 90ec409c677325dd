#include "jupyter/channel.h"

#include "base/alloc.h"
#include "base/json_text.h"
#include "base/log.h"
#include "jupyter/channel_private.h"
#include "jupyter/frames.h"

#include <zmq.h>

enum {
    MAX_CHANNELS = 4096, /* of a transport; ZeroMQ's default is 1,023 */
    DEFAULT_QUEUE_LIMIT = 1000,
    USUAL_FRAME_COUNT = 8,
    RECONNECT_MS = 10,
    RECONNECT_MAX_MS = 100,
    /* A peer that sends only rubbish gets this many log lines, then one in DROP_LOG_INTERVAL. */
    DROP_LOG_BURST = 100,
    DROP_LOG_INTERVAL = 1000,
    MAX_DROPS_PER_CALL = 64,
    SUBSCRIBE = 1, /* the first byte of what an XPUB socket reads */
};

struct channel {
    void *socket;
    session *session;
    channel_kind kind;
    bool bound;
    int fd;
    int log_fd;
    size_t drop_count;
    size_t welcome_count;
};

/* One multipart message as it was received. */
typedef struct {
    zmq_msg_t *owners;
    span *frames;
    size_t count;
    bool overflowed; /* it had more than FRAMES_MAX_COUNT frames */
} multipart;

transport *transport_new(error *err)
{
    void *context = zmq_ctx_new();
    if (!context) {
        error_errno(err, errno, "start ZeroMQ");
        return NULL;
    }
    zmq_ctx_set(context, ZMQ_MAX_SOCKETS, MAX_CHANNELS);
    transport *t = xalloc(sizeof *t);
    t->context = context;
    return t;
}

void transport_free(transport *t)
{
    if (!t)
        return;
    while (zmq_ctx_term(t->context) < 0 && errno == EINTR)
        continue;
    free(t);
}

void transport_warm_up(void)
{
    transport_free(transport_new(NULL));
}

static void set_option(channel *ch, int option, int value)
{
    zmq_setsockopt(ch->socket, option, &value, sizeof value);
}

static channel *channel_new(transport *t, session *s, channel_kind kind, int socket_type,
                            const channel_options *options, error *err)
{
    void *socket = zmq_socket(t->context, socket_type);
    if (!socket) {
        error_errno(err, errno, "make the %s socket", channel_name(kind));
        return NULL;
    }
    channel *ch = xalloc(sizeof *ch);
    *ch = (channel){.socket = socket, .session = s, .kind = kind};
    ch->log_fd = options->log_fd ? options->log_fd : STDERR_FILENO;
    zmq_getsockopt(socket, ZMQ_FD, &ch->fd, &(size_t){sizeof ch->fd});

    int limit = options->queue_limit ? options->queue_limit : DEFAULT_QUEUE_LIMIT;
    set_option(ch, ZMQ_SNDHWM, limit < 0 ? 0 : limit);
    set_option(ch, ZMQ_RCVHWM, limit < 0 ? 0 : limit);
    set_option(ch, ZMQ_LINGER, options->linger_ms);
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){MESSAGE_MAX_BYTES}, sizeof(int64_t));
    return ch;
}

static channel *attach(channel *ch, const connection_info *info, error *err)
{
    char endpoint[CONNECTION_ENDPOINT_SIZE];
    connection_endpoint(info, ch->kind, endpoint);
    while ((ch->bound ? zmq_bind : zmq_connect)(ch->socket, endpoint) < 0) {
        if (errno == EINTR)
            continue;
        error_set(err, ERR_UNAVAILABLE, "%s %s: %s", ch->bound ? "listen on" : "connect to",
                  endpoint, zmq_strerror(errno));
        channel_free(ch);
        return NULL;
    }
    return ch;
}

static bool protect(channel *ch, const connection_info *info, subscriber_gate *gate, error *err)
{
    if (!connection_is_encrypted(info))
        return !gate || subscriber_gate_guard(gate, ch->socket, err);
    return (zmq_setsockopt(ch->socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int)) == 0 &&
            zmq_setsockopt(ch->socket, ZMQ_CURVE_SECRETKEY, info->curve_secret_key,
                           CURVE_KEY_LEN + 1) == 0) ||
           error_set(err, ERR_INVALID, "curve_secretkey is not Z85, or libzmq lacks CurveZMQ");
}

channel *channel_bind(transport *t, session *s, const connection_info *info, channel_kind kind,
                      const channel_options *options, error *err)
{
    channel *ch =
        channel_new(t, s, kind, kind == CHANNEL_IOPUB ? ZMQ_XPUB : ZMQ_ROUTER, options, err);
    if (!ch)
        return NULL;
    ch->bound = true;
    if (!protect(ch, info, options->gate, err)) {
        channel_free(ch);
        return NULL;
    }
    if (options->listen_fd)
        set_option(ch, ZMQ_USE_FD, options->listen_fd);
    if (kind == CHANNEL_IOPUB) {
        set_option(ch, ZMQ_XPUB_VERBOSE, true);
        channel_set_lossy(ch, options->lossy);
    } else {
        set_option(ch, ZMQ_ROUTER_MANDATORY, true);
        /* A client that reconnects keeps its identity. */
        set_option(ch, ZMQ_ROUTER_HANDOVER, true);
    }
    return attach(ch, info, err);
}

channel *channel_connect(transport *t, session *s, const connection_info *info, channel_kind kind,
                         const channel_options *options, error *err)
{
    channel *ch =
        channel_new(t, s, kind, kind == CHANNEL_IOPUB ? ZMQ_SUB : ZMQ_DEALER, options, err);
    if (!ch)
        return NULL;
    set_option(ch, ZMQ_RECONNECT_IVL, RECONNECT_MS);
    set_option(ch, ZMQ_RECONNECT_IVL_MAX, RECONNECT_MAX_MS);
    if (kind == CHANNEL_IOPUB)
        zmq_setsockopt(ch->socket, ZMQ_SUBSCRIBE, "", 0);
    else if (options->identity)
        zmq_setsockopt(ch->socket, ZMQ_ROUTING_ID, options->identity, strlen(options->identity));
    return attach(ch, info, err);
}

void channel_free(channel *ch)
{
    if (!ch)
        return;
    zmq_close(ch->socket);
    free(ch);
}

void channel_set_lossy(channel *ch, bool lossy)
{
    set_option(ch, ZMQ_XPUB_NODROP, !lossy);
}

int channel_fd(const channel *ch)
{
    return ch->fd;
}

bool channel_has_input(channel *ch)
{
    int events = 0;
    while (zmq_getsockopt(ch->socket, ZMQ_EVENTS, &events, &(size_t){sizeof events}) < 0 &&
           errno == EINTR)
        continue;
    return events & ZMQ_POLLIN;
}

typedef struct {
    void *socket;
    const char *lent; /* a frame that is not copied, or NULL */
} sending;

/* Only a first frame can be refused, so a message is never torn, not even by a signal. */
static bool send_frame(void *data, span frame, bool last)
{
    const sending *s = data;
    int flags = ZMQ_DONTWAIT | (last ? 0 : ZMQ_SNDMORE);
    bool lends = frame.len > 0 && frame.data == s->lent;
    return TEMP_FAILURE_RETRY(
               (lends ? zmq_send_const : zmq_send)(s->socket, frame.data, frame.len, flags)) >= 0;
}

bool channel_send(channel *ch, const message_parts *parts, error *err)
{
    const char *name = channel_name(ch->kind);
    /* The peer would hang up on it. */
    if (message_parts_len(parts) > MESSAGE_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a message may have at most %d bytes",
                         MESSAGE_MAX_BYTES);
    /* The sender waits for one peer, and a second could still be reading afterwards. */
    bool lends = parts->content_stays && ch->welcome_count <= 1;
    sending s = {ch->socket, lends ? parts->content.data : NULL};
    if (frames_join(ch->session, parts, send_frame, &s))
        return true;
    if (errno == EAGAIN)
        return error_set(err, ERR_BUSY, "the peer on %s is not reading", name);
    if (errno == EHOSTUNREACH)
        return error_set(err, ERR_NOT_FOUND, "the peer on %s is not connected", name);
    return error_set(err, ERR_UNAVAILABLE, "send on %s: %s", name, zmq_strerror(errno));
}

bool channel_send_new(channel *ch, const char *type, const message_parts *parts,
                      char id[SESSION_ID_SIZE], error *err)
{
    AUTO_BUFFER buffer header = {0};
    session_write_header(ch->session, type, 0, &header, id);
    message_parts whole = *parts;
    whole.header = buffer_span(&header);
    return channel_send(ch, &whole, err);
}

bool channel_reply(channel *ch, const message *request, const char *type, span metadata,
                   span content, error *err)
{
    const message_parts *asked = message_get_parts(request);
    message_parts reply = {
        .routes = asked->routes,
        .route_count = asked->route_count,
        .parent = asked->header,
        .metadata = metadata,
        .content = content,
    };
    return channel_send_new(ch, type, &reply, NULL, err);
}

static void multipart_free(void *data)
{
    multipart *m = data;
    for (size_t i = 0; i < m->count; i++)
        zmq_msg_close(&m->owners[i]);
    free(m->owners);
    free(m->frames);
    free(m);
}

static bool receive_frame(channel *ch, zmq_msg_t *frame)
{
    while (zmq_msg_recv(frame, ch->socket, ZMQ_DONTWAIT) < 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}

static void multipart_take(multipart *m, zmq_msg_t *frame)
{
    if (m->count == FRAMES_MAX_COUNT) {
        m->overflowed = true;
        return;
    }
    if (m->count % USUAL_FRAME_COUNT == 0)
        m->owners = xrealloc(m->owners, (m->count + USUAL_FRAME_COUNT) * sizeof *m->owners);
    zmq_msg_init(&m->owners[m->count]);
    zmq_msg_move(&m->owners[m->count++], frame);
}

static multipart *receive_multipart(channel *ch)
{
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    if (!receive_frame(ch, &frame))
        return NULL;
    multipart *m = xalloc(sizeof *m);
    bool more;
    do {
        more = zmq_msg_more(&frame);
        multipart_take(m, &frame);
    } while (more && receive_frame(ch, &frame));
    zmq_msg_close(&frame);

    /* A small frame lies inside its zmq_msg_t, so its address is settled only now. */
    m->frames = xalloc(m->count * sizeof *m->frames);
    for (size_t i = 0; i < m->count; i++)
        m->frames[i] = (span){zmq_msg_data(&m->owners[i]), zmq_msg_size(&m->owners[i])};
    return m;
}

static message *accept_multipart(channel *ch, multipart *m, error *err)
{
    message_parts parts;
    span signature;
    if (m->overflowed) {
        error_set(err, ERR_TOO_LARGE, "a message may have at most %d frames", FRAMES_MAX_COUNT);
        return NULL;
    }
    if (!frames_split(ch->session, m->frames, m->count, &parts, &signature, err) ||
        (ch->bound && !session_refuse_replay(ch->session, signature, err)))
        return NULL;
    return message_wrap(&parts, multipart_free, m, err);
}

message *channel_receive_bounded(channel *ch, bool *gave_up)
{
    *gave_up = false;
    for (int dropped = 0; dropped < MAX_DROPS_PER_CALL; dropped++) {
        multipart *m = receive_multipart(ch);
        if (!m)
            return NULL;
        error err;
        message *msg = accept_multipart(ch, m, &err);
        if (msg)
            return msg;
        multipart_free(m);
        if (++ch->drop_count <= DROP_LOG_BURST || ch->drop_count % DROP_LOG_INTERVAL == 0)
            log_line(ch->log_fd, "warning", "message_dropped", "channel", channel_name(ch->kind),
                     "cause", err.message, NULL);
    }
    *gave_up = true;
    return NULL;
}

message *channel_receive(channel *ch)
{
    message *msg;
    bool gave_up;
    while (!(msg = channel_receive_bounded(ch, &gave_up)) && gave_up)
        continue;
    return msg;
}

static bool welcome(channel *ch, span subscription)
{
    if (subscription.len == 0 || subscription.data[0] != SUBSCRIBE)
        return false;
    ch->welcome_count++;
    span topic = span_after(subscription, 1);
    AUTO_BUFFER buffer content = {0};
    buffer_add_text(&content, "{\"subscription\":");
    json_text_quote(&content, topic);
    buffer_add_text(&content, "}");
    message_parts parts = {.routes = &topic, .route_count = 1, .content = buffer_span(&content)};
    return channel_send_new(ch, "iopub_welcome", &parts, NULL, NULL);
}

static bool echo(channel *ch, const multipart *m)
{
    for (size_t i = 0; i < m->count; i++) {
        if (!send_frame(&(sending){.socket = ch->socket}, m->frames[i], i + 1 == m->count))
            return false;
    }
    return true;
}

size_t channel_serve(channel *ch)
{
    size_t answered = 0;
    for (multipart *m; (m = receive_multipart(ch));) {
        answered += ch->kind == CHANNEL_IOPUB ? welcome(ch, m->frames[0]) : echo(ch, m);
        multipart_free(m);
    }
    return answered;
}
