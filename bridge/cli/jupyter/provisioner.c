#include "cli/jupyter/provisioner.h"

#include "base/alloc.h"
#include "cli/jupyter/kernel_sandbox.h"
#include "ipc/abstract_socket.h"

#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <sys/socket.h>

/* Jupyter looks every 3 s for a kernel that has died. */
enum { LISTENER_FD = 3, RESTART_WAIT_MS = 30 * 1000, DEATH_WAIT_MS = 5 * 1000 };

typedef enum {
    ENDED_SHUTDOWN,
    ENDED_RESTART,
    ENDED_LAUNCHER_KILLED,
    ENDED_SANDBOX_STOPPED,
    ENDED_NOT_STARTED,
} ending;

static bool is_own_user(int socket)
{
    struct ucred other;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) == 0 &&
           other.uid == geteuid();
}

static int accept_launcher(int wait_ms)
{
    while (poll(&(struct pollfd){LISTENER_FD, .events = POLLIN}, 1, wait_ms) > 0) {
        AUTO_FD int launcher = accept4(LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
        if (is_own_user(launcher))
            return TAKE_FD(launcher);
    }
    return -1;
}

static ending hear_proxy(int proxy, error *err)
{
    AUTO_JSON json_t *shutdown = frame_receive_json(proxy, PROVISIONER_MAX_FRAME_BYTES, NULL, err);
    if (shutdown)
        return json_is_true(json_object_get(shutdown, "restart")) ? ENDED_RESTART : ENDED_SHUTDOWN;
    error_set(err, ERR_UNAVAILABLE, "the sandbox was killed or hibernated, or the context deleted");
    return ENDED_SANDBOX_STOPPED;
}

static ending await_ending(const kernel_sandbox *k, int launcher, int proxy, error *err)
{
    struct pollfd both[] = {{proxy, .events = POLLIN}, {launcher, .events = POLLIN}};
    AUTO_FRAME frame f = {0};
    for (;;) {
        TEMP_FAILURE_RETRY(poll(both, ARRAY_LEN(both), -1));
        if (both[0].revents)
            return hear_proxy(proxy, err);
        if (!frame_receive(launcher, PROVISIONER_MAX_FRAME_BYTES, &f, err))
            return ENDED_LAUNCHER_KILLED;
        if (f.kind == FRAME_END)
            return ENDED_SHUTDOWN;
        kernel_sandbox_interrupt(k);
    }
}

static ending serve_launcher(kernel_sandbox *k, int launcher, error *err)
{
    AUTO_FRAME frame f = {0};
    connection_info info;
    if (!frame_receive(launcher, PROVISIONER_MAX_FRAME_BYTES, &f, err) ||
        !connection_parse(f.payload, &info, err))
        return ENDED_NOT_STARTED;
    AUTO_FD int proxy = kernel_sandbox_serve(k, &info, err);
    ending end = proxy < 0 ? ENDED_NOT_STARTED : await_ending(k, launcher, proxy, err);
    sockets_unlink(&info);
    /* The variables of a joined context are others' too, and go only on request. */
    k->owes_restart |=
        end == ENDED_RESTART || (end == ENDED_LAUNCHER_KILLED && kernel_sandbox_is_owner(k));
    return end;
}

static void provide(const cli_args *args)
{
    kernel_sandbox k = {.args = args};
    ending end = ENDED_NOT_STARTED;
    AUTO_FD int launcher = -1;
    while (end != ENDED_SHUTDOWN) {
        fd_close(&launcher);
        launcher = accept_launcher(end == ENDED_RESTART ? RESTART_WAIT_MS : DEATH_WAIT_MS);
        if (launcher < 0)
            break;
        error err = {0};
        end = serve_launcher(&k, launcher, &err);
        if (end == ENDED_RESTART)
            frame_send_json(launcher, FRAME_END, NULL, NULL, NULL);
        else if (end != ENDED_SHUTDOWN)
            frame_send_error(launcher, &err);
        if (!k.sandbox)
            break;
    }
    close(LISTENER_FD);
    kernel_sandbox_end(&k);
    if (end == ENDED_SHUTDOWN)
        frame_send_json(launcher, FRAME_END, NULL, NULL, NULL);
}

static bool start_provisioner(const cli_args *args, int listener)
{
    pid_t child = fork();
    if (child != 0)
        return child > 0;
    setsid();
    process_reset_signals();
    signal(SIGPIPE, SIG_IGN);
    if (process_place_fds((int[]){-1, -1, STDERR_FILENO, listener}, LISTENER_FD + 1))
        provide(args);
    _exit(0);
}

/* A restart keeps both the file and its key. Without the key, nobody can take the name first. */
static char *provisioner_name(const char *path, const connection_info *info)
{
    AUTO_FREE char *identity = xasprintf("%u %s %s", geteuid(), info->key, path);
    uint8_t hash[crypto_generichash_BYTES_MIN];
    char hex[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)identity, strlen(identity), NULL, 0);
    return xasprintf("cellbridge-kernel-%s", sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}

int provisioner_connect(const cli_args *args, const char *path, const connection_info *info,
                        error *err)
{
    AUTO_FREE char *name = provisioner_name(path, info);
    AUTO_FD int listener = abstract_socket_listen(name, 0);
    AUTO_FD int provisioner = abstract_socket_connect(name, 0);
    if (provisioner < 0 || (listener >= 0 && !start_provisioner(args, listener))) {
        error_errno(err, errno, "start the kernel's provisioner process");
        return -1;
    }
    if (!is_own_user(provisioner)) {
        error_set(err, ERR_DENIED, "another user's process holds the socket @%s", name);
        return -1;
    }
    return TAKE_FD(provisioner);
}
