#include "supervisor/supervisor.h"

#include "base/log.h"
#include "ipc/unix_socket.h"
#include "protocol/supervisor.h"
#include "supervisor/shutdown.h"
#include "supervisor/start_command.h"
#include "templates/layered_image.h"

#include <fcntl.h>
#include <signal.h>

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

static void serve(context_list *contexts, int listener)
{
    guest *g = context_list_guest(contexts);
    call_listen(listener, contexts);

    uv_poll_t init_watch = {.data = contexts};
    uv_poll_init(guest_loop(g), &init_watch, guest_shim(g)->socket);
    uv_poll_start(&init_watch, UV_DISCONNECT, on_init_ended);
    uv_signal_t terminate = {.data = contexts};
    uv_signal_init(guest_loop(g), &terminate);
    uv_signal_start(&terminate, on_terminate, SIGTERM);
    uv_run(guest_loop(g), UV_RUN_DEFAULT);
}

void supervisor_run(const template *t, shim_link shim, int connection, error *err)
{
    uv_loop_t loop;
    int failed = uv_loop_init(&loop);
    if (failed) {
        error_format_errno(err, -failed, "make an event loop");
        return;
    }
    AUTO_JSON json_t *request =
        frame_receive_json(connection, SUPERVISOR_MAX_REQUEST_BYTES, NULL, err);
    if (layered_image_is_in(json_object_get(request, "env")))
        t = layered_image_template(t, err);
    guest *g = request && t ? guest_new(t, shim, request, &loop, err) : NULL;
    bool saves_in_background = !json_is_false(json_object_get(request, "checkpoints"));
    bool fresh_seeds = json_is_true(json_object_get(request, "fresh_seeds"));
    int listener = g ? unix_socket_listen(AT_FDCWD, SUPERVISOR_SOCKET, err) : -1;
    context_list *contexts = listener >= 0 ? context_list_new(g, saves_in_background, err) : NULL;
    if (!contexts)
        return;
    context_list_start(contexts, fresh_seeds);
    fd_close(&guest_shim(g)->first_kernel);
    if (!shim_link_tell(guest_shim(g), SHIM_AWAIT_READY))
        shutdown_now(contexts, NULL, NULL, NULL);
    log_to_folder(g);
    if (!guest_trust(request, err))
        log_warning("authority_not_trusted", "cause", err->message);
    json_decref(TAKE(request));
    start_command_run(g);
    AUTO_JSON json_t *answer = json_pack("{ss*}", "lost_memory", shim.lost_memory);
    /* If the server has died, the next one may have looked for us before we listened. */
    if (!frame_send_json(connection, FRAME_END, answer, NULL, NULL))
        shutdown_now(contexts, NULL, NULL, NULL);
    close(connection);
    serve(contexts, listener);
}
