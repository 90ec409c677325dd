#include "zygote/call.h"

#include "ipc/unix_socket.h"

zygote_target zygote_target_for(process_limits limits)
{
    zygote_target target = {.process_limits = limits};
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++)
        target.namespaces[i] = -1;
    return target;
}

void zygote_target_release(zygote_target *target)
{
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++)
        fd_close(&target->namespaces[i]);
    fd_list_close(&target->cgroups);
}

bool zygote_call_send(int control, const branch_key *key, const fd_list *fds)
{
    return unix_socket_send(control, SPAN("+"), span_of(key->text), fds) >= 0;
}

bool zygote_call_receive(int control, branch_key *key, fd_list *fds)
{
    char message[1 + BRANCH_KEY_MAX_LEN];
    ssize_t got = unix_socket_receive(control, message, sizeof message, fds);
    if (got <= 0)
        return false;
    *key = branch_key_of((span){message + 1, (size_t)got - 1});
    return true;
}

int zygote_call_fork(int control, int pid_namespace, const branch_key *key, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    fd_list fds = {{[ZYGOTE_FD_CALL] = theirs, [ZYGOTE_FD_PID_NAMESPACE] = pid_namespace},
                   ZYGOTE_FD_COUNT};
    if (zygote_call_send(control, key ?: &(branch_key){0}, &fds))
        return TAKE_FD(ours);
    error_errno(err, errno, "call the zygote");
    return -1;
}

bool zygote_call_admit(int call, const zygote_target *target, error *err)
{
    fd_list fds = {.count = ZYGOTE_NS_COUNT + target->cgroups.count};
    memcpy(mempcpy(fds.fds, target->namespaces, sizeof target->namespaces), target->cgroups.fds,
           target->cgroups.count * sizeof(int));
    span limits = {(const char *)&target->process_limits, sizeof target->process_limits};
    return frame_send(call, FRAME_DATA, limits, &fds, err);
}

bool zygote_call_await_target(int call, zygote_target *target)
{
    AUTO_FRAME frame f = {0};
    if (!frame_receive(call, sizeof target->process_limits, &f, NULL) ||
        f.payload.len < sizeof target->process_limits || f.fds.count < ZYGOTE_NS_COUNT)
        return false;
    memcpy(&target->process_limits, f.payload.data, f.payload.len);
    memcpy(target->namespaces, f.fds.fds, sizeof target->namespaces);
    target->cgroups.count = TAKE_VALUE(f.fds.count, 0) - ZYGOTE_NS_COUNT;
    memcpy(target->cgroups.fds, f.fds.fds + ZYGOTE_NS_COUNT, target->cgroups.count * sizeof(int));
    return true;
}
