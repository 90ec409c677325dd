/* `trust`, for a sandbox that gets its first header rule while it has processes. */
#include "supervisor/call.h"

static void trust(call *c)
{
    const json_t *request = call_request(c);
    error err;
    if (!guest_trust(request, &err)) {
        call_fail(c, &err);
        return;
    }
    AUTO_JSON json_t *added = guest_add_variables(call_guest(c), json_object_get(request, "env"));
    context_list_tell_kernels(call_contexts(c), added, false);
    if (json_object_size(added) == 0 || guest_change_environment(added, &err))
        call_reply(c, NULL);
    else
        call_fail(c, &err);
}
SUPERVISOR_OP(OP_TRUST, trust);
