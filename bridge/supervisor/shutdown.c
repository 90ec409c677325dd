#include "supervisor/shutdown.h"

#include "protocol/supervisor.h"

void shutdown_now(context_list *contexts, const char *cause, call *c, json_t *result)
{
    if (cause)
        context_list_end_executions(contexts, cause);
    output_log_publish(history_log(context_list_history(contexts)));
    unlink(SUPERVISOR_SOCKET);
    if (c)
        call_reply(c, result);
    /* Freeing would only delay the caller: libzmq's threads alone take milliseconds to join. */
    _exit(0);
}
