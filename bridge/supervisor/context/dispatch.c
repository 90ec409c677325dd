/* Sorts what a kernel sends: to Jupyter clients, the running cell, the log, or checkpointing. */
#include "supervisor/context/internal.h"

/* What a widget's callback prints belongs to the widget, and to no cell. */
static bool answers_a_comm(const message *msg)
{
    json_slice parent_type = json_scan_member(message_get_parts(msg)->parent, "msg_type");
    return span_starts_with(parent_type.text, "\"comm_");
}

/* It may come from a thread or a task that an earlier cell left behind. */
static void record_stray_output(context *ctx, const message *msg)
{
    span content = message_get_parts(msg)->content;
    if (answers_a_comm(msg))
        return;
    if (!message_is(msg, "error")) {
        recorder_add_message(ctx->recorder, message_type(msg), content);
        return;
    }
    failure stray = {0};
    failure_read(&stray, content);
    recorder_add_failure(ctx->recorder, &stray);
    failure_release(&stray);
}

void dispatch_message(context *ctx, channel_kind kind, const message *msg)
{
    if (kind == CHANNEL_IOPUB)
        attachments_broadcast(ctx, msg);
    execution *e = state_has_ready_kernel(ctx) ? ctx->running : NULL;
    if (e && kind == CHANNEL_IOPUB)
        running_note_iopub(e);
    /* Some kernels leave a prompt without a parent. */
    if (e && (kind == CHANNEL_STDIN || message_is_child(msg, e->request)))
        running_take_message(e, kind, msg);
    else if (kind == CHANNEL_IOPUB)
        record_stray_output(ctx, msg);
    else if (message_is(msg, "interrupt_reply"))
        queue_take_interrupt_reply(ctx);
    else if (message_is(msg, "checkpoint_reply"))
        saver_take_reply(ctx, msg);
    else
        attachments_route_reply(ctx, kind, msg);
}
