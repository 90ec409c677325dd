/* Introduces a program on this machine to a sandbox's supervisor, so that it can hand over the
 * sockets for ZeroMQ clients. The server itself binds nothing on a caller's behalf. */
#include "api/relay.h"
#include "base/alloc.h"
#include "ipc/abstract_socket.h"
#include "supervisor/jupyter/protocol.h"

#include <sys/socket.h>

static int connect_to_program(const char *name, error *err)
{
    AUTO_FREE char *address = xasprintf(JUPYTER_FRONT_NAME_PREFIX "%s", name);
    int fd = abstract_socket_connect(address, SOCK_NONBLOCK);
    if (fd < 0)
        error_set(err, ERR_INVALID,
                  "ZeroMQ clients must be on the bridge's own machine, and outside any container "
                  "that it is in; from elsewhere use the gateway API (%s)",
                  strerror(errno));
    return fd;
}

static void send_connection(relay *r, frame *ready)
{
    (void)ready;
    error err;
    const char *name = json_get_string(relay_request(r)->body, "name");
    AUTO_FD_LIST fd_list program = {.fds = {connect_to_program(name, &err)}, .count = 1};
    if (program.fds[0] < 0 || !peer_send_fds(relay_peer(r), FRAME_END, NULL, &program, &err))
        relay_fail(r, &err);
}

static bool check_request(const json_t *body, error *err)
{
    static const char *const known[] = {"name", "secret", "held", "context_id", "language", NULL};
    const char *name = json_get_string(body, "name");
    if (!name || strlen(name) != JUPYTER_FRONT_NAME_DIGITS ||
        name[strspn(name, "0123456789abcdef")])
        return error_set(err, ERR_INVALID, "name must be %d hex digits", JUPYTER_FRONT_NAME_DIGITS);
    return api_check_fields(body, known, err);
}

static void introduce(api_request *request)
{
    static const relay_style style = {.on_json = send_connection};
    error err;
    if (!check_request(request->body, &err)) {
        api_fail(request, &err);
        return;
    }
    json_t *call = json_copy(request->body);
    json_object_set_new(call, "op", json_string(OP_JUPYTER_FRONT));
    relay_start(request, &style, call);
}

static const api_route routes[] = {
    {"POST", "/contexts/sockets", introduce, .access = ACCESS_SANDBOX},
};

API_SURFACE(routes);
