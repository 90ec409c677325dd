/* Hibernating and parking. The supervisor knows which variables would be lost; which processes
 * and files in memory would be is worked out here, from what it and init say. */
#include "sandbox/lifecycle.h"

#include "init/protocol.h"
#include "sandbox/supervision.h"
#include "supervisor/protocol.h"

#include <sys/param.h>

enum { SURVEY_TIMEOUT_MS = 5000 };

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
    op->answer_key = key;
    if (op->sandbox->watch)
        sandbox_call(op->sandbox, service, request, timeout_ms, keep_answer, operation_await(op));
    json_decref(request);
}

/* This comes first, or the process that writes a checkpoint would be counted. */
static void save_variables(operation *op)
{
    ask(op, "checkpoint", SANDBOX_SUPERVISOR, json_pack("{ss}", "op", OP_CHECKPOINT),
        SUPERVISION_CHECKPOINT_TIMEOUT_MS);
}

static void list_kernels(operation *op)
{
    ask(op, "kernels", SANDBOX_SUPERVISOR, json_pack("{ss}", "op", OP_CONTEXT_LIST),
        SURVEY_TIMEOUT_MS);
}

static void list_processes(operation *op)
{
    ask(op, "activity", SANDBOX_INIT, json_pack("{ss sb}", "op", "activity", "shm", true),
        SURVEY_TIMEOUT_MS);
}

/* What would end with the sandbox's processes, variables apart. */
typedef struct {
    int64_t processes; /* that are no kernel */
    bool has_shm_files;
    bool is_complete; /* else there may be more */
} casualties;

static casualties count_casualties(const operation *op)
{
    const json_t *activity = json_object_get(op->result, "activity");
    const json_t *contexts = json_object_get(json_object_get(op->result, "kernels"), "contexts");
    casualties found = {.processes = json_get_integer(activity, "commands", 0),
                        .has_shm_files = json_is_true(json_object_get(activity, "has_shm_files"))};
    if (!activity || !contexts || !sandbox_template(op->sandbox))
        return found;
    int64_t others = (int64_t)json_array_size(json_object_get(activity, "processes"));
    for (size_t i = 0; i < json_array_size(contexts); i++) {
        const json_t *context = json_array_get(contexts, i);
        if (strcmp(json_get_string(context, "state") ?: "", "dormant") == 0)
            continue;
        /* A kernel that is not a fork of the zygote may be any number of processes. */
        const template_kernel *kernel = template_find_kernel(
            sandbox_template(op->sandbox), json_get_string(context, "language"), NULL);
        if (!kernel || !kernel->from_zygote)
            return found;
        others--;
    }
    found.processes = MAX(found.processes, others);
    found.is_complete = true;
    return found;
}

static void ask_to_hibernate(operation *op, bool only_if_lossless)
{
    supervision_expect_exit(op);
    if (op->sandbox->watch)
        operation_call(
            op, json_pack("{ss sb}", "op", OP_HIBERNATE, "only_if_lossless", only_if_lossless),
            SUPERVISION_CHECKPOINT_TIMEOUT_MS);
}

static void hibernate(operation *op)
{
    ask_to_hibernate(op, false);
}

static void report_loss(operation *op, json_t *reason)
{
    json_array_append_new(json_object_get(op->result, "not_kept"),
                          json_pack("{so}", "reason", reason));
}

static void report_casualties(operation *op)
{
    casualties lost = count_casualties(op);
    if (lost.processes > 0)
        report_loss(op, json_sprintf("%lld background %s ended", (long long)lost.processes,
                                     lost.processes == 1 ? "process was" : "processes were"));
    if (lost.has_shm_files)
        report_loss(op, json_string("the files in " INIT_SHM_FOLDER " were lost"));
}

void lifecycle_hibernate(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {supervision_thaw, save_variables, list_kernels, list_processes, hibernate,
                  report_casualties, supervision_clear, supervision_note_sleep},
        .finally = {supervision_match_state},
    };
    operation_start(s, &plan, (operation_input){0}, done, data);
}

static void require_awake(operation *op)
{
    op->satisfied = op->sandbox->state != SANDBOX_RUNNING;
}

static void hibernate_if_lossless(operation *op)
{
    const json_t *report = json_object_get(op->result, "checkpoint");
    casualties at_stake = count_casualties(op);
    if (json_is_true(json_object_get(report, "complete")) && at_stake.is_complete &&
        at_stake.processes == 0 && !at_stake.has_shm_files)
        ask_to_hibernate(op, true);
}

static void freeze_unless_hibernated(operation *op)
{
    if (json_is_true(json_object_get(op->result, "hibernated")))
        return;
    op->stops_supervisor = false;
    supervision_freeze(op);
}

void lifecycle_park(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {require_awake, save_variables, list_kernels, list_processes,
                  hibernate_if_lossless, freeze_unless_hibernated, supervision_clear,
                  supervision_note_sleep},
    };
    operation_start(s, &plan, (operation_input){0}, done, data);
}
