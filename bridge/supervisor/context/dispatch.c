/* Sorts what a kernel sends: to Jupyter clients, the running cell, the log, or checkpointing. */
#include "supervisor/context/internal.h"

/* Simple clients number their messages from 1, so an id is unique only within its session. */
bool dispatch_is_child(const message *msg, const message *request)
{
    if (strcmp(message_parent_id(msg), message_id(request)) != 0)
        return false;
    span header = message_get_parts(request)->header;
    span parent = message_get_parts(msg)->parent;
    if (span_equal(header, parent))
        return true;
    /* The kernel has written the header anew, perhaps with other escapes, or without some fields.
     */
    AUTO_BUFFER buffer asked = {0};
    AUTO_BUFFER buffer answered = {0};
    json_slice_decode(json_scan_member(header, "session"), &asked);
    json_slice_decode(json_scan_member(parent, "session"), &answered);
    return answered.len == 0 || span_equal(buffer_span(&asked), buffer_span(&answered));
}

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

void dispatch_message(void *owner, channel_kind kind, const message *msg)
{
    context *ctx = owner;
    if (kind == CHANNEL_IOPUB)
        attachments_broadcast(ctx, msg);
    execution *e = ctx->phase == PHASE_READY ? ctx->queue.running : NULL;
    if (e && kind == CHANNEL_IOPUB)
        running_note_iopub(e);
    /* Some kernels leave a prompt without a parent. */
    if (e && (kind == CHANNEL_STDIN || dispatch_is_child(msg, e->request)))
        running_take_message(e, kind, msg);
    else if (kind == CHANNEL_IOPUB)
        record_stray_output(ctx, msg);
    else if (message_is(msg, "interrupt_reply"))
        queue_take_interrupt_reply(ctx);
    else if (message_is(msg, "checkpoint_reply"))
        saver_take_reply(ctx, msg);
    else if (message_is(msg, "restore_reply"))
        recovery_take_reply(ctx, message_get_parts(msg)->content);
    else
        attachments_route_reply(ctx, kind, msg);
}

void dispatch_text(void *owner, bool is_stderr, span text)
{
    context *ctx = owner;
    recorder_add_text(ctx->recorder, is_stderr ? RECORD_STDERR : RECORD_STDOUT, text);
    stand_in_stream(ctx, ctx->queue.running ? ctx->queue.running->request : NULL, is_stderr, text);
}
