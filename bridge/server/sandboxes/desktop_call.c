#include "server/sandboxes/desktop_call.h"

#include "protocol/desktop.h"

bool desktop_require(const sandbox *s, error *err)
{
    return sandbox_has_desktop(s) ||
           error_set(err, ERR_INVALID,
                     "sandbox %s has no desktop: make one from the template `desktop`",
                     sandbox_id(s));
}

json_t *desktop_call_new(const char *name)
{
    return json_pack("{ss ss}", "op", "desktop", "call", name);
}

const char *desktop_refusal(const json_t *result, error *why)
{
    const char *refusal = json_get_string(result, "refusal");
    if (!refusal)
        return NULL;
    if (strcmp(refusal, DESKTOP_REFUSAL_RESTARTED) == 0) {
        error_format(why, ERR_CONFLICT,
                     DESKTOP_RESTART_NOTICE ". Nothing was done: look at the screen first");
        return DESKTOP_REFUSAL_RESTARTED;
    }
    error_format(why, ERR_CONFLICT, DESKTOP_PERSON_NOTICE);
    return DESKTOP_REFUSAL_PERSON;
}
