#include "supervisor/supervisor.h"

#include "base/log.h"
#include "ipc/unix_socket.h"
#include "sandbox/disk_bar.h"
#include "supervisor/protocol.h"
#include "supervisor/shutdown.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

/* For a flood that the resource watch is too late for: it costs one sandbox, and not the host. */
#define MAX_MEMORY_BYTES (4 * GIB)

static void limit_own_memory(void)
{
#ifndef __SANITIZE_ADDRESS__
    setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_MEMORY_BYTES, MAX_MEMORY_BYTES});
#endif
}

static void log_to_folder(const guest *g)
{
    AUTO_FD int fd =
        openat(guest_dir_fd(g), SUPERVISOR_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd >= 0)
        dup2(fd, STDERR_FILENO);
}

static void on_init_ended(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    log_error("init_ended");
    shutdown_now(poll->data,
                 "The sandbox's processes were killed before this cell ended. The context goes "
                 "back to its checkpoint.",
                 NULL, NULL);
}

static void on_terminate(uv_signal_t *handle, int signal_number)
{
    (void)signal_number;
    shutdown_now(handle->data,
                 "The sandbox was shut down before this cell ended. The context goes back to its "
                 "checkpoint.",
                 NULL, NULL);
}

static void run_start_command(const guest *g)
{
    const char *command = template_start_command(guest_template(g));
    if (command && disk_bar_check(guest_dir_fd(g), NULL))
        guest_run(g, json_pack("[ssss]", "/bin/bash", "-l", "-c", command));
}

static void serve(roster *r, int listener)
{
    guest *g = roster_guest(r);
    log_to_folder(g);
    run_start_command(g);
    limit_own_memory();
    call_listen(listener, r);

    uv_poll_t init_watch = {.data = r};
    uv_poll_init(guest_loop(g), &init_watch, enclosure_pidfd(guest_enclosure(g)));
    uv_poll_start(&init_watch, UV_READABLE, on_init_ended);
    uv_signal_t terminate = {.data = r};
    uv_signal_init(guest_loop(g), &terminate);
    uv_signal_start(&terminate, on_terminate, SIGTERM);
    uv_run(guest_loop(g), UV_RUN_DEFAULT);
}

static roster *start(const realm_seat *seat, save_turns *turns, int connection, uv_loop_t *loop,
                     int *listener, error *err)
{
    AUTO_JSON json_t *request =
        frame_receive_json(connection, SUPERVISOR_MAX_REQUEST_BYTES, NULL, err);
    guest *g = request ? guest_start(seat, request, loop, err) : NULL;
    if (!g)
        return NULL;
    bool saves_in_background = !json_is_false(json_object_get(request, "checkpoints"));
    *listener = unix_socket_listen(guest_dir_fd(g), SUPERVISOR_SOCKET, err);
    roster *r = *listener >= 0 ? roster_new(g, saves_in_background ? turns : NULL, err) : NULL;
    if (!r)
        guest_stop(g);
    return r;
}

int supervisor_main(const realm_seat *seat, save_turns *turns, int connection_fd)
{
    AUTO_FD int connection = connection_fd;
    /* One worker syncs while the other measures the disk. The default is four. */
    setenv("UV_THREADPOOL_SIZE", "2", 1);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    process_raise_file_limit();

    error err;
    uv_loop_t loop;
    int listener = -1;
    int failed = uv_loop_init(&loop);
    if (failed)
        error_format_errno(&err, -failed, "make an event loop");
    roster *r = failed ? NULL : start(seat, turns, connection, &loop, &listener, &err);
    if (!r) {
        frame_send_error(connection, &err);
        return EXIT_FAILURE;
    }
    roster_start(r);
    bool is_whole = enclosure_complete(guest_enclosure(roster_guest(r)), &err);
    if (!is_whole)
        frame_send_error(connection, &err);
    /* If the server has died, the next one may have looked for us before we listened. */
    if (!is_whole || !frame_send_json(connection, FRAME_END, NULL, NULL, NULL))
        shutdown_now(r, NULL, NULL, NULL);
    fd_close(&connection);
    serve(r, listener);
    return EXIT_FAILURE;
}
