#include "monitor/shim.h"

#include "base/file.h"
#include "base/log.h"
#include "ipc/json_file.h"
#include "ipc/unix_socket.h"
#include "isolation/identity.h"
#include "isolation/linux/mounts.h"
#include "monitor/gvisor.h"
#include "monitor/shim_calls.h"
#include "monitor/storage.h"
#include "protocol/init.h"
#include "protocol/monitor.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { LOCK_WAIT_MS = 10 * 1000, LOCK_RETRY_MS = 2, SUPERVISOR_EXIT_MS = 5000 };

/* The descriptors that only this file uses. */
typedef struct {
    int dir;
    int shims_dir;
    int listener;
    int supervisor;
} shim_fds;

/* Two sandboxes on one upper layer would ruin it. The last shim may still be leaving. */
static bool lock_folder(int dir, error *err)
{
    for (int waited_ms = 0; flock(dir, LOCK_EX | LOCK_NB) < 0; waited_ms += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK)
            return error_errno(err, errno, "lock the sandbox's folder");
        if (waited_ms >= LOCK_WAIT_MS)
            return error_set(err, ERR_CONFLICT, "the sandbox is running already");
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    return true;
}

/* In a mount namespace of its own, in which alone these folders can then be mounted. */
static bool take_folder(const monitor_config *config, const start_request *request, shim_fds *fds,
                        error *err)
{
    if (mount_plan_shows(config->state_dir))
        return error_set(err, ERR_UNSUPPORTED,
                         "the state folder lies in a system folder that sandboxes can read; choose "
                         "another with --state-dir");
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, errno, "make a mount namespace");
    if ((fds->dir = request_open(config, request->folder.path, err)) < 0 ||
        (fds->shims_dir = request_open(config, SHIMS_FOLDER, err)) < 0 ||
        !lock_folder(fds->dir, err))
        return false;
    fds->listener = unix_socket_listen(fds->shims_dir, request->folder.id, err);
    return fds->listener >= 0;
}

/* Its first message comes before it has read anything. */
static bool await_supervisor(shim *s, int channel, error *err)
{
    fd_list got = {0};
    if (unix_socket_receive(channel, (char *)&s->supervisor_pid, sizeof(pid_t), &got) <= 0 ||
        got.count != 1)
        return error_set(err, ERR_INTERNAL, SUPERVISOR_PROGRAM " did not start; see " MONITOR_LOG);
    s->supervisor_pidfd = got.fds[0];
    return fcntl(channel, F_SETFL, O_NONBLOCK) == 0;
}

/* Its root is the sandbox's folder, where what it writes belongs to the bridge's user. */
static bool launch_supervisor(shim *s, uint32_t uid, int connection, int *channel, error *err)
{
    instance *inst = &s->instance;
    bool is_root = inst->setup->config->is_root;
    AUTO_FD int kernel = instance_fork_kernel(inst, NULL);
    AUTO_FD int root = mounts_open_owned_by(inst->dir, (id_range){0, s->uplink.uid, is_root}, err);
    AUTO_FD int members = root < 0 ? -1 : cgroup_open_for_helper(inst->cgroup, err);
    AUTO_FD int theirs = -1;
    if (members < 0 || !unix_socket_message_pair(channel, &theirs, err))
        return false;
    supervisor_launch launch = {uid, !cgroup_does(inst->cgroup, CGROUP_MEMORY),
                                !inst->disk.has_images,
                                .writes_volumes = inst->volumes.volumes.len > 0};
    fd_list fds = {{[LAUNCH_FD_SHIM] = theirs,
                    [LAUNCH_FD_CONNECTION] = connection,
                    [LAUNCH_FD_ROOT] = root,
                    [LAUNCH_FD_NETWORK] = inst->target.namespaces[ZYGOTE_NS_NET],
                    [LAUNCH_FD_CGROUP] = members,
                    [LAUNCH_FD_OOM_EVENTS] = inst->oom_events,
                    [LAUNCH_FD_KERNEL] = kernel},
                   kernel >= 0 ? LAUNCH_FD_COUNT : LAUNCH_FD_KERNEL};
    return unix_socket_send(inst->setup->supervisor_zygote,
                            (span){(const char *)&launch, sizeof launch}, SPAN(""), &fds) > 0 ||
           error_set(err, ERR_INTERNAL, SUPERVISOR_PROGRAM " does not run; see " MONITOR_LOG);
}

static bool complete(shim *s, const start_request *request, error *err)
{
    const keeper_setup *setup = s->instance.setup;
    return uplink_set_policy(&s->uplink, request->network, err) &&
           storage_pin(setup->config, &request->folder, setup->template, err);
}

