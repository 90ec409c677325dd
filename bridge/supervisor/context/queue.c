/* The cells of a context: one runs, the rest wait, and each gets exactly one ending. Those that a
 * Jupyter client sends to a subshell run beside them, in the order that the kernel keeps. */
#include "base/alloc.h"
#include "base/clock.h"
#include "supervisor/context/internal.h"
#include "supervisor/context/notice.h"

#include <inttypes.h>

enum {
    MAX_WAITING = 10000,
    /* Each message of the kernel's is compared with them all. */
    MAX_IN_SUBSHELLS = 500,
    MAX_WAITING_BYTES = 256 * 1024 * 1024,
    PATIENCE_AFTER_DEADLINE_MS = 5 * 1000,
    PATIENCE_WHEN_ABANDONED_MS = 60 * 1000,
    /* How long an interrupt may take to land: if the kernel will say when it has, and if not. */
    INTERRUPT_REPLY_WAIT_MS = 2000,
    INTERRUPT_SIGNAL_WAIT_MS = 100,
    INTERRUPT_REPEAT_MS = 250,
};

struct execution_queue {
    TAILQ_HEAD(, execution) waiting;
    size_t waiting_count;
    size_t waiting_bytes;
    size_t waiting_for_subshells;
    size_t subshell_count;
    size_t subshell_bytes;
    countdown patience; /* with a running cell that will not stop */
    countdown cooling;  /* no cell starts while an interrupt may be on its way */
    size_t unanswered_interrupts;
    countdown next_interrupt; /* for a kernel that misses some */
};

execution_queue *queue_new(void)
{
    execution_queue *q = xalloc(sizeof *q);
    *q = (execution_queue){.waiting = TAILQ_HEAD_INITIALIZER(q->waiting)};
    return q;
}

bool queue_has_open_cells(const context *ctx)
{
    return ctx->running || ctx->queue->waiting_count > 0 || !TAILQ_EMPTY(&ctx->subshell_cells);
}

static size_t request_bytes(const execution *e)
{
    return message_get_parts(e->request)->content.len;
}

bool queue_has_room(const context *ctx, size_t code_bytes, error *err)
{
    const execution_queue *q = ctx->queue;
    if (q->waiting_count >= MAX_WAITING)
        return error_set(err, ERR_BUSY, "%d cells already wait in this context", MAX_WAITING);
    if (q->waiting_bytes + q->subshell_bytes + code_bytes > MAX_WAITING_BYTES)
        return error_set(err, ERR_BUSY, "over %zu MiB of code would wait in this context",
                         MAX_WAITING_BYTES / MIB);
    return true;
}

static void replace_kernel(void *owner)
{
    context *ctx = owner;
    state_set(ctx, CONTEXT_KILLING);
    countdown_stop(&ctx->running->idle_wait);
    kernel_client_kill(ctx->kernel);
}

/* An abandoned cell may take as long as it likes, until it is in somebody's way. */
static void review_patience(context *ctx)
{
    execution_queue *q = ctx->queue;
    if (ctx->state != CONTEXT_BUSY || ctx->running->halt != HALT_ABANDONED)
        return;
    if (q->waiting_count == q->waiting_for_subshells)
        countdown_stop(&q->patience);
    else if (!countdown_is_running(&q->patience))
        countdown_start(&q->patience, context_clock(ctx), PATIENCE_WHEN_ABANDONED_MS,
                        replace_kernel, ctx);
}

static void stop_waiting(execution *e)
{
    execution_queue *q = e->context->queue;
    TAILQ_REMOVE(&q->waiting, e, link);
    q->waiting_count--;
    q->waiting_for_subshells -= e->is_for_subshell;
    q->waiting_bytes -= request_bytes(e);
}

static void stop_timing_running_cell(context *ctx)
{
    countdown_stop(&ctx->running->deadline);
    countdown_stop(&ctx->running->idle_wait);
    countdown_stop(&ctx->queue->patience);
    countdown_stop(&ctx->queue->next_interrupt);
}

static void stop_running(execution *e)
{
    context *ctx = e->context;
    resource_watch_end_cell(ctx->shared->watch);
    recorder_close(e->recorder);
    if (e->is_for_subshell) {
        TAILQ_REMOVE(&ctx->subshell_cells, e, link);
        ctx->queue->subshell_count--;
        ctx->queue->subshell_bytes -= request_bytes(e);
        countdown_stop(&e->idle_wait);
        recorder_free(TAKE(e->recorder));
        return;
    }
    stop_timing_running_cell(ctx);
    ctx->running = NULL;
    if (ctx->state == CONTEXT_BUSY)
        state_set(ctx, CONTEXT_IDLE);
}

