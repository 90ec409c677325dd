#include "init/desktop.h"

#include "base/alloc.h"
#include "init/dial.h"
#include "ipc/abstract_socket.h"
#include "protocol/desktop.h"
#include "protocol/sandbox_variables.h"

#include <poll.h>
#include <sys/file.h>

enum { LONGEST_PAUSE_MS = 50 };

/* Whoever binds the name starts the program, so two calls at once start only one. */
static bool start_program(const init_call *call, error *err)
{
    AUTO_FD int listener = abstract_socket_listen(DESKTOP_SOCKET, 0);
    if (listener < 0)
        return errno == EADDRINUSE || error_errno(err, errno, "listen for the desktop");
    AUTO_JSON json_t *request =
        json_pack("{s[s] so ss}", "argv", DESKTOP_PROGRAM, "env",
                  account_environment(&call->user, NULL), "cwd", call->user.home);
    fd_list fds = {{-1, -1, -1, [DESKTOP_LISTENER_FD] = listener}, DESKTOP_LISTENER_FD + 1};
    child_spec spec = {.user = &call->user, .request = request, .fds = &fds};
    AUTO_CHILD child *program = child_start(call->state->children, &spec, err);
    if (!program && err->code == ERR_NOT_FOUND)
        return error_set(err, ERR_UNSUPPORTED,
                         "this cellbridge was built without its desktop program: run "
                         "make desktop-program");
    return program != NULL;
}

/* Another call may have bound the name and not listen yet. */
static int connect_to_program(const init_call *call, error *err)
{
    for (int pause_ms = 0; pause_ms < LONGEST_PAUSE_MS; pause_ms++) {
        int program = abstract_socket_connect(DESKTOP_SOCKET, 0);
        if (program >= 0 || !start_program(call, err))
            return program;
        poll(NULL, 0, pause_ms);
    }
    error_format(err, ERR_INTERNAL, "the desktop's program does not answer");
    return -1;
}

bool desktop_pass_on(init_call *call, error *err)
{
    if (!getenv(SANDBOX_VARIABLE_DESKTOP))
        return error_set(err, ERR_UNSUPPORTED, "this sandbox has no desktop");
    AUTO_FD int program = connect_to_program(call, err);
    if (program < 0 ||
        !frame_send_json(program, FRAME_JSON, call->opening, &(fd_list){{call->socket}, 1}, err))
        return false;
    fd_close(&call->socket);
    return true;
}

bool desktop_dial_stream(init_call *call, error *err)
{
    AUTO_FREE char *path =
        xasprintf(DESKTOP_STREAM_LOCK "%d", (int)json_get_integer(call->opening, "port", 0));
    AUTO_FD int lock = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return error_set(err, ERR_DENIED, "no stream runs on this port");
    return dial_port(call, err);
}
