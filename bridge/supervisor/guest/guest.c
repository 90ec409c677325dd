#include "supervisor/guest/guest.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "init/protocol.h"
#include "ipc/frame.h"
#include "ipc/unix_socket.h"

#include <poll.h>
#include <signal.h>
#include <sys/file.h>

enum { LOCK_WAIT_MS = 5000, LOCK_RETRY_MS = 2 };

struct guest {
    uv_loop_t *loop;
    countdown_clock clock;
    const template *template;
    enclosure *enclosure;
    sandbox_limits limits;
    char *dir;
    int dir_fd;
    json_t *variables; /* the sandbox's own */
    transport *transport;
};

/* Two sandboxes on one upper layer would ruin it. The last supervisor may still be leaving. */
static bool lock_folder(const guest *g, error *err)
{
    for (int waited_ms = 0; flock(g->dir_fd, LOCK_EX | LOCK_NB) < 0; waited_ms += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK)
            return error_errno(err, errno, "lock %s", g->dir);
        if (waited_ms >= LOCK_WAIT_MS)
            return error_set(err, ERR_CONFLICT, "another supervisor holds %s", g->dir);
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    return true;
}

static bool start_enclosure(guest *g, const realm_seat *seat, const json_t *request, error *err)
{
    g->dir_fd = file_open_dir(AT_FDCWD, g->dir, err);
    if (g->dir_fd < 0 || !lock_folder(g, err))
        return false;
    AUTO_FD int init_listener = unix_socket_listen(g->dir_fd, INIT_SOCKET_NAME, err);
    if (init_listener < 0)
        return false;
    AUTO_JSON json_t *env = guest_environment(g, NULL);
    enclosure_spec spec = {
        .id = json_get_string(request, "id"),
        .dir = g->dir,
        .uid_slot = (uint32_t)json_get_integer(request, "uid_slot", 0),
        .limits = g->limits,
        .env = env,
        .network = json_object_get(request, "network"),
        .init_listener = init_listener,
    };
    g->enclosure = enclosure_start(seat, &spec, err);
    return g->enclosure != NULL;
}

guest *guest_start(const realm_seat *seat, const json_t *request, uv_loop_t *loop, error *err)
{
    const char *dir = json_get_string(request, "dir");
    if (!dir || !json_get_string(request, "id")) {
        error_format(err, ERR_INVALID, "a start call needs an id and a dir");
        return NULL;
    }
    guest *g = xalloc(sizeof *g);
    *g = (guest){.loop = loop,
                 .template = realm_seat_template(seat),
                 .limits = sandbox_limits_from_json(json_object_get(request, "limits")),
                 .dir = xstrdup(dir),
                 .variables = json_incref(json_object_get(request, "env"))};
    if (!start_enclosure(g, seat, request, err)) {
        fd_close(&g->dir_fd);
        json_decref(g->variables);
        free(g->dir);
        free(g);
        return NULL;
    }
    countdown_clock_init(&g->clock, loop);
    return g;
}

void guest_stop(guest *g)
{
    enclosure_free(TAKE(g->enclosure));
}

uv_loop_t *guest_loop(const guest *g)
{
    return g->loop;
}

countdown_clock *guest_clock(guest *g)
{
    return &g->clock;
}

enclosure *guest_enclosure(const guest *g)
{
    return g->enclosure;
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
    const json_t *layers[] = {template_env(g->template), defaults, g->variables};
    json_t *env = json_object();
    for (size_t i = 0; i < ARRAY_LEN(layers); i++)
        json_object_update(env, (json_t *)layers[i]);
    return env;
}

bool guest_set_paused(guest *g, bool paused, error *err)
{
    if (paused != guest_is_paused(g) && !enclosure_freeze(g->enclosure, paused, err))
        return false;
    countdown_clock_pause(&g->clock, paused);
    return true;
}

bool guest_is_paused(const guest *g)
{
    return g->clock.is_paused;
}

int guest_connect_init(const guest *g, error *err)
{
    return unix_socket_connect(g->dir_fd, INIT_SOCKET_NAME, err);
}

/* The socket does not block, and a request this small fits in its buffer. */
static void tell_init(const guest *g, json_t *owned_request)
{
    AUTO_JSON json_t *request = owned_request;
    error err;
    AUTO_FD int connection = guest_connect_init(g, &err);
    if (connection < 0 || !frame_send_json(connection, FRAME_JSON, request, NULL, &err))
        log_warning("init_not_reached", "op", json_get_string(request, "op"), "cause", err.message);
}

void guest_run(const guest *g, json_t *argv)
{
    tell_init(g, json_pack("{ss so}", "op", "spawn", "argv", argv));
}

void guest_signal_group(const guest *g, int64_t leader, int signal_number)
{
    tell_init(g, json_pack("{ss sI si sb}", "op", "signal", "pid", (json_int_t)leader, "signal",
                           signal_number, "group", true));
}
