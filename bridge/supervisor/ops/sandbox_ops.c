/* The calls about the sandbox as a whole that are answered at once. */
#include "protocol/supervisor.h"
#include "supervisor/shutdown.h"

static void ignore_frame(void *owner, frame *f)
{
    (void)owner;
    (void)f;
}

static void on_watcher_gone(void *owner, const error *why)
{
    (void)why;
    peer_free(owner);
}

static json_int_t cells_begun(call *c)
{
    return (json_int_t)resource_watch_cells_begun(context_list_resource_watch(call_contexts(c)));
}

static void watch(call *c)
{
    static const peer_handlers handlers = {.on_frame = ignore_frame, .on_close = on_watcher_gone};
    AUTO_JSON json_t *state =
        json_pack("{ss sI}", "state", guest_is_paused(call_guest(c)) ? "paused" : "running",
                  "cells", cells_begun(c));
    peer *p = call_take_peer(c);
    peer_set_handlers(p, &handlers, p);
    peer_send_json(p, FRAME_JSON, state);
}
SUPERVISOR_OP(OP_WATCH, watch);

static void stop(call *c)
{
    shutdown_now(call_contexts(c), NULL, c, NULL);
}
SUPERVISOR_OP(OP_STOP, stop);

static void resume(call *c)
{
    context_list_set_paused(call_contexts(c), false);
    call_reply(c, NULL);
}
SUPERVISOR_OP(OP_RESUME, resume);

static void activity(call *c)
{
    const context_list *contexts = call_contexts(c);
    json_t *running = json_array();
    json_int_t connections = 0;
    json_int_t last_activity = 0;
    for (const context *ctx = context_list_next(contexts, NULL); ctx;
         ctx = context_list_next(contexts, ctx)) {
        AUTO_JSON json_t *description = context_describe(ctx);
        json_int_t active_at = json_get_integer(description, "last_activity", 0);
        last_activity = active_at > last_activity ? active_at : last_activity;
        connections += json_get_integer(description, "connections", 0);
        log_position begin = context_running_execution(ctx);
        if (begin)
            json_array_append_new(running,
                                  history_describe(context_list_history(contexts), begin, NULL));
    }
    call_reply(c, json_pack("{sb sI sI so sI}", "busy", context_list_has_open_cells(contexts),
                            "connections", connections, "last_activity", last_activity, "running",
                            running, "cells", cells_begun(c)));
}
SUPERVISOR_OP(OP_ACTIVITY, activity);

static void reply_with_usage(void *data, uint64_t disk_bytes)
{
    call *c = data;
    size_t running_cells =
        resource_watch_running_cells(context_list_resource_watch(call_contexts(c)));
    call_reply(c, json_pack("{sI sI}", "disk_bytes", (json_int_t)disk_bytes, "running_cells",
                            (json_int_t)running_cells));
}

static void usage(call *c)
{
    resource_watch *w = context_list_resource_watch(call_contexts(c));
    disk_watch_ask(resource_watch_disk(w), reply_with_usage, c);
}
SUPERVISOR_OP(OP_USAGE, usage);
