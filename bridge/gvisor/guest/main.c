/* gvisor-guest, the PID 1 of gVisor. It answers guest_calls.h, and is the supervisor's shim. The
 * sandbox's code runs in pid and mount namespaces beneath it, and cannot see it, its relay, the
 * zygotes or the supervisor. It ends when the supervisor does, and that ends gVisor. */
#include "base/alloc.h"
#include "base/file.h"
#include "gvisor/guest/children.h"
#include "gvisor/guest/group.h"
#include "gvisor/guest/memory_watch.h"
#include "gvisor/guest/programs.h"
#include "gvisor/guest_calls.h"
#include "gvisor/relay.h"
#include "ipc/json_file.h"
#include "ipc/unix_socket.h"
#include "protocol/monitor.h"
#include "protocol/shim.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum { RELAY_EXIT_MS = 2000 };

typedef struct {
    children children;
    memory_watch memory;
    int relay; /* its control socket */
    int relay_pidfd;
    int init_pidfd;
    int first_kernel;
    int supervisor; /* its channel; -1 until it is started */
    json_t *launch;
    bool is_frozen;
} guest;

static bool freeze(guest *g, const json_t *request, error *err)
{
    bool sandbox = json_is_true(json_object_get(request, "sandbox"));
    bool supervisor = json_is_true(json_object_get(request, "supervisor"));
    bool is_done = group_freeze(GROUP_SANDBOX, sandbox, err);
    g->is_frozen = is_done && sandbox;
    return is_done && group_freeze(GROUP_SUPERVISOR, supervisor, err);
}

static bool launch(guest *g, json_t *request, error *err)
{
    bool is_first = g->children.init == 0;
    if (!children_launch(&g->children, request, err))
        return false;
    sandbox_limits limits = sandbox_limits_from_json(json_object_get(request, "limits"));
    g->memory.memory_mb = limits.memory_mb;
    if (!is_first)
        return freeze(g, NULL, err);
    g->first_kernel = children_fork_kernel(&g->children);
    g->init_pidfd = process_open(g->children.init);
    g->launch = json_incref(request);
    memory_watch_start(&g->memory, g->children.init);
    return true;
}

static void answer_host(guest *g, int call)
{
    error err = {0};
    AUTO_JSON json_t *request = frame_receive_json(call, 2 * MONITOR_MAX_REQUEST_BYTES, NULL, &err);
    span op = span_of(json_get_string(request, "op") ?: "");
    if (span_is(op, GUEST_AWAIT_ZYGOTES))
        children_await_zygotes(&g->children);
    bool is_done = span_is(op, GUEST_LAUNCH)   ? launch(g, request, &err)
                   : span_is(op, GUEST_FREEZE) ? freeze(g, request, &err)
                                               : request != NULL;
    gvisor_answer(call, is_done, &err);
}

static bool take_stream(guest *g)
{
    char request;
    AUTO_FD_LIST fd_list fds = {0};
    if (unix_socket_receive(g->relay, &request, 1, &fds) != 1)
        return false;
    if (request == RELAY_GUEST) {
        answer_host(g, fds.fds[0]);
        return true;
    }
    AUTO_FD int first_kernel = TAKE_FD(g->first_kernel);
    g->supervisor = children_start_supervisor(&g->children, g->launch, fds.fds[0], first_kernel,
                                              g->memory.events);
    return g->supervisor >= 0;
}

static int measure_disk(void)
{
    struct statvfs space = {0};
    int ends[2];
    if (statvfs(GUEST_SANDBOX, &space) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    disk_measurement m = {.total_bytes = (space.f_blocks - space.f_bfree) * space.f_frsize};
    file_write_all(ends[1], (span){(const char *)&m, sizeof m}, NULL);
    close(ends[1]);
    return ends[0];
}

/* The other requests are for limits that nothing else enforces, or for sharing a host's turns. */
static bool answer_supervisor(const guest *g)
{
    char request;
    if (unix_socket_receive(g->supervisor, &request, 1, NULL) != 1)
        return false;
    if (request == SHIM_KILL_PROCESSES && !group_kill_all(GROUP_SANDBOX, g->children.init))
        kill(g->children.init, SIGKILL);
    AUTO_FD int fd = request == SHIM_FORK_KERNEL    ? children_fork_kernel(&g->children)
                     : request == SHIM_MEASURE_DISK ? measure_disk()
                                                    : -1;
    return unix_socket_send(g->supervisor, (span){(const char *)&(uint64_t){0}, sizeof(uint64_t)},
                            SPAN(""), &(fd_list){{fd}, fd >= 0}) > 0;
}

static void serve(guest *g)
{
    for (bool goes_on = true; goes_on;) {
        struct pollfd events[] = {
            {g->relay, POLLIN, 0}, {g->supervisor, POLLIN, 0}, {g->init_pidfd, POLLIN, 0}};
        poll(events, ARRAY_LEN(events), g->is_frozen ? -1 : memory_watch_look(&g->memory));
        goes_on = (!events[0].revents || take_stream(g)) &&
                  (!events[1].revents || answer_supervisor(g)) && !events[2].revents;
    }
    /* The supervisor gets a moment to tell its callers, and the relay to pass that on. */
    shutdown(g->supervisor, SHUT_RDWR);
    close(g->relay);
    process_await(g->relay_pidfd, RELAY_EXIT_MS);
}

static bool start_relay(guest *g, error *err)
{
    AUTO_FD int theirs = -1;
    if (!unix_socket_message_pair(&g->relay, &theirs, err))
        return false;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, errno, "start the relay");
    if (pid == 0) {
        int fds[] = {STDIN_FILENO, STDOUT_FILENO, -1, theirs};
        _exit(!process_place_fds(fds, ARRAY_LEN(fds)) || chdir(GUEST_FOLDER) < 0 ||
              !relay_run(&(relay_ends){true, .in = 0, .out = 1, .control = 3, .folder = AT_FDCWD}));
    }
    g->relay_pidfd = process_open(pid);
    return true;
}

static bool boot(guest *g, const char *own_path, error *err)
{
    if (!programs_move_to_memory(own_path, err) || !groups_make(err))
        return false;
    AUTO_JSON json_t *manifest =
        json_file_read_at(AT_FDCWD, GUEST_MANIFEST, TEMPLATE_MAX_MANIFEST_LEN, err);
    g->children.template = manifest ? template_from_manifest("", manifest, err) : NULL;
    return g->children.template && children_start_zygotes(&g->children, err) && start_relay(g, err);
}

int main(int argc, char **argv)
{
    if (argc != 1 || getpid() != 1) {
        fputs("This program is started by `cellbridge serve`.\n", stderr);
        return 2;
    }
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    process_raise_file_limit();
    guest g = {.init_pidfd = -1, .first_kernel = -1, .supervisor = -1};
    error err = {0};
    if (!boot(&g, argv[0], &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    serve(&g);
    return 0;
}
