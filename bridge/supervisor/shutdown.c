#include "supervisor/shutdown.h"

#include "protocol/supervisor.h"

void shutdown_now(roster *r, const char *cause, call *c, json_t *result)
{
    if (cause)
        roster_end_executions(r, cause);
    output_log_publish(history_log(roster_history(r)));
    unlink(SUPERVISOR_SOCKET);
    if (c)
        call_reply(c, result);
    /* Freeing would only delay the caller: libzmq's threads alone take milliseconds to join. */
    _exit(0);
}