static void finish(execution *e, const ending *how)
{
    context *ctx = e->context;
    ending end = *how;
    bool has_run = e->recorder != NULL;
    if (has_run) {
        stop_running(e);
        end.execution_count = e->execution_count;
        end.duration_ms = countdown_clock_now_ms(context_clock(ctx)) - e->started_ms;
    } else {
        stop_waiting(e);
        review_patience(ctx);
    }
    if (e->begin) {
        if (end.variables == VARIABLES_KEPT && variables_expected_notice(ctx))
            end.notice = notice_tell(ctx->variables.notice, &end);
        history_end(ctx->shared->history, e->begin, &end);
        if (has_run)
            variables_clear_expected_notice(ctx);
    }
    countdown_stop(&e->deadline);
    failure_release(&e->failure);
    message_free(e->request);
    message_free(e->reply);
    free(e->set_variables);
    free(e);
    ctx->last_activity_ms = clock_epoch_ms();
    context_changed(ctx);
}

void queue_fail(execution *e, const ending *end)
{
    attachments_end_execution(e, end);
    finish(e, end);
}

void queue_fail_waiting(context *ctx, const ending *end)
{
    for (execution *e; (e = TAILQ_FIRST(&ctx->queue->waiting));)
        queue_fail(e, end);
}

void queue_fail_subshell_cells(context *ctx, const ending *end)
{
    for (execution *e; (e = TAILQ_FIRST(&ctx->subshell_cells));)
        queue_fail(e, end);
}

void queue_fail_all(context *ctx, const ending *end)
{
    queue_fail_subshell_cells(ctx, end);
    if (ctx->running)
        queue_fail(ctx->running, end);
    queue_fail_waiting(ctx, end);
}

void queue_fail_with_notice(context *ctx, execution *e, const char *name, const char *cause)
{
    AUTO_BUFFER buffer text = {0};
    ending end = {.error_name = name};
    buffer_printf(&text, "%s %s", cause, notice_tell(ctx->variables.notice, &end));
    end.error_value = buffer_span(&text);
    log_position begin = e->begin;
    bool has_asker = e->asker != NULL;
    queue_fail(e, &end);
    /* Nobody sees the error of a silent cell. */
    if (begin && has_asker)
        history_mark_told(ctx->shared->history, begin);
    if (begin && !history_was_told(ctx->shared->history, ctx->notice_carrier))
        ctx->notice_carrier = begin;
}

void queue_serve_notice(context *ctx)
{
    /* All of them were sent before anybody could know. */
    for (execution *e; (e = TAILQ_FIRST(&ctx->queue->waiting));)
        queue_fail_with_notice(ctx, e, "ContextRestored",
                               "This cell did not run, because the context's kernel was replaced.");
    variables_owe_notice(ctx);
}

/* One attachment may stand for many clients. */
static bool is_same_client(const execution *a, const execution *b)
{
    return a->asker == b->asker &&
           span_equal(json_scan_member(message_get_parts(a->request)->header, "session").text,
                      json_scan_member(message_get_parts(b->request)->header, "session").text);
}

static void abort_followers_of(const execution *failed)
{
    static const ending aborted = {
        .error_name = "Cancelled",
        .error_value = SPAN("This cell did not run, because an earlier one from the same Jupyter "
                            "client failed. The variables were kept."),
    };
    execution *next = TAILQ_FIRST(&failed->context->queue->waiting);
    for (execution *e = next; e && failed->asker; e = next) {
        next = TAILQ_NEXT(e, link);
        if (!e->is_for_subshell && is_same_client(e, failed)) {
            attachments_end_execution(e, NULL);
            finish(e, &aborted);
        }
    }
}

void queue_complete(execution *e, const ending *end)
{
    context *ctx = e->context;
    int64_t duration_ms = countdown_clock_now_ms(context_clock(ctx)) - e->started_ms;
    if (e->is_for_subshell)
        saver_note_cell_start(ctx); /* a checkpoint may have been taken under it */
    else if (end->error_name && e->stops_on_error)
        abort_followers_of(e);
    bool was_hibernating = e->halt == HALT_HIBERNATING;
    finish(e, end);
    if (was_hibernating)
        queue_halt_running(ctx, HALT_HIBERNATING);
    saver_note_cell_end(ctx, duration_ms);
    queue_advance(ctx);
}