static bool start(shim *s, const keeper_setup *setup, const start_request *request, shim_fds *fds,
                  int connection, error *err)
{
    bool is_root = setup->config->is_root;
    uint32_t uid = is_root ? request->folder.uid_slot * IDENTITY_SLOT_SIZE + IDENTITY_HELPER_ID : 0;
    s->uplink = uplink_for(&s->instance, is_root ? IDENTITY_FIRST_ID + uid : 0);
    if (!take_folder(setup->config, request, fds, err))
        return error_wrap(err, "isolate the sandbox");
    instance *inst = &s->instance;
    instance_prepare(inst, setup, request, fds->dir);
    bool is_started = request->kind == ISOLATION_GVISOR
                          ? gvisor_start(inst, request, err) && complete(s, request, err) &&
                                gvisor_launch(inst, connection, err)
                          : instance_start(inst, request, err) &&
                                launch_supervisor(s, uid, connection, &fds->supervisor, err);
    return is_started || error_wrap(err, "isolate the sandbox");
}

/* The supervisor and the first kernel get ready meanwhile. */
static bool join_supervisor(shim *s, const start_request *request, int supervisor, error *err)
{
    bool is_whole = complete(s, request, err);
    return await_supervisor(s, supervisor, err) && is_whole;
}

/* The connection that asks for a stop stays open until the shim ends. */
static void serve(shim *s, const shim_fds *fds, const char *id)
{
    while (!s->is_stopping) {
        int timeout_ms;
        struct pollfd events[] = {{s->instance.init_pidfd, POLLIN, 0},
                                  {fds->supervisor, POLLIN, 0},
                                  {fds->listener, POLLIN, 0},
                                  uplink_awaited(&s->uplink, &timeout_ms)};
        /* As unsigned numbers, -1 is the longest. */
        unsigned look_ms = (unsigned)host_reserve_keep(&s->instance.disk.reserve);
        if (s->instance.disk.reserve.needs_remount) {
            log_warning("disk_image_failed", "sandbox", id);
            return;
        }
        poll(events, ARRAY_LEN(events), (int)MIN((unsigned)timeout_ms, look_ms));
        if (events[0].revents || (events[1].revents && !shim_answer_supervisor(s, fds->supervisor)))
            return;
        if (events[3].revents)
            uplink_attend(&s->uplink);
        AUTO_FD int call =
            events[2].revents ? accept4(fds->listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (call >= 0)
            shim_answer_server(s, call);
        if (s->is_stopping)
            TAKE_FD(call);
    }
}

/* The supervisor gets a moment to tell its callers. */
static void end_supervisor(const shim *s, int channel)
{
    shutdown(channel, SHUT_RDWR);
    if (s->supervisor_pidfd >= 0 && !process_await(s->supervisor_pidfd, SUPERVISOR_EXIT_MS)) {
        process_signal(s->supervisor_pidfd, SIGKILL);
        process_await(s->supervisor_pidfd, SUPERVISOR_EXIT_MS);
    }
}

static void end(shim *s, const shim_fds *fds, const char *id)
{
    if (s->instance.cgroup) {
        shutdown(fds->supervisor, SHUT_RDWR);
        shim_end_measurer(s);
        instance_end(&s->instance);
        if (s->instance.gvisor >= 0)
            gvisor_note_end(&s->instance);
        uplink_end_program(&s->uplink);
        end_supervisor(s, fds->supervisor);
        cgroup_remove(s->instance.cgroup);
    }
    if (fds->listener >= 0) {
        unlinkat(fds->dir, INIT_SOCKET_NAME, 0);
        unlinkat(fds->shims_dir, id, 0);
    }
    /* So that callers need not wait for the exit, which takes milliseconds to undo the mounts. */
    close_range(STDERR_FILENO + 1, ~0U, 0);
}

void shim_run(const keeper_setup *setup, int request_file, int connection)
{
    prctl(PR_SET_NAME, "cb-shim");
    error err = {0};
    json_t *json = json_file_read(request_file, MONITOR_MAX_REQUEST_BYTES, &err);
    close(request_file);
    start_request request = {0};
    shim s = {.supervisor_pidfd = -1};
    shim_fds fds = {-1, -1, -1, -1};
    if (!json || !request_read_start(setup->config, json, &request, &err) ||
        !start(&s, setup, &request, &fds, connection, &err)) {
        frame_refuse(connection, &err);
    } else if (fds.supervisor >= 0 && !join_supervisor(&s, &request, fds.supervisor, &err)) {
        frame_send_error(connection, &err);
    } else {
        close(connection);
        serve(&s, &fds, request.folder.id);
    }
    end(&s, &fds, request.folder.id);
    _exit(0);
}
