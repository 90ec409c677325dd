/* A guardian process owns the bridge, and clears it away when its socket to us closes. It has a
 * session of its own, so that happens even if we are killed. */
#include "cli/private_bridge.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/string_list.h"
#include "cli/self.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { OWNER_FD = 3, START_TIMEOUT_MS = 60000, START_POLL_MS = 1, LOG_TAIL_BYTES = 700 };

struct private_bridge {
    char *state_dir;
    pid_t guardian;
    int guardian_fd;
};

static bool explain_exit(int log_fd, error *err)
{
    char tail[LOG_TAIL_BYTES];
    off_t size = lseek(log_fd, 0, SEEK_END);
    ssize_t len =
        pread(log_fd, tail, sizeof tail, size > LOG_TAIL_BYTES ? size - LOG_TAIL_BYTES : 0);
    return error_set(err, ERR_UNAVAILABLE, "it ended, saying:\n%.*s", len > 0 ? (int)len - 1 : 0,
                     tail);
}

static bool await_listening(pid_t server, const char *state_dir, int log_fd, error *err)
{
    AUTO_FREE char *url_path = xasprintf("%s/url", state_dir);
    AUTO_FD int pidfd = process_open(server);
    int64_t deadline_ms = clock_monotonic_ms() + START_TIMEOUT_MS;
    while (access(url_path, F_OK) != 0) {
        if (process_await(pidfd, START_POLL_MS))
            return explain_exit(log_fd, err);
        if (clock_monotonic_ms() > deadline_ms)
            return error_set(err, ERR_TIMEOUT, "it was not ready after a minute");
    }
    return true;
}

static char **serve_words(const char *state_dir, private_bridge_use use, const json_t *mounts)
{
    AUTO_JSON json_t *words =
        json_pack("[ssssso]", "serve", "--listen=127.0.0.1:0", "--preload=none", "--quiet",
                  "--state-dir", json_string_nocheck(state_dir));
    if (use == FOR_ONE_KERNEL)
        json_array_append_new(words, json_string("--no-zygote"));
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *folder = json_get_string(json_array_get(mounts, i), "hostPath");
        json_array_append_new(words, json_sprintf("--allow-mount=%s", folder));
    }
    return string_list_from_array(words);
}

static pid_t start_server(const char *state_dir, char *const *words, error *err)
{
    AUTO_FREE char *log_path = xasprintf("%s/serve.log", state_dir);
    AUTO_FD int log_fd = open(log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log_fd < 0) {
        error_format_errno(err, errno, "create %s", log_path);
        return -1;
    }
    pid_t server = self_start(SELF_SERVER, (const char *const *)words, log_fd, err);
    if (server > 0)
        await_listening(server, state_dir, log_fd, err);
    return server;
}

static void guard(const char *state_dir, char *const *serve)
{
    unsetenv("CELLBRIDGE_API_KEY");
    error outcome = {0};
    pid_t server = start_server(state_dir, serve, &outcome);
    send(OWNER_FD, &outcome, sizeof outcome, MSG_NOSIGNAL);

    char unused;
    while (recv(OWNER_FD, &unused, 1, 0) < 0 && errno == EINTR)
        ;
    if (server > 0) {
        const char *words[] = {"stop", "--kill", "--state-dir", state_dir, NULL};
        self_run(SELF_SERVER, words, -1, NULL);
        kill(server, SIGKILL);
        waitpid(server, NULL, 0);
    }
    file_remove_tree(AT_FDCWD, state_dir, NULL);
}

static bool start_guardian(private_bridge *bridge, char *const *serve, error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(err, errno, "make a socket pair");
    bridge->guardian_fd = ends[0];
    bridge->guardian = fork();
    if (bridge->guardian == 0) {
        setsid();
        if (process_place_fds((int[]){-1, -1, -1, ends[1]}, OWNER_FD + 1))
            guard(bridge->state_dir, serve);
        _exit(0);
    }
    fd_close(&ends[1]);
    if (bridge->guardian < 0)
        return error_errno(err, errno, "fork");
    if (TEMP_FAILURE_RETRY(recv(bridge->guardian_fd, err, sizeof *err, 0)) != sizeof *err)
        return error_set(err, ERR_INTERNAL, "its guardian process ended");
    return err->code == ERR_NONE;
}

private_bridge *private_bridge_start(private_bridge_use use, const json_t *mounts, error *err)
{
    /* Not /tmp, which is often memory: a sandbox's files belong on disk. */
    const char *parent = getenv("TMPDIR");
    AUTO_FREE char *dir =
        xasprintf("%s/cellbridge-XXXXXX", parent && *parent ? parent : "/var/tmp");
    if (!mkdtemp(dir)) {
        error_format_errno(err, errno, "make %s for a private bridge", dir);
        return NULL;
    }
    private_bridge *bridge = xalloc(sizeof *bridge);
    *bridge = (private_bridge){.state_dir = TAKE(dir), .guardian_fd = -1};
    AUTO_STRING_LIST char **serve = serve_words(bridge->state_dir, use, mounts);
    if (start_guardian(bridge, serve, err))
        return bridge;
    error_prefix(err, "start a private bridge");
    private_bridge_free(bridge);
    return NULL;
}

const char *private_bridge_state_dir(const private_bridge *bridge)
{
    return bridge->state_dir;
}

void private_bridge_free(private_bridge *bridge)
{
    if (!bridge)
        return;
    fd_close(&bridge->guardian_fd);
    if (bridge->guardian > 0)
        TEMP_FAILURE_RETRY(waitpid(bridge->guardian, NULL, 0));
    else
        rmdir(bridge->state_dir);
    free(bridge->state_dir);
    free(bridge);
}
