#include "server/api/gateway/kernel_model.h"

#include "base/clock.h"
#include "server/api/gateway/kernel_id.h"
#include "server/api/gateway/kernelspecs.h"

bool kernel_model_check(const json_t *context, error *err)
{
    const char *id = json_get_string(context, "id");
    return (id && strlen(id) < ID_UUID_SIZE && json_get_string(context, "language")) ||
           error_set(err, ERR_INTERNAL, "the supervisor sent a malformed context");
}

json_t *kernel_model(const json_t *context, const sandbox *s)
{
    /* A dormant context takes cells as an idle one does. */
    const char *state = json_get_string(context, "state");
    if (!state || strcmp(state, "dormant") == 0)
        state = "idle";
    char id[ID_UUID_SIZE];
    kernel_id(s, json_get_string(context, "id"), id);
    char last_activity[CLOCK_TEXT_SIZE];
    clock_format_us(json_get_integer(context, "last_activity", 0) * 1000, last_activity);
    return json_pack("{s:s, s:s, s:s, s:I, s:s, s:s}", "id", id, "name",
                     kernelspecs_name(json_get_string(context, "language")), "execution_state",
                     state, "connections", (json_int_t)json_get_integer(context, "connections", 0),
                     "last_activity", last_activity, "sandbox_id", sandbox_id(s));
}
