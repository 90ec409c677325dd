#include "supervisor/shutdown.h"

#include "init/protocol.h"
#include "supervisor/protocol.h"

#include <sys/file.h>

void shutdown_now(roster *r, const char *cause, call *c, json_t *result)
{
    guest *g = roster_guest(r);
    if (cause)
        roster_end_executions(r, cause);
    output_log_publish(history_log(roster_history(r)));
    guest_stop(g);
    /* All before the answer, after which a new supervisor may come. */
    unlinkat(guest_dir_fd(g), SUPERVISOR_SOCKET, 0);
    unlinkat(guest_dir_fd(g), INIT_SOCKET_NAME, 0);
    flock(guest_dir_fd(g), LOCK_UN);
    if (c)
        call_reply(c, result);
    /* Freeing would only delay the caller: libzmq's threads alone take milliseconds to join. */
    _exit(0);
}
