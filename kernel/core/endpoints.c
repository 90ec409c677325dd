#include "core/endpoints.h"

#include "base/file.h"
#include "base/log.h"
#include "jupyter/spool.h"

#include <sched.h>
#include <sodium.h>

enum { MAX_FILE_LEN = 64 * 1024, LINGER_MS = 1000 };

static bool read_connection_file(const char *path, connection_info *info, error *err)
{
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, path, MAX_FILE_LEN, &text, err))
        return false;
    return connection_parse(buffer_span(&text), info, err) ||
           error_wrap(err, "connection file %s", path);
}

static bool bind_channels(endpoints *e, const connection_info *info, bool bridged, error *err)
{
    if (!subscriber_gate_open(&e->gate, e->transport, info, e->log_fd, err))
        return false;
    for (int kind = 0; kind < CHANNEL_COUNT; kind++) {
        channel_options options = {.linger_ms = LINGER_MS, .log_fd = e->log_fd};
        options.gate = kind == CHANNEL_IOPUB ? e->gate : NULL;
        if (bridged) {
            options.listen_fd = BRIDGED_FIRST_CHANNEL_FD + kind;
            /* The spool is the bound, and the supervisor is never given up on. */
            options.queue_limit = kind == CHANNEL_IOPUB ? -1 : 0;
        }
        e->channels[kind] = channel_bind(e->transport, e->session, info, kind, &options, err);
        if (!e->channels[kind])
            return false;
    }
    return true;
}

/* ZeroMQ starts its threads with the first socket, and they inherit our scheduling policy. Under
 * SCHED_BATCH they do not cut in at each message, so a busy processor sends several in one turn.
 * ZeroMQ's own option for this aborts where the call is refused. */
static bool bind_with_batch_threads(endpoints *e, const connection_info *info, bool bridged,
                                    error *err)
{
    const struct sched_param none = {0};
    bool switched =
        sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &none) == 0;
    bool bound = bind_channels(e, info, bridged, err);
    if (switched)
        sched_setscheduler(0, SCHED_OTHER, &none);
    return bound;
}

bool endpoints_open(endpoints *e, const kernel_options *options, int log_fd, error *err)
{
    connection_info info;
    if (!read_connection_file(options->connection_file, &info, err))
        return false;
    e->log_fd = log_fd;
    e->session = session_new(info.key);
    sodium_memzero(info.key, sizeof info.key);
    e->transport = transport_new(err);
    return e->transport && bind_with_batch_threads(e, &info, options->bridged, err);
}

void endpoints_close(endpoints *e)
{
    for (int kind = 0; kind < CHANNEL_COUNT; kind++)
        channel_free(e->channels[kind]);
    subscriber_gate_free(e->gate);
    transport_free(e->transport);
    session_free(e->session);
    *e = (endpoints){0};
}

void endpoints_reply(const endpoints *e, channel_kind kind, const message *request, span metadata,
                     span content)
{
    char type[MESSAGE_ID_SIZE];
    error err;
    if (message_reply_type(request, type) &&
        !channel_reply(e->channels[kind], request, type, metadata, content, &err))
        log_line(e->log_fd, "warning", "reply_dropped", "type", type, "cause", err.message, NULL);
}
