/* cellbridge-gvisor: boots or restores one sandbox under gVisor, and saves it when its shim asks.
 * See protocol/gvisor.h. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "gvisor/host/bundle.h"
#include "gvisor/host/saved_memory.h"
#include "ipc/frame.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/netdev.h"
#include "protocol/monitor.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static bool freeze(const machine *m, bool sandbox, bool supervisor, error *err)
{
    return machine_call(
        m,
        json_pack("{ss sb sb}", "op", GUEST_FREEZE, "sandbox", sandbox, "supervisor", supervisor),
        err);
}

static bool boot(machine *m, const json_t *start, error *err)
{
    return (bundle_add_boot_files(start, err) && machine_start(m, NULL, err)) ||
           error_wrap(err, "start gVisor");
}

static bool save_template(machine *m, const json_t *start, error *err)
{
    return boot(m, start, err) &&
           machine_call(m, json_pack("{ss}", "op", GUEST_AWAIT_ZYGOTES), err) &&
           saved_memory_write(m, start, err);
}

static void tell_of_loss(json_t *start, const char *cause, const char *detail)
{
    AUTO_FREE char *text = xasprintf("%s (%.300s), so its processes have ended.", cause, detail);
    json_object_set_new(start, "lost_memory", json_from_text(span_of(text)));
}

static bool wake(machine *m, json_t *start)
{
    error cause = {0};
    bool has_memory = saved_memory_exists(GVISOR_STORE);
    if (has_memory && saved_memory_load(GVISOR_STORE, start, m, &cause))
        return true;
    if (has_memory)
        tell_of_loss(start, "The sandbox's saved memory could not be loaded", cause.message);
    return false;
}

static bool begin(machine *m, json_t *start, error *err)
{
    if (unlink(GVISOR_STORE "/" GVISOR_OOM_MARK) == 0) {
        tell_of_loss(start, "The whole sandbox ran out of memory",
                     "faster than one process could be stopped");
        json_object_set_new(start, "ran_out_of_memory", json_true());
    }
    error cause = {ERR_NOT_FOUND, "there is none"};
    if (saved_memory_exists(GVISOR_SNAPSHOT) &&
        saved_memory_load(GVISOR_SNAPSHOT, start, m, &cause))
        return true;
    log_warning("template_snapshot_not_used", "cause", cause.message);
    return boot(m, start, err);
}

/* If gVisor cannot run at all, the memory is kept for when it can. */
static bool launch(machine *m, json_t *start, int connection, error *err)
{
    AUTO_FD int store = file_open_dir(AT_FDCWD, GVISOR_STORE, err);
    for (size_t i = 0; i < RELAY_SOCKET_COUNT; i++) {
        if (store < 0 ||
            (m->listeners[i] = unix_socket_listen(store, relay_socket_names[i], err)) < 0)
            return false;
    }
    struct stat root;
    if (stat(GVISOR_GUEST GUEST_SANDBOX, &root) < 0)
        return error_errno(err, errno, "find the owner of the sandbox's root");
    bool has_woken = wake(m, start);
    if ((!has_woken && !begin(m, start, err)) || !saved_memory_discard(err))
        return false;
    json_t *request = json_pack("{ss s{si si si}}", "op", GUEST_LAUNCH, "root", "mode",
                                root.st_mode & ALLPERMS, "uid", root.st_uid, "gid", root.st_gid);
    json_object_update(request, start);
    json_object_del(request, "manifest");
    return machine_call(m, request, err) &&
           (relay_ask(m->control, has_woken ? RELAY_SUPERVISOR : RELAY_START, connection) ||
            error_errno(err, errno, "reach gVisor"));
}

static bool carry_out(const machine *m, const json_t *start, const json_t *request, error *err)
{
    if (strcmp(json_get_string(request, "op") ?: "", SHIM_SAVE) != 0)
        return saved_memory_discard(err) &&
               freeze(m, json_is_true(json_object_get(request, "frozen")), false, err);
    if (freeze(m, true, true, err) && saved_memory_write(m, start, err))
        return true;
    if (saved_memory_discard(NULL))
        freeze(m, true, false, NULL);
    return false;
}

static void serve(machine *m, const json_t *start)
{
    struct pollfd events[] = {{GVISOR_CONTROL_FD, POLLIN, 0}, {m->control, POLLRDHUP, 0}};
    while (poll(events, ARRAY_LEN(events), -1) > 0 && !events[1].revents) {
        error err = {0};
        AUTO_JSON json_t *request = frame_receive_json(GVISOR_CONTROL_FD, KIB, NULL, &err);
        if (!request)
            return;
        gvisor_answer(GVISOR_CONTROL_FD, carry_out(m, start, request, &err), &err);
    }
    machine_log_end(m);
}

int main(void)
{
    if (getpid() != 1) {
        fputs("This program is started by `cellbridge serve`.\n", stderr);
        return 2;
    }
    prctl(PR_SET_NAME, "cb-gvisor");
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    error err = {0};
    /* runsc needs to own both, and the container's belong to the outer user namespace. */
    bool is_apart = (unshare(CLONE_NEWNS | CLONE_NEWNET) == 0 ||
                     error_errno(&err, errno, "make gVisor's namespaces")) &&
                    netdev_raise("lo", &err);
    gvisor_answer(GVISOR_CONTROL_FD, is_apart, &err);
    fd_list given = {{-1}, 0};
    json_t *start =
        frame_receive_json(GVISOR_CONTROL_FD, 2 * MONITOR_MAX_REQUEST_BYTES, &given, &err);
    if (!is_apart || !start)
        return 1;
    machine m = {json_get_string(start, "platform"), .listeners = {-1, -1}};
    if (given.count == 0) {
        gvisor_answer(GVISOR_CONTROL_FD,
                      bundle_prepare(start, &err) && save_template(&m, start, &err), &err);
        return 0;
    }
    if (!bundle_prepare(start, &err) || !launch(&m, start, given.fds[0], &err)) {
        frame_refuse(given.fds[0], &err);
        return 1;
    }
    close(given.fds[0]);
    serve(&m, start);
    return 0;
}
