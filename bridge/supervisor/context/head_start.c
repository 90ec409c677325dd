/* Gives a context's first cell a kernel that has already made the imports with which it begins.
 *
 * The context's kernel, in which nothing has happened yet, reads the cell and names a branch of the
 * zygote. A fork of that branch reads it too, and takes over if it agrees. The cell waits
 * meanwhile, and after any other outcome it runs in the kernel that it would have had. */
#include "base/alloc.h"
#include "supervisor/context/internal.h"

enum { MAX_CODE_BYTES = 64 * 1024, PATIENCE_MS = 2000 };

struct head_start {
    log_position cell;
    json_t *question;
    kernel_client *fork;
    bool fork_agrees;
    countdown end;
};

/* Spares all other cells the question. The kernel's zygote/first_imports.py has the full list. */
static bool mentions_a_library(span code)
{
    static const char *const libraries[] = {"altair",  "openpyxl", "plotly",     "scipy",
                                            "seaborn", "sklearn",  "statsmodels"};
    for (size_t i = 0; i < ARRAY_LEN(libraries); i++) {
        if (memmem(code.data, code.len, libraries[i], strlen(libraries[i])))
            return true;
    }
    return false;
}

void head_start_cancel(context *ctx)
{
    head_start *h = TAKE(ctx->head_start);
    if (!h)
        return;
    countdown_stop(&h->end);
    kernel_client_free(h->fork);
    json_decref(h->question);
    free(h);
}

static void finish(void *owner)
{
    context *ctx = owner;
    head_start *h = ctx->head_start;
    /* The old kernel has had nothing but the question, and that same cell starts at once. */
    if (h->fork_agrees && kernel_client_sent_count(ctx->kernel) == 1 &&
        queue_next_to_run(ctx) == h->cell && !variables_owe_notice(ctx))
        kernel_client_replace(&ctx->kernel, &h->fork);
    head_start_cancel(ctx);
    queue_advance(ctx);
}

/* On a later turn, as a kernel's client cannot be freed while it delivers a message. */
static void finish_soon(context *ctx)
{
    countdown_start(&ctx->head_start->end, context_clock(ctx), 0, finish, ctx);
}

static void ask(context *ctx, kernel_client *kernel)
{
    if (!kernel_client_request(kernel, CHANNEL_SHELL, "imports_request", ctx->head_start->question,
                               NULL))
        finish_soon(ctx);
}

static void on_fork_ready(void *owner)
{
    context *ctx = owner;
    ask(ctx, ctx->head_start->fork);
}

static void on_fork_message(void *owner, channel_kind kind, const message *msg)
{
    context *ctx = owner;
    span content = message_get_parts(msg)->content;
    ctx->head_start->fork_agrees = kind == CHANNEL_SHELL && message_is(msg, "imports_reply") &&
                                   span_is(json_scan_member(content, "agrees").text, "true");
    finish_soon(ctx);
}

static void on_fork_text(void *owner, bool is_stderr, span text)
{
    (void)is_stderr;
    (void)text;
    context *ctx = owner;
    ctx->head_start->fork_agrees = false;
    finish_soon(ctx);
}

static void on_fork_exit(void *owner, const process_end *end)
{
    (void)end;
    context *ctx = owner;
    ctx->head_start->fork_agrees = false;
    finish(ctx);
}

void head_start_take_reply(context *ctx, const message *reply)
{
    static const kernel_client_handlers handlers = {.on_ready = on_fork_ready,
                                                    .on_message = on_fork_message,
                                                    .on_text = on_fork_text,
                                                    .on_exit = on_fork_exit};
    head_start *h = ctx->head_start;
    if (h->fork)
        return;
    AUTO_BUFFER buffer text = {0};
    json_slice_decode(json_scan_member(message_get_parts(reply)->content, "branch"), &text);
    AUTO_FREE char *name = xasprintf("%s-branch", ctx->id);
    kernel_client_options options = {.spec = ctx->spec,
                                     .name = name,
                                     .cwd = ctx->cwd,
                                     .env = ctx->env,
                                     .branch = branch_key_of(buffer_span(&text))};
    error err;
    if (*options.branch.text)
        h->fork = kernel_client_new(ctx->shared->guest, &options, &handlers, ctx, &err);
    if (!h->fork)
        finish_soon(ctx);
}

void head_start_note_ready(context *ctx)
{
    if (!ctx->head_start)
        return;
    if (kernel_client_sent_count(ctx->kernel) > 0) {
        head_start_cancel(ctx);
        return;
    }
    countdown_start(&ctx->head_start->end, context_clock(ctx), PATIENCE_MS, finish, ctx);
    ask(ctx, ctx->kernel);
}

void head_start_consider(context *ctx, const cell *c, log_position begin)
{
    /* A cell's own variables would have to be set before its imports. */
    if (ctx->variables.coverage != COVERAGE_NO_CELLS || !ctx->spec->from_zygote ||
        ctx->head_start || queue_has_open_cells(ctx) || json_object_size(c->env_vars) > 0 ||
        c->code.len > MAX_CODE_BYTES || !mentions_a_library(c->code))
        return;
    json_t *question = json_pack("{ss%}", "code", c->code.data, c->code.len);
    if (!question)
        return;
    ctx->head_start = xalloc(sizeof(head_start));
    *ctx->head_start = (head_start){.cell = begin, .question = question};
    if (context_is_ready(ctx))
        head_start_note_ready(ctx);
}
