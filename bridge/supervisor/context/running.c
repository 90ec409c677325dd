/* Follows the running cell through the kernel's messages. It has ended once the kernel has both
 * replied and gone idle: the two travel on different channels, and may come in either order. */
#include "base/alloc.h"
#include "supervisor/context/internal.h"

enum { IDLE_WAIT_MS = 5000, MAX_FILES_BYTES = 4 * 1024 * 1024 };

void running_take_text(void *owner, bool is_stderr, span text)
{
    context *ctx = owner;
    recorder_add_text(ctx->recorder, is_stderr ? RECORD_STDERR : RECORD_STDOUT, text);
    attachments_publish_stream(ctx, ctx->running ? ctx->running->request : NULL, is_stderr, text);
}

/* The reply decides whether the cell failed. An error that it outlived is only output. */
static void reconcile_failure(execution *e)
{
    span content = message_get_parts(e->reply)->content;
    json_slice status = json_scan_member(content, "status");
    if (json_slice_is(status, "ok")) {
        if (failure_is_set(&e->failure) && e->begin)
            recorder_add_failure(e->recorder, &e->failure);
        failure_release(&e->failure);
    } else if (!failure_is_set(&e->failure)) {
        failure_read(&e->failure,
                     json_slice_is(status, "error")
                         ? content
                         : SPAN("{\"ename\":\"Interrupted\",\"evalue\":\"The kernel gave up on the "
                                "cell.\"}"));
    }
}

/* Help that a notebook would show in a pager. */
static void record_pages(execution *e)
{
    json_scan scan =
        json_scan_begin(json_scan_member(message_get_parts(e->reply)->content, "payload").text);
    if (!e->begin || !json_scan_enter(&scan, '['))
        return;
    for (json_slice item; json_scan_next_item(&scan) && json_scan_value(&scan, &item);) {
        if (json_slice_is(json_scan_member(item.text, "source"), "page"))
            recorder_add_message(e->recorder, "display_data", item.text);
    }
}

static void read_changed_files(const execution *e, ending *end)
{
    span extras = json_scan_member(message_get_parts(e->reply)->metadata, "cellbridge").text;
    json_slice files = json_scan_member(extras, "files");
    bool is_too_long = files.text.len > MAX_FILES_BYTES;
    if (span_starts_with(files.text, "[") && !is_too_long)
        end->files = files;
    end->files_incomplete =
        is_too_long || span_is(json_scan_member(extras, "files_incomplete").text, "true");
}

static void complete(execution *e)
{
    kernel_client_flush_text(e->context->kernel);
    reconcile_failure(e);
    record_pages(e);
    ending end = {
        .error_name = failure_is_set(&e->failure) ? buffer_string(&e->failure.name) : NULL,
        .error_value = buffer_span(&e->failure.value),
        .traceback = buffer_span(&e->failure.traceback),
    };
    read_changed_files(e, &end);
    AUTO_BUFFER buffer text = {0};
    if (e->halt == HALT_DEADLINE) {
        death_describe_deadline(e, &text);
        buffer_add_text(&text, " and was interrupted. The variables were kept.");
        end.error_name = "DeadlineExceeded";
        end.error_value = buffer_span(&text);
    } else if (e->halt == HALT_HIBERNATING && end.error_name) {
        end.error_name = "SandboxStopped";
        end.error_value = SPAN("The cell was interrupted so that the sandbox could hibernate. The "
                               "variables were kept, as far as they can be saved.");
    }
    queue_complete(e, &end);
}

static void on_idle_overdue(void *owner)
{
    execution *e = owner;
    running_take_text(
        e->context, true,
        SPAN("\n[cellbridge: output may be missing: the kernel never marked its end]\n"));
    attachments_publish_status(e->context, e->request, "idle");
    complete(e);
}

/* A foreign kernel drops iopub messages when it falls behind, and `idle` may be among them. */
void running_note_iopub(execution *e)
{
    if (e->reply && !e->context->spec->native)
        countdown_start(&e->idle_wait, context_clock(e->context), IDLE_WAIT_MS, on_idle_overdue, e);
}

static void take_reply(execution *e, const message *reply)
{
    if (e->reply || !message_is(reply, "execute_reply"))
        return;
    e->reply = message_new(message_get_parts(reply), NULL);
    attachment_deliver(e->asker, e->channel, reply, e->request);
    running_note_iopub(e);
}

static void take_prompt(execution *e, const message *prompt)
{
    if (!message_is(prompt, "input_request"))
        return;
    if (e->asker) {
        e->awaits_input = true;
        attachment_deliver(e->asker, CHANNEL_STDIN, prompt, e->request);
        return;
    }
    queue_end_input(e->context);
}

static void take_count(execution *e, span content)
{
    /* Some foreign kernels count our silent cells too. */
    int64_t count = e->context->spec->native
                        ? json_slice_integer(json_scan_member(content, "execution_count"), 0)
                        : e->context->execution_count + 1;
    if (e->execution_count > 0 || count <= 0 || !e->begin)
        return;
    e->execution_count = e->context->execution_count = count;
    recorder_add_count(e->recorder, count);
    /* A Jupyter client never sees an ending. */
    const char *notice = e->asker ? variables_expected_notice(e->context) : NULL;
    if (notice) {
        AUTO_FREE char *line = xasprintf("[cellbridge: %s]\n", notice);
        attachments_publish_stream(e->context, e->request, true, span_of(line));
    }
}

static void take_iopub(execution *e, const message *msg)
{
    span content = message_get_parts(msg)->content;
    if (!TAKE_VALUE(e->is_taken_up, true) && e->wants_interrupt)
        queue_interrupt(e->context);
    if (message_is(msg, "status")) {
        e->is_idle =
            e->is_idle || json_slice_is(json_scan_member(content, "execution_state"), "idle");
    } else if (message_is(msg, "execute_input")) {
        take_count(e, content);
    } else if (message_is(msg, "error")) {
        if (failure_is_set(&e->failure) && e->begin)
            recorder_add_failure(e->recorder, &e->failure);
        failure_read(&e->failure, content);
    } else if (e->begin) {
        recorder_add_message(e->recorder, message_type(msg), content);
    }
}

execution *running_find(const context *ctx, channel_kind kind, const message *msg)
{
    execution *e;
    TAILQ_FOREACH (e, &ctx->subshell_cells, link) {
        if (message_is_child(msg, e->request))
            return e;
    }
    e = context_is_ready(ctx) ? ctx->running : NULL;
    /* Some kernels leave a prompt without a parent. */
    return e && (kind == CHANNEL_STDIN || message_is_child(msg, e->request)) ? e : NULL;
}

void running_take_message(execution *e, channel_kind kind, const message *msg)
{
    if (kind == CHANNEL_IOPUB)
        take_iopub(e, msg);
    else if (kind == CHANNEL_STDIN)
        take_prompt(e, msg);
    else
        take_reply(e, msg);
    /* Once its kernel has been killed, it is too late to say that the variables were kept. */
    if (e->reply && e->is_idle && e->context->state != CONTEXT_KILLING)
        complete(e);
}
