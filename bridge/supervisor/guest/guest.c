#include "supervisor/guest/guest.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "ipc/frame.h"
#include "ipc/unix_socket.h"
#include "protocol/init.h"

#include <poll.h>

enum { INIT_ANSWER_MS = 5000 };

struct guest {
    uv_loop_t *loop;
    countdown_clock clock;
    const template *template;
    shim_link shim;
    sandbox_limits limits;
    int dir_fd;
    json_t *variables; /* the sandbox's own */
    transport *transport;
};

guest *guest_new(const template *t, shim_link shim, const json_t *request, uv_loop_t *loop,
                 error *err)
{
    int dir_fd = file_open_dir(AT_FDCWD, ".", err);
    if (dir_fd < 0)
        return NULL;
    guest *g = xalloc(sizeof *g);
    *g = (guest){.loop = loop,
                 .template = t,
                 .shim = shim,
                 .limits = sandbox_limits_from_json(json_object_get(request, "limits")),
                 .dir_fd = dir_fd,
                 .variables = json_incref(json_object_get(request, "env"))};
    countdown_clock_init(&g->clock, loop);
    return g;
}

json_t *guest_renew(guest *g, const json_t *request)
{
    AUTO_JSON json_t *before = guest_environment(g, NULL);
    g->limits = sandbox_limits_from_json(json_object_get(request, "limits"));
    json_decref(g->variables);
    g->variables = json_incref(json_object_get(request, "env"));
    json_t *changes = guest_environment(g, NULL);
    const char *name;
    json_t *value;
    json_object_foreach (before, name, value) {
        const json_t *now = json_object_get(changes, name);
        if (!now)
            json_object_set_new(changes, name, json_null());
        else if (json_equal(now, value))
            json_object_del(changes, name);
    }
    return changes;
}

json_t *guest_add_variables(guest *g, json_t *variables)
{
    json_t *added = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        if (!json_object_get(g->variables, name))
            json_object_set(added, name, value);
    }
    json_object_update(g->variables, added);
    return added;
}

uv_loop_t *guest_loop(const guest *g)
{
    return g->loop;
}

countdown_clock *guest_clock(guest *g)
{
    return &g->clock;
}

shim_link *guest_shim(guest *g)
{
    return &g->shim;
}

const template *guest_template(const guest *g)
{
    return g->template;
}

const sandbox_limits *guest_limits(const guest *g)
{
    return &g->limits;
}

int guest_dir_fd(const guest *g)
{
    return g->dir_fd;
}

transport *guest_transport(guest *g, error *err)
{
    if (!g->transport)
        g->transport = transport_new(err);
    return g->transport;
}

json_t *guest_environment(const guest *g, const json_t *defaults)
{
    const json_t *sources[] = {template_env(g->template), defaults, g->variables};
    json_t *env = json_object();
    for (size_t i = 0; i < ARRAY_LEN(sources); i++)
        json_object_update(env, (json_t *)sources[i]);
    return env;
}

bool guest_is_paused(const guest *g)
{
    return g->clock.is_paused;
}

int guest_connect_init(error *err)
{
    return unix_socket_connect(AT_FDCWD, INIT_SOCKET_NAME, err);
}

static bool ask_init(json_t *owned_request, error *err)
{
    AUTO_JSON json_t *request = owned_request;
    AUTO_FD int connection = guest_connect_init(err);
    if (connection < 0 || !frame_send_json(connection, FRAME_JSON, request, NULL, err))
        return false;
    if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, INIT_ANSWER_MS) != 1)
        return error_set(err, ERR_TIMEOUT, "init did not answer");
    AUTO_FRAME frame answer = {0};
    return frame_receive(connection, 8 * sizeof(error), &answer, err) &&
           (answer.kind == FRAME_END || frame_error(&answer, err));
}

bool guest_change_environment(json_t *changes, error *err)
{
    return ask_init(json_pack("{ss sO}", "op", "environment", "changes", changes), err);
}

bool guest_trust(const json_t *request, error *err)
{
    const char *certificate = json_get_string(request, "certificate");
    return !certificate ||
           ask_init(json_pack("{ss ss}", "op", "trust", "certificate", certificate), err) ||
           error_wrap(err, "install the bridge's certificate");
}

/* The socket does not block, and a request this small fits in its buffer. */
static void tell_init(json_t *owned_request)
{
    AUTO_JSON json_t *request = owned_request;
    error err;
    AUTO_FD int connection = guest_connect_init(&err);
    if (connection < 0 || !frame_send_json(connection, FRAME_JSON, request, NULL, &err))
        log_warning("init_not_reached", "op", json_get_string(request, "op"), "cause", err.message);
}

void guest_run(json_t *argv)
{
    tell_init(json_pack("{ss so}", "op", "spawn", "argv", argv));
}

void guest_signal_group(int64_t leader, int signal_number)
{
    tell_init(json_pack("{ss sI si sb}", "op", "signal", "pid", (json_int_t)leader, "signal",
                        signal_number, "group", true));
}