static void run(context *ctx, execution *e)
{
    error err;
    if (!ctx->running)
        ctx->oom_kills_before = context_oom_kills(ctx);
    kernel_client_run_silently(ctx->kernel, e->set_variables);
    if (!kernel_client_send(ctx->kernel, CHANNEL_SHELL, e->request, &err)) {
        error_prefix(&err, "This cell did not run, because the kernel takes no more requests");
        queue_fail(e, &(ending){.error_name = "Cancelled", .error_value = span_of(err.message)});
        return;
    }
    if (e->set_variables)
        kernel_client_run_silently(ctx->kernel, ctx->spec->restore_variables_code);
    stop_waiting(e);
    if (e->is_for_subshell) {
        TAILQ_INSERT_TAIL(&ctx->subshell_cells, e, link);
        ctx->queue->subshell_count++;
        ctx->queue->subshell_bytes += request_bytes(e);
        e->recorder =
            recorder_new(history_log(ctx->shared->history), ctx->id, RECORDER_MAX_EXECUTION_BYTES);
    } else {
        ctx->running = e;
        state_set(ctx, CONTEXT_BUSY);
        e->recorder = ctx->recorder;
    }
    e->started_ms = countdown_clock_now_ms(context_clock(ctx));
    recorder_open(e->recorder, e->begin);
    history_mark_started(ctx->shared->history, e->begin);
    saver_note_cell_start(ctx);
    resource_watch_begin_cell(ctx->shared->watch);
}

/* The oldest cell that nothing but the lack of a kernel holds back. */
static execution *next_to_run(const context *ctx)
{
    const execution_queue *q = ctx->queue;
    if (countdown_is_running(&q->cooling) || ctx->shared->holds > 0 ||
        guest_is_paused(ctx->shared->guest))
        return NULL;
    bool subshells_have_room = q->subshell_count < MAX_IN_SUBSHELLS;
    if (ctx->running && (q->waiting_for_subshells == 0 || !subshells_have_room))
        return NULL;
    execution *e = TAILQ_FIRST(&q->waiting);
    while (e && !(e->is_for_subshell ? subshells_have_room : !ctx->running))
        e = TAILQ_NEXT(e, link);
    return e;
}

bool queue_may_run(const context *ctx)
{
    return !ctx->running && next_to_run(ctx);
}

log_position queue_next_to_run(const context *ctx)
{
    return queue_may_run(ctx) ? next_to_run(ctx)->begin : 0;
}

void queue_advance(context *ctx)
{
    if (ctx->head_start)
        return;
    for (execution *e;
         (ctx->state == CONTEXT_IDLE || ctx->state == CONTEXT_BUSY) && (e = next_to_run(ctx));) {
        if (variables_owe_notice(ctx))
            queue_serve_notice(ctx);
        else
            run(ctx, e);
    }
}

static void on_cooled(void *owner)
{
    context *ctx = owner;
    countdown_stop(&ctx->queue->cooling);
    ctx->queue->unanswered_interrupts = 0;
    queue_advance(ctx);
}

void queue_take_interrupt_reply(context *ctx)
{
    if (ctx->queue->unanswered_interrupts > 0 && --ctx->queue->unanswered_interrupts == 0)
        on_cooled(ctx);
}

static void interrupt_again(void *owner)
{
    queue_interrupt(owner);
}

void queue_interrupt(context *ctx)
{
    execution *e = ctx->running;
    if (e)
        e->wants_interrupt = true;
    /* With no cell, a widget's callback may be what is running. */
    bool has_target = e ? e->is_taken_up && !e->reply : ctx->spec->native;
    if (!context_is_ready(ctx) || !has_target)
        return;
    /* The cell may end by itself first, and then the interrupt must not hit the next one. */
    bool is_answered = kernel_client_interrupt(ctx->kernel);
    ctx->queue->unanswered_interrupts += is_answered;
    countdown_start(&ctx->queue->cooling, context_clock(ctx),
                    is_answered ? INTERRUPT_REPLY_WAIT_MS : INTERRUPT_SIGNAL_WAIT_MS, on_cooled,
                    ctx);
    if (e && ctx->spec->misses_interrupts)
        countdown_start(&ctx->queue->next_interrupt, context_clock(ctx), INTERRUPT_REPEAT_MS,
                        interrupt_again, ctx);
}

