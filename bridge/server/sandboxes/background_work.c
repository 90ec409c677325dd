#include "server/sandboxes/background_work.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/worker.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/private.h"
#include "server/sandboxes/supervision.h"

enum {
    RECHECK_S = 5 * 60,
    WATCH_MS = 3000,
    ANSWER_TIMEOUT_MS = 5000,
    /* Of processor time while it is watched. A thread that wakes now and then takes the first; the
     * second is a hundredth of a core. */
    STIRRING_US = 200,
    WORKING_US = WATCH_MS * 10,
    /* gVisor takes up to 20 ms of that time with nothing to do, and its own clocks miss short
     * bursts of work, so it cannot be measured from inside either. */
    GVISOR_IDLE_US = 40 * 1000,
    /* For what only waits or stirs, such as a server that nobody calls. */
    MAX_WAITING_MS = 24 * 60 * 60 * 1000,
};

typedef struct {
    sandbox *sandbox;
    int64_t deadline_ms; /* as this set it: if it moves, somebody wants the sandbox */
    int64_t other_processes;
    isolation_usage before;
    isolation_usage after;
    uv_timer_t timer;
} survey;

void background_work_note_use(sandbox *s)
{
    s->at_work_ms = clock_epoch_ms();
}

static void on_timer_closed(uv_handle_t *timer)
{
    survey *v = timer->data;
    sandbox_unref(v->sandbox);
    free(v);
}

static void conclude(void *data, const error *err)
{
    survey *v = data;
    sandbox *s = v->sandbox;
    int64_t used_us = err ? 0 : (v->after.cpu_ns - v->before.cpu_ns) / 1000;
    used_us -= s->settings.isolation == ISOLATION_GVISOR ? GVISOR_IDLE_US : 0;
    if (used_us >= WORKING_US || s->at_work_ms == 0)
        background_work_note_use(s);
    bool is_busy = (v->other_processes > 0 || used_us >= STIRRING_US) &&
                   clock_epoch_ms() - s->at_work_ms < MAX_WAITING_MS;
    if (!is_busy && s->deadline_ms == v->deadline_ms && sandbox_is_ready(s))
        lifecycle_park(s, NULL, NULL);
    uv_close((uv_handle_t *)&v->timer, on_timer_closed);
}

static bool measure_after(void *data, error *err)
{
    survey *v = data;
    return isolation_measure(sandbox_isolation(v->sandbox), v->sandbox->dir, &v->after, err);
}

static void on_watched(uv_timer_t *timer)
{
    worker_run(timer->loop, measure_after, conclude, timer->data);
}

static bool measure_before(void *data, error *err)
{
    survey *v = data;
    return isolation_measure(sandbox_isolation(v->sandbox), v->sandbox->dir, &v->before, err);
}

static void watch(void *data, const error *err)
{
    survey *v = data;
    if (err)
        conclude(v, err);
    else
        uv_timer_start(&v->timer, on_watched, WATCH_MS, 0);
}

/* The questions cost the sandbox some time, which must not be taken for work. */
static void on_settled(uv_timer_t *timer)
{
    worker_run(timer->loop, measure_before, watch, timer->data);
}

static void on_processes(void *data, json_t *result, const error *err)
{
    survey *v = data;
    v->other_processes += (int64_t)json_array_size(json_object_get(result, "processes"));
    /* An init with no time to answer has plenty to do. */
    if (json_get_integer(result, "commands", 0) > 0 || (err && err->code == ERR_TIMEOUT))
        v->other_processes = INT32_MAX;
    uv_timer_start(&v->timer, on_settled, WATCH_MS / 10, 0);
}

static void ask(survey *v, sandbox_service service, const char *op, sandbox_done done)
{
    AUTO_JSON json_t *request = json_pack("{s:s}", "op", op);
    bool saves = strcmp(op, OP_CHECKPOINT) == 0;
    sandbox_call(v->sandbox, service, request,
                 saves ? SUPERVISION_CHECKPOINT_TIMEOUT_MS : ANSWER_TIMEOUT_MS, done, v);
}

/* A kernel that runs beneath our driver is two processes. */
static int processes_of_kernel(const sandbox *s, const char *language)
{
    const template *t = sandbox_template(s);
    const template_kernel *kernel = t && language ? template_find_kernel(t, language, NULL) : NULL;
    return kernel && kernel->native && !kernel->checkpoints ? 2 : 1;
}

static void on_contexts(void *data, json_t *result, const error *err)
{
    (void)err;
    survey *v = data;
    const json_t *contexts = json_object_get(result, "contexts");
    for (size_t i = 0; i < json_array_size(contexts); i++) {
        const json_t *context = json_array_get(contexts, i);
        const char *state = json_get_string(context, "state") ?: "";
        /* One that runs a cell counts as a job. */
        if (strcmp(state, "idle") == 0)
            v->other_processes -=
                processes_of_kernel(v->sandbox, json_get_string(context, "language"));
    }
    ask(v, SANDBOX_INIT, "activity", on_processes);
}

static void on_saved(void *data, json_t *result, const error *err)
{
    (void)result;
    (void)err;
    ask(data, SANDBOX_SUPERVISOR, OP_CONTEXT_LIST, on_contexts);
}

/* Saving comes first, or the process that writes a checkpoint would be taken for a job. */
static void on_put_off(void *data, json_t *result, const error *err)
{
    (void)result;
    survey *v = data;
    v->deadline_ms = v->sandbox->deadline_ms;
    if (err)
        conclude(v, err);
    else
        ask(v, SANDBOX_SUPERVISOR, OP_CHECKPOINT, on_saved);
}

void background_work_park_unless_busy(sandbox *s, sandbox_done done, void *data)
{
    bool is_made_for_model =
        json_object_get(s->settings.metadata, BACKGROUND_WORK_LABEL) && !s->settings.is_fork;
    if ((!is_made_for_model && s->at_work_ms == 0) || !sandbox_is_ready(s)) {
        lifecycle_park(s, done, data);
        return;
    }
    survey *v = xalloc(sizeof *v);
    v->sandbox = sandbox_ref(s);
    uv_timer_init(s->registry->loop, &v->timer);
    v->timer.data = v;
    lifecycle_set_timeout(s, RECHECK_S, done, data);
    lifecycle_wait(s, on_put_off, v);
}
