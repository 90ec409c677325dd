#include "zygote/call.h"

#include "ipc/unix_socket.h"

zygote_ticket zygote_ticket_for(allowance limits)
{
    zygote_ticket ticket = {.allowance = limits};
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++)
        ticket.namespaces[i] = -1;
    return ticket;
}

void zygote_ticket_release(zygote_ticket *ticket)
{
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++)
        fd_close(&ticket->namespaces[i]);
    fd_list_close(&ticket->cgroups);
}

int zygote_call_fork(int control, int pid_namespace, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    fd_list fds = {{[ZYGOTE_FD_CALL] = theirs, [ZYGOTE_FD_PID_NAMESPACE] = pid_namespace},
                   ZYGOTE_FD_COUNT};
    if (unix_socket_send(control, SPAN("+"), SPAN(""), &fds) >= 0)
        return TAKE_FD(ours);
    error_errno(err, errno, "call the zygote");
    return -1;
}

bool zygote_call_admit(int call, const zygote_ticket *ticket, error *err)
{
    fd_list fds = {.count = ZYGOTE_NS_COUNT + ticket->cgroups.count};
    memcpy(mempcpy(fds.fds, ticket->namespaces, sizeof ticket->namespaces), ticket->cgroups.fds,
           ticket->cgroups.count * sizeof(int));
    span limits = {(const char *)&ticket->allowance, sizeof ticket->allowance};
    return frame_send(call, FRAME_DATA, limits, &fds, err);
}

bool zygote_call_await_ticket(int call, zygote_ticket *ticket)
{
    AUTO_FRAME frame f = {0};
    if (!frame_receive(call, sizeof ticket->allowance, &f, NULL) ||
        f.payload.len < sizeof ticket->allowance || f.fds.count < ZYGOTE_NS_COUNT)
        return false;
    memcpy(&ticket->allowance, f.payload.data, f.payload.len);
    memcpy(ticket->namespaces, f.fds.fds, sizeof ticket->namespaces);
    ticket->cgroups.count = TAKE_VALUE(f.fds.count, 0) - ZYGOTE_NS_COUNT;
    memcpy(ticket->cgroups.fds, f.fds.fds + ZYGOTE_NS_COUNT, ticket->cgroups.count * sizeof(int));
    return true;
}
