/* `start`, when it reaches a supervisor that was saved with the sandbox's memory. */
#include "base/log.h"
#include "supervisor/call.h"

static void wake(call *c)
{
    context_list *contexts = call_contexts(c);
    const json_t *request = call_request(c);
    error err;
    AUTO_JSON json_t *changes = guest_renew(call_guest(c), request);
    if (json_object_size(changes) > 0 && !guest_change_environment(changes, &err))
        log_warning("environment_not_changed", "cause", err.message);
    if (!guest_trust(request, &err))
        log_warning("authority_not_trusted", "cause", err.message);
    context_list_renew(contexts, request, changes);
    context_list_set_paused(contexts, false);
    call_reply(c, json_pack("{sb}", "woke", true));
}
SUPERVISOR_OP(OP_START, wake);
