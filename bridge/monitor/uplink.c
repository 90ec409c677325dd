#include "monitor/uplink.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/privilege.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/bare_root.h"
#include "isolation/linux/mounts.h"
#include "isolation/linux/netdev.h"
#include "protocol/network.h"
#include "protocol/network_report.h"

#include <grp.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { RETRY_MS = 1000, ANSWER_TIMEOUT_S = 10, MAX_ANSWER_LEN = 2 * sizeof(error) };

uplink uplink_for(const instance *inst, uint32_t uid)
{
    return (uplink){inst, uid, .tap = -1, .program = -1, .control = -1, .report = -1};
}

typedef struct {
    int netns;
    int tap;
    error *err;
} tap_order;

/* On a thread, because an ordinary user could never return to the host's network. */
static void *make_tap_inside(void *argument)
{
    tap_order *order = argument;
    if (setns(order->netns, CLONE_NEWNET) < 0) {
        error_errno(order->err, errno, "enter the network");
        return NULL;
    }
    AUTO_FD int tap = netdev_new_tap(order->err);
    if (tap >= 0 && netdev_configure_tap(order->err))
        order->tap = TAKE_FD(tap);
    return NULL;
}

static bool make_tap(uplink *u, error *err)
{
    tap_order order = {u->instance->target.namespaces[ZYGOTE_NS_NET], -1, err};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, make_tap_inside, &order);
    if (failure)
        return error_errno(err, failure, "start a thread");
    pthread_join(thread, NULL);
    u->tap = order.tap;
    return u->tap >= 0;
}

/* It sees its libraries, and the folder in which the host replaces its resolver's settings. */
static bool enter_program_root(error *err)
{
    AUTO_FREE char *settings = realpath("/etc/resolv.conf", NULL);
    const char *paths[] = {"/usr", "/lib", "/lib64", "/etc", settings ? dirname(settings) : "/etc"};
    bare_mount mounts[ARRAY_LEN(paths)];
    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        mounts[i] = (bare_mount){paths[i], mounts_open_read_only(paths[i], NULL)};
    return bare_root_enter(mounts, ARRAY_LEN(mounts), err);
}

static void become_program(const uplink *u, int control, error *err)
{
    const keeper_setup *setup = u->instance->setup;
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    AUTO_FD int members = cgroup_open_for_helper(u->instance->cgroup, err);
    if (members < 0 || !file_write_all(members, SPAN("0"), err) || !enter_program_root(err) ||
        (setup->config->is_root && setgroups(0, NULL) < 0 &&
         !error_errno(err, errno, "leave groups")) ||
        !privilege_drop(u->uid, u->uid, 0, err))
        return;
    int fds[] = {null,
                 null,
                 STDERR_FILENO,
                 [NETWORK_TAP_FD] = u->tap,
                 [NETWORK_CONTROL_FD] = control,
                 [NETWORK_REPORT_FD] = u->report};
    process_exec(setup->network_program, NETWORK_PROGRAM, fds, ARRAY_LEN(fds), (char *[]){NULL});
    error_errno(err, errno, "run " NETWORK_PROGRAM);
}

static bool start_program(uplink *u, error *err)
{
    AUTO_FD int theirs = -1;
    if (u->report < 0)
        u->report = memfd_create("network-report", MFD_CLOEXEC);
    if (ftruncate(u->report, sizeof(network_report)) < 0)
        return error_errno(err, errno, "make the network's report");
    if (!unix_socket_pair(&u->control, &theirs, err))
        return false;
    struct timeval timeout = {.tv_sec = ANSWER_TIMEOUT_S};
    setsockopt(u->control, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(u->control, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    u->program = fork();
    if (u->program != 0)
        return u->program > 0 || error_errno(err, errno, "start " NETWORK_PROGRAM);
    become_program(u, theirs, err);
    log_error("network_failed", "cause", err->message);
    _exit(1);
}

void uplink_end_program(uplink *u)
{
    if (u->program > 0) {
        kill(u->program, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(u->program, NULL, 0));
    }
    u->program = -1;
    fd_close(&u->control);
}

/* The program reads hostile packets, so only the kind of its answer is looked at. */
static bool enforce(uplink *u, const json_t *policy, error *err)
{
    AUTO_FRAME frame answer = {0};
    if ((u->program > 0 || start_program(u, err)) &&
        frame_send_json(u->control, FRAME_JSON, policy, NULL, err) &&
        frame_receive(u->control, MAX_ANSWER_LEN, &answer, err) && answer.kind == FRAME_END) {
        u->retry_at_ms = 0;
        return true;
    }
    uplink_end_program(u);
    u->retry_at_ms = clock_monotonic_ms() + RETRY_MS;
    return error_set(err, ERR_INTERNAL,
                     "the sandbox has no network, because " NETWORK_PROGRAM " does not run");
}

bool uplink_set_policy(uplink *u, json_t *policy, error *err)
{
    /* gVisor finds its devices only when it starts. */
    bool may_need = !json_is_true(json_object_get(policy, "offline")) || u->instance->gvisor >= 0;
    bool needs_tap = u->tap < 0 && may_need && netdev_can_make_tap();
    bool was_started = u->program > 0 || u->retry_at_ms > 0;
    if ((needs_tap && !make_tap(u, err)) || (was_started && !enforce(u, policy, err)))
        return false;
    json_decref(u->policy);
    u->policy = json_incref(policy);
    return true;
}

void uplink_send_report(const uplink *u, int connection)
{
    char bytes[sizeof(network_report)];
    ssize_t len = pread(u->report, bytes, sizeof bytes, 0);
    frame_send(connection, FRAME_DATA, (span){bytes, len > 0 ? (size_t)len : 0}, NULL, NULL);
}

struct pollfd uplink_awaited(const uplink *u, int *timeout_ms)
{
    int64_t rest_ms = u->retry_at_ms - clock_monotonic_ms();
    *timeout_ms = rest_ms > 0 ? (int)rest_ms : -1;
    if (u->program > 0)
        return (struct pollfd){u->control, POLLRDHUP, 0};
    return (struct pollfd){rest_ms > 0 ? -1 : u->tap, POLLIN, 0};
}

void uplink_attend(uplink *u)
{
    error err = {0};
    bool had_failed = u->retry_at_ms > 0;
    if (u->program > 0) {
        log_error("network_failed", "cause", NETWORK_PROGRAM " ended, and its connections too");
        uplink_end_program(u);
        u->retry_at_ms = clock_monotonic_ms() + RETRY_MS;
    } else if (!enforce(u, u->policy, &err) && !had_failed) {
        log_error("network_failed", "cause", err.message);
    }
}
