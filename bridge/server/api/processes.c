/* Every process in a sandbox. E2B's process.Process/List has only the commands that it started. */
#include "server/api/relay.h"

static void list_processes(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT};
    sandbox_state state = sandbox_get_state(request->sandbox);
    if (state != SANDBOX_RUNNING) {
        api_refuse(request, ERR_CONFLICT, "the sandbox is %s", sandbox_state_name(state));
        return;
    }
    relay_start(request, &style, json_pack("{s:s}", "op", "activity"));
}

static const api_route process_routes[] = {
    {"GET", "/sandboxes/{sandbox}/processes", list_processes, .access = ACCESS_API_KEY},
};
API_SURFACE(process_routes);
