#include "cli/not_kept.h"

#include "command/terminal.h"

void not_kept_report(const char *id, const json_t *reply)
{
    size_t index;
    json_t *loss;
    json_array_foreach (json_object_get(reply, "notKept"), index, loss) {
        const char *name = json_get_string(loss, "name");
        terminal_say("%s: not kept: %s%s%s", id, name ? name : "", name ? ": " : "",
                     json_get_string(loss, "reason"));
    }
}
