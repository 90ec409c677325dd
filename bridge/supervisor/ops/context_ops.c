/* The calls about contexts. */
#include "base/alloc.h"
#include "protocol/supervisor.h"
#include "supervisor/call.h"
#include "supervisor/log/notebook.h"

#include <limits.h>

/* A call that waits for a kernel. It holds an id, as the context may be deleted meanwhile. */
typedef struct {
    call *call;
    char context_id[ID_UUID_SIZE];
    bool deletes_on_failure;
} start_wait;

static bool answer_once_started(void *data, bool is_overdue)
{
    (void)is_overdue;
    start_wait *wait = data;
    context_list *contexts = call_contexts(wait->call);
    error err;
    context *ctx = context_list_find(contexts, wait->context_id, &err);
    if (ctx && context_is_starting(ctx))
        return false;
    const error *failure = ctx ? context_start_failure(ctx) : &err;
    if (failure)
        call_fail(wait->call, failure);
    else
        call_reply(wait->call, context_describe(ctx));
    if (ctx && failure && wait->deletes_on_failure)
        context_list_delete(contexts, ctx);
    free(wait);
    return true;
}

static void await_start(call *c, const context *ctx, bool deletes_on_failure)
{
    start_wait *wait = xalloc(sizeof *wait);
    *wait = (start_wait){.call = c, .deletes_on_failure = deletes_on_failure};
    memcpy(wait->context_id, context_id(ctx), sizeof wait->context_id);
    context_list_wait(call_contexts(c), 0, answer_once_started, wait);
}

static context *add_context(const call *c, error *err)
{
    const char *language = NULL;
    const char *cwd = "";
    json_t *env = NULL;
    if (!json_field_string(call_request(c), "language", &language, err) ||
        !json_field_string(call_request(c), "cwd", &cwd, err) ||
        !json_field_env(call_request(c), "env", &env, err))
        return NULL;
    if (strlen(cwd) >= PATH_MAX) {
        error_format(err, ERR_INVALID, "cwd is longer than %d bytes", PATH_MAX - 1);
        return NULL;
    }
    bool has_tilde = strcmp(cwd, "~") == 0 || span_starts_with(span_of(cwd), "~/");
    AUTO_FREE char *start =
        has_tilde ? xstrdup(GUEST_HOME) : context_list_default_cwd(call_contexts(c));
    AUTO_FREE char *absolute =
        cwd[0] == '/' ? xstrdup(cwd)
                      : xasprintf("%s%s%s", start, has_tilde || !*cwd ? "" : "/", cwd + has_tilde);
    return context_list_add(call_contexts(c), language, absolute, env, false, err);
}

static void create(call *c)
{
    error err;
    context *ctx = add_context(c, &err);
    if (!ctx) {
        call_fail(c, &err);
        return;
    }
    kernel_manager_start(ctx);
    await_start(c, ctx, true);
}
SUPERVISOR_OP(OP_CONTEXT_CREATE, create);

static void list(call *c)
{
    const context_list *contexts = call_contexts(c);
    json_t *rows = json_array();
    for (const context *ctx = context_list_next(contexts, NULL); ctx;
         ctx = context_list_next(contexts, ctx))
        json_array_append_new(rows, context_describe(ctx));
    call_reply(c, json_pack("{so}", "contexts", rows));
}
SUPERVISOR_OP(OP_CONTEXT_LIST, list);

/* NULL once the call has been failed. */
static context *require_context(call *c)
{
    error err;
    context *ctx = call_context(c, &err);
    if (!ctx)
        call_fail(c, &err);
    return ctx;
}

static void get(call *c)
{
    const context *ctx = require_context(c);
    if (ctx)
        call_reply(c, context_describe(ctx));
}
SUPERVISOR_OP(OP_CONTEXT_GET, get);

static void restart(call *c)
{
    context *ctx = require_context(c);
    if (!ctx)
        return;
    context_restart(ctx);
    await_start(c, ctx, false);
}
SUPERVISOR_OP(OP_CONTEXT_RESTART, restart);

static void interrupt(call *c)
{
    context *ctx = require_context(c);
    if (!ctx)
        return;
    queue_interrupt(ctx);
    call_reply(c, NULL);
}
SUPERVISOR_OP(OP_CONTEXT_INTERRUPT, interrupt);

static void remove_context(call *c)
{
    context *ctx = require_context(c);
    if (!ctx)
        return;
    context_list_delete(call_contexts(c), ctx);
    call_reply(c, NULL);
}
SUPERVISOR_OP(OP_CONTEXT_DELETE, remove_context);

static void export_notebook(call *c)
{
    const context *ctx = require_context(c);
    if (!ctx)
        return;
    uv_loop_t *loop = call_loop(c);
    output_log *log = history_log(context_list_history(call_contexts(c)));
    const template_kernel *spec = context_kernelspec(ctx);
    notebook_subject subject = {context_id(ctx), spec->language, spec->display_name};
    notebook_send(loop, log, call_take_peer(c), &subject);
}
SUPERVISOR_OP(OP_NOTEBOOK, export_notebook);
