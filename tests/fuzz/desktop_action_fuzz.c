/* An action that is accepted stays on the screen, and has what its type needs. */
#include "desktop/action.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static const char *const types[] = {"move", "click", "drag", "scroll", "type", "press", "open"};
    AUTO_JSON json_t *fields = json_parse_object((span){(const char *)data, len}, NULL);
    if (!json_object_get(fields, "type"))
        json_object_set_new(fields, "type", json_string(types[len % ARRAY_LEN(types)]));
    action a;
    if (!action_parse(fields, (point){100, 50}, &a, NULL))
        return 0;
    assert(a.at.x < 100 && a.at.y < 50 && (a.at.x < 0) == (a.at.y < 0));
    assert(a.count >= 1 && a.button >= 1 && a.button <= 7);
    assert((a.type != ACTION_TYPE || a.text) && (a.type != ACTION_OPEN || a.target));
    return 0;
}