void queue_halt_running(context *ctx, halt_reason reason)
{
    execution *e = ctx->running;
    /* The kernel interrupts its subshells only while the parent has no cell. */
    if (!e && !TAILQ_EMPTY(&ctx->subshell_cells))
        queue_interrupt(ctx);
    if (!e || reason <= e->halt || !context_is_ready(ctx))
        return;
    e->halt = reason;
    queue_interrupt(ctx);
    if (reason == HALT_DEADLINE)
        countdown_start(&ctx->queue->patience, context_clock(ctx), PATIENCE_AFTER_DEADLINE_MS,
                        replace_kernel, ctx);
    review_patience(ctx);
}

static void on_deadline(void *owner)
{
    execution *e = owner;
    if (e == e->context->running) {
        queue_halt_running(e->context, HALT_DEADLINE);
        return;
    }
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text,
                  "This cell did not run: its deadline of %" PRId64 " ms passed while it waited "
                  "behind another. The variables were kept.",
                  e->timeout_ms);
    queue_fail(e, &(ending){.error_name = "DeadlineExceeded", .error_value = buffer_span(&text)});
}

static void start_deadline(execution *e)
{
    if (e->timeout_ms > 0)
        countdown_start(&e->deadline, context_clock(e->context), e->timeout_ms, on_deadline, e);
}

void queue_start_deadlines(context *ctx)
{
    execution *e;
    TAILQ_FOREACH (e, &ctx->queue->waiting, link)
        start_deadline(e);
}

void queue_stop_deadlines(context *ctx)
{
    execution_queue *q = ctx->queue;
    execution *e;
    TAILQ_FOREACH (e, &q->waiting, link)
        countdown_stop(&e->deadline);
    if (ctx->running)
        stop_timing_running_cell(ctx);
    countdown_stop(&q->cooling);
    q->unanswered_interrupts = 0;
}

void queue_add(context *ctx, const execution *submitted)
{
    execution *e = memcpy(xalloc(sizeof *e), submitted, sizeof *e);
    execution_queue *q = ctx->queue;
    e->context = ctx;
    TAILQ_INSERT_TAIL(&q->waiting, e, link);
    q->waiting_count++;
    q->waiting_for_subshells += e->is_for_subshell;
    q->waiting_bytes += request_bytes(e);
    ctx->last_activity_ms = clock_epoch_ms();
    if (context_is_ready(ctx))
        start_deadline(e);
    review_patience(ctx);
}

void queue_abandon(context *ctx, log_position begin)
{
    if (ctx->running && ctx->running->begin == begin) {
        queue_halt_running(ctx, HALT_ABANDONED);
        return;
    }
    execution *e = TAILQ_FIRST(&ctx->queue->waiting);
    while (e && e->begin != begin)
        e = TAILQ_NEXT(e, link);
    if (e)
        queue_fail(e,
                   &(ending){.error_name = "Cancelled",
                             .error_value = SPAN("This cell did not run, because its caller left "
                                                 "first. The variables were kept.")});
}

void queue_end_input(context *ctx)
{
    /* ipykernel, and those that follow it, take Ctrl-D for the end of input. */
    AUTO_JSON json_t *content = json_pack("{ss ss}", "status", "ok", "value", "\x04");
    kernel_client_request(ctx->kernel, CHANNEL_STDIN, "input_reply", content, NULL);
}

void queue_forget_asker(context *ctx, const attachment *asker)
{
    execution *e;
    TAILQ_FOREACH (e, &ctx->queue->waiting, link)
        e->asker = e->asker == asker ? NULL : e->asker;
    TAILQ_FOREACH (e, &ctx->subshell_cells, link) {
        if (e->asker == asker && TAKE_VALUE(e->awaits_input, false))
            queue_end_input(ctx);
        e->asker = e->asker == asker ? NULL : e->asker;
    }
    e = ctx->running;
    if (!e || e->asker != asker)
        return;
    e->asker = NULL;
    if (e->awaits_input)
        queue_halt_running(ctx, HALT_ABANDONED);
}
