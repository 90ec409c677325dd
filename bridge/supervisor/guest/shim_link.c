#include "supervisor/guest/shim_link.h"

#include "ipc/unix_socket.h"
#include "isolation/linux/counters.h"

#include <poll.h>

/* The loop watches this socket for its end, and so has made it non-blocking. */
static bool ask(const shim_link *shim, shim_request request, span detail, uint64_t *value,
                fd_list *fds)
{
    return unix_socket_send(shim->socket, (span){&(char){(char)request}, 1}, detail, NULL) > 0 &&
           TEMP_FAILURE_RETRY(poll(&(struct pollfd){shim->socket, POLLIN, 0}, 1, -1)) == 1 &&
           unix_socket_receive(shim->socket, (char *)value, sizeof *value, fds) == sizeof *value;
}

bool shim_link_tell(const shim_link *shim, shim_request request)
{
    return ask(shim, request, SPAN(""), &(uint64_t){0}, NULL);
}

uint64_t shim_link_number(const shim_link *shim, shim_request request)
{
    uint64_t value = 0;
    return ask(shim, request, SPAN(""), &value, NULL) ? value : 0;
}

static int ask_for_descriptor(const shim_link *shim, shim_request request, span detail)
{
    fd_list fds = {0};
    return ask(shim, request, detail, &(uint64_t){0}, &fds) && fds.count == 1 ? fds.fds[0] : -1;
}

int shim_link_descriptor(const shim_link *shim, shim_request request)
{
    return ask_for_descriptor(shim, request, SPAN(""));
}

int shim_link_fork_branch(const shim_link *shim, const branch_key *key)
{
    return ask_for_descriptor(shim, SHIM_FORK_BRANCH, span_of(key->text));
}

int shim_link_fork_kernel(shim_link *shim)
{
    return shim->first_kernel >= 0 ? TAKE_FD(shim->first_kernel)
                                   : shim_link_descriptor(shim, SHIM_FORK_KERNEL);
}

uint64_t shim_link_oom_kills(const shim_link *shim)
{
    return counters_read_open(shim->oom_events, OOM_KILLS_KEY);
}
