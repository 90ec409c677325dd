/* Puts into words why a kernel or its cell was ended. */
#include "supervisor/context/internal.h"

#include <inttypes.h>
#include <signal.h>

enum { KILLED_EXIT_CODE = 128 + SIGKILL }; /* as a wrapper script reports it */

static bool may_have_been_killed(const process_end *end)
{
    return (end->kind == PROCESS_SIGNALED && end->number == SIGKILL) ||
           (end->kind == PROCESS_EXITED && end->number == KILLED_EXIT_CODE) ||
           end->kind == PROCESS_VANISHED;
}

/* NULL if no limit is to blame. */
static const char *describe_limit(const context *ctx, buffer *text)
{
    const sandbox_limits *limits = guest_limits(ctx->shared->guest);
    if (context_oom_kills(ctx) > ctx->oom_kills_before) {
        buffer_printf(text, "was killed at the sandbox's memory limit of %u MB", limits->memory_mb);
        return "OutOfMemory";
    }
    switch (resource_watch_verdict(ctx->shared->watch)) {
    case VERDICT_DISK_LIMIT:
        buffer_printf(text, "was killed because the sandbox wrote past its disk limit of %u MB",
                      limits->disk_mb);
        return "DiskFull";
    case VERDICT_VOLUME_LIMIT:
        buffer_add_text(text, "was killed because a volume that the sandbox can write to grew past "
                              "its size limit");
        return "DiskFull";
    case VERDICT_HOST_DISK:
        buffer_add_text(text, "was killed because the sandbox kept writing when the host's disk "
                              "was nearly full");
        return "DiskFull";
    case VERDICT_FLOOD:
        buffer_add_text(text,
                        "was killed because the sandbox sent more at once than the bridge holds");
        return "OutOfMemory";
    case VERDICT_NONE:
        break;
    }
    return NULL;
}

const char *death_describe(const context *ctx, const process_end *end, buffer *text)
{
    const char *limit = may_have_been_killed(end) ? describe_limit(ctx, text) : NULL;
    if (limit)
        return limit;
    const char *signal_name = end->kind == PROCESS_SIGNALED ? sigabbrev_np(end->number) : NULL;
    if (signal_name)
        buffer_printf(text, "was killed by SIG%s (signal %d)", signal_name, end->number);
    else if (end->kind == PROCESS_SIGNALED)
        buffer_printf(text, "was killed by signal %d", end->number);
    else if (end->kind == PROCESS_EXITED)
        buffer_printf(text, "exited with code %d", end->number);
    else
        buffer_add_text(text, "ended, and the sandbox did not say how");
    return "KernelDied";
}

void death_describe_deadline(const execution *e, buffer *text)
{
    buffer_printf(text, "The cell ran past its deadline of %" PRId64 " ms", e->timeout_ms);
}

const char *death_explain(const context *ctx, const process_end *end, buffer *text)
{
    const execution *e = ctx->running;
    if (ctx->state == CONTEXT_KILLING && e && e->halt == HALT_DEADLINE) {
        death_describe_deadline(e, text);
        buffer_add_text(text, " and did not stop when interrupted, so its kernel was replaced.");
        return "DeadlineExceeded";
    }
    if (ctx->state == CONTEXT_KILLING) {
        buffer_add_text(text, "The cell's caller left. It did not stop when interrupted, and "
                              "another cell was waiting, so its kernel was replaced.");
        return "Cancelled";
    }
    buffer_add_text(text, "The kernel ");
    const char *name = death_describe(ctx, end, text);
    buffer_add_text(text, ".");
    return name;
}
