#include "server/sandboxes/losses.h"

#include "protocol/desktop.h"
#include "protocol/init.h"
#include "protocol/stored_contexts.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/desktop_call.h"
#include "server/sandboxes/supervision.h"

#include <sys/param.h>

enum { SURVEY_TIMEOUT_MS = 5000, BROWSER_TIMEOUT_MS = 15 * 1000 };

static void keep_answer(void *data, json_t *result, const error *err)
{
    operation *op = data;
    if (!err)
        json_object_set(op->result, op->answer_key, result);
    operation_settle(op, NULL);
}

/* A call whose failure is not the operation's. Its result is kept apart, under `key`, since init
 * is free to say anything. */
static void ask(operation *op, const char *key, sandbox_service service, json_t *request,
                uint64_t timeout_ms)
{
    sandbox *s = op->sandbox;
    bool is_thawed = s->state == SANDBOX_RUNNING || op->has_thawed;
    op->answer_key = key;
    if (s->watch && is_thawed && !op->input.drop_memory && !operation_is_exact(op))
        sandbox_call(s, service, request, timeout_ms, keep_answer, operation_await(op));
    json_decref(request);
}

/* This comes first, or the process that writes a checkpoint would be counted. */
void losses_save_variables(operation *op)
{
    ask(op, "checkpoint", SANDBOX_SUPERVISOR, json_pack("{ss}", "op", OP_CHECKPOINT),
        SUPERVISION_CHECKPOINT_TIMEOUT_MS);
}

void losses_list_kernels(operation *op)
{
    ask(op, "kernels", SANDBOX_SUPERVISOR, json_pack("{ss}", "op", OP_CONTEXT_LIST),
        SURVEY_TIMEOUT_MS);
}

void losses_list_processes(operation *op)
{
    ask(op, "activity", SANDBOX_INIT, json_pack("{ss sb}", "op", "activity", "shm", true),
        SURVEY_TIMEOUT_MS);
}

static bool found_desktop(const operation *op)
{
    const json_t *found = json_object_get(json_object_get(op->result, "activity"), "processes");
    for (size_t i = 0; sandbox_has_desktop(op->sandbox) && i < json_array_size(found); i++) {
        if (strcmp(json_get_string(json_array_get(found, i), "name") ?: "", DESKTOP_X_SERVER) == 0)
            return true;
    }
    return false;
}

void losses_save_browser(operation *op)
{
    if (found_desktop(op))
        ask(op, "browser", SANDBOX_INIT, desktop_call_new("save"), BROWSER_TIMEOUT_MS);
}

void losses_close_browser(operation *op)
{
    if (found_desktop(op))
        ask(op, "browser", SANDBOX_INIT, desktop_call_new("close"), BROWSER_TIMEOUT_MS);
}

/* The processes that are certain to be no kernel's. */
static int64_t count_background_processes(const operation *op)
{
    const json_t *activity = json_object_get(op->result, "activity");
    const json_t *contexts = json_object_get(json_object_get(op->result, "kernels"), "contexts");
    int64_t commands = json_get_integer(activity, "commands", 0);
    if (!activity || !contexts || !sandbox_template(op->sandbox))
        return commands;
    int64_t others = (int64_t)json_array_size(json_object_get(activity, "processes"));
    for (size_t i = 0; i < json_array_size(contexts); i++) {
        const json_t *context = json_array_get(contexts, i);
        if (strcmp(json_get_string(context, "state") ?: "", "dormant") == 0)
            continue;
        /* A kernel that is not a fork of the zygote may be any number of processes. */
        const template_kernel *kernel = template_find_kernel(
            sandbox_template(op->sandbox), json_get_string(context, "language"), NULL);
        if (!kernel || !kernel->from_zygote)
            return commands;
        others--;
    }
    return MAX(commands, others);
}

json_t *losses_besides_variables(const operation *op, const char *process_fate,
                                 const char *file_fate)
{
    json_t *clauses = json_array();
    if (found_desktop(op))
        json_array_append_new(
            clauses, json_sprintf("the desktop's windows were %s (the browser's profile is kept)",
                                  process_fate));
    long long processes = count_background_processes(op);
    if (processes > 0)
        json_array_append_new(
            clauses, json_sprintf("%lld background %s %s", processes,
                                  processes == 1 ? "process was" : "processes were", process_fate));
    if (json_is_true(json_object_get(json_object_get(op->result, "activity"), "has_shm_files")))
        json_array_append_new(clauses,
                              json_sprintf("the files in " INIT_SHM_FOLDER " were %s", file_fate));
    return clauses;
}

static bool recall_on_worker(void *data, error *err)
{
    const operation *op = data;
    json_t *rows = stored_contexts_not_kept(op->sandbox->dir, err);
    return rows && json_object_set_new(op->result, "not_kept", rows) == 0;
}

static void report(operation *op, const char *process_fate, const char *file_fate)
{
    json_t *rows = json_object_get(op->result, "not_kept");
    if (!rows) {
        operation_work(op, recall_on_worker);
        return;
    }
    AUTO_JSON json_t *clauses = losses_besides_variables(op, process_fate, file_fate);
    for (size_t i = 0; i < json_array_size(clauses); i++)
        json_array_append_new(rows, json_pack("{sO}", "reason", json_array_get(clauses, i)));
}

void losses_report_hibernation(operation *op)
{
    report(op, "ended", "lost");
}

void losses_report_copy(operation *op)
{
    report(op, "not copied", "not copied");
}
