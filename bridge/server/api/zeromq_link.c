/* Gives a program on this machine a link to a context, for ZeroMQ clients. See protocol/zeromq.h.
 *
 * The link is opened here first, since a bare connection would let the caller make any call of the
 * supervisor. The server binds nothing on a caller's behalf. */
#include "base/alloc.h"
#include "base/id.h"
#include "ipc/abstract_socket.h"
#include "protocol/jupyter_link.h"
#include "protocol/zeromq.h"
#include "server/api/api.h"
#include "server/api/proxy/tunnel.h"
#include "server/api/stream_call.h"
#include "server/sandboxes/call.h"

#include <sys/socket.h>
#include <uuid/uuid.h>

static bool send_to_program(const json_t *body, int link, error *err)
{
    AUTO_FREE char *address = xasprintf(ZEROMQ_SOCKET_PREFIX "%s", json_get_string(body, "name"));
    AUTO_FD int program = abstract_socket_connect(address, SOCK_NONBLOCK);
    if (program < 0)
        return error_set(err, ERR_INVALID,
                         "ZeroMQ clients must be on the bridge's own machine, and outside any "
                         "container that it is in; from elsewhere use the gateway API (%s)",
                         strerror(errno));
    AUTO_JSON json_t *proof = json_pack("{s:s}", "secret", json_get_string(body, "secret"));
    return frame_send_json(program, FRAME_JSON, proof, &(fd_list){{link}, 1}, err);
}

/* A team's link passes through the server, so that it can be cut when the key ends. */
static bool keep_hold_of(const api_request *request, int *link, error *err)
{
    int ends[2];
    if (team_is_operator(key_team(request->key)))
        return true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "make a socket");
    http_tag_socket(request->http, ends[0]);
    tunnel_join(request->api->loop, ends[0], TAKE_VALUE(*link, ends[1]));
    return key_check_live(request->key, err);
}

static void on_open(void *owner, int socket, const json_t *answer)
{
    api_request *request = owner;
    AUTO_FD int link = socket;
    const char *context_id = json_get_string(answer, "context_id");
    uuid_t unused;
    error err;
    if (!context_id || uuid_parse(context_id, unused) != 0)
        api_refuse(request, ERR_UNSUPPORTED,
                   "this sandbox's supervisor named no context: hibernate and resume the sandbox "
                   "to bring it up to date");
    else if (!keep_hold_of(request, &link, &err) || !send_to_program(request->body, link, &err))
        api_fail(request, &err);
    else
        api_reply(request, 200, json_pack("{s:s}", "context_id", context_id));
}

static void on_disconnect(void *data)
{
    api_request *request = data;
    stream_call_free(request->state);
    http_abort(request->http);
}

static bool check_digits(const json_t *body, const char *key, size_t count, error *err)
{
    return id_is_hex(json_get_string(body, key), count) ||
           error_set(err, ERR_INVALID, "%s must be %zu hex digits", key, count);
}

static bool check_request(const json_t *body, error *err)
{
    static const char *const known[] = {"name", "secret", "held", "context_id", "language", NULL};
    return check_digits(body, "name", ZEROMQ_NAME_DIGITS, err) &&
           check_digits(body, "secret", ZEROMQ_SECRET_DIGITS, err) &&
           api_check_fields(body, known, err);
}

static void open_link(api_request *request)
{
    static const stream_call_handlers handlers = {on_open, stream_call_fail_request};
    static const http_events waiting = {.on_disconnect = on_disconnect};
    const json_t *body = request->body;
    error err;
    int socket = check_request(body, &err)
                     ? sandbox_connect(request->sandbox, SANDBOX_SUPERVISOR, &err)
                     : -1;
    if (socket < 0) {
        api_fail(request, &err);
        return;
    }
    AUTO_JSON json_t *call =
        json_pack("{s:s, s:s, s:O*, s:O*, s:O*}", "op", OP_JUPYTER_LINK, "framing", "routed",
                  "context_id", json_object_get(body, "context_id"), "language",
                  json_object_get(body, "language"), "held", json_object_get(body, "held"));
    request->state = stream_call_start(request->api->loop, socket, call, &handlers, request);
    http_watch(request->http, &waiting, request);
}

static const api_route routes[] = {
    {"POST", "/contexts/sockets", open_link, .access = ACCESS_SANDBOX},
};

API_SURFACE(routes);
