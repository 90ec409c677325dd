#include "server/sandboxes/cell_progress.h"

#include "protocol/supervisor.h"

#include <sys/param.h>

span cell_progress_note(cell_progress *p, span bytes)
{
    size_t repeated = MIN(p->repeated_bytes, bytes.len);
    p->repeated_bytes -= repeated;
    span fresh = span_after(bytes, repeated);
    span rest = fresh;
    for (const char *end; rest.len > 0 && (end = memchr(rest.data, '\n', rest.len));) {
        p->events++;
        p->next_event_bytes = 0;
        rest = span_after(rest, (size_t)(end + 1 - rest.data));
    }
    p->next_event_bytes += rest.len;
    return fresh;
}

json_t *cell_progress_follow(cell_progress *p)
{
    p->repeated_bytes = p->next_event_bytes;
    return json_pack("{ss ss sI sb sb}", "op", OP_FOLLOW, "execution_id", p->id, "after",
                     (json_int_t)p->events, "attends", p->attends, "preview", p->is_preview);
}
