#include "server/builds/runner.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/worker.h"
#include "protocol/sandbox_variables.h"
#include "server/builds/catalog.h"
#include "server/builds/stage.h"
#include "server/builds/step_call.h"
#include "server/sandboxes/lifecycle.h"
#include "templates/image_layout.h"

#include <sodium.h>
#include <sys/mman.h>

/* As the step script has it. */
#define UPLOAD_PATH "/.build-upload"

enum { TIMEOUT_S = 3600, READY_TIMEOUT_S = 600, MAX_TITLE_LEN = 200 };

struct runner {
    runner_setup setup;
    build_order *order;
    build_state state;
    uv_timer_t turn;
    uv_timer_t deadline;
    error failure;
    bool is_storing;

    size_t stage_number; /* the base's is 0, and then they follow the steps' */
    stage stage;
    char key[2 * crypto_generichash_BYTES + 1];
    bool is_forced; /* stays so for the stages that follow */
    const stage_act *next_act;
    size_t next_command;
    sandbox *sandbox;
    bool keeps_processes;
    int64_t written_bytes;
};

static void take_turn(uv_timer_t *turn);

/* Every act ends here, perhaps before it has returned, so the next one waits for a later turn. */
static void settle(void *data, const error *err)
{
    runner *r = data;
    if (err && r->failure.code == ERR_NONE)
        r->failure = *err;
    uv_timer_start(&r->turn, take_turn, 0, 0);
}

static void on_answer(void *data, json_t *result, const error *err)
{
    (void)result;
    settle(data, err);
}

static step_caller caller_of(runner *r, sandbox_done done)
{
    return (step_caller){r->setup.loop, r->sandbox, r->stage.user, done, r};
}

static void on_created(void *data, sandbox *s, const error *err)
{
    runner *r = data;
    r->sandbox = s ? sandbox_ref(s) : NULL;
    settle(r, err);
}

static void create(runner *r)
{
    AUTO_JSON json_t *metadata = catalog_step_metadata(r->key);
    AUTO_JSON json_t *env = json_copy(r->state.env);
    AUTO_JSON json_t *no_mounts = json_array();
    sandbox_order order = {
        .origin = r->state.origin,
        .settings = {r->state.limits, .expiry = SANDBOX_EXPIRY_KILL, .metadata = metadata,
                     .env = env, .mounts = no_mounts},
        .timeout_s = 2 * (int64_t)TIMEOUT_S,
    };
    scope_create(r->setup.owner, &order, on_created, r);
}

static void send_login(runner *r)
{
    AUTO_FD int fd = memfd_create("login", MFD_CLOEXEC);
    error err;
    if (file_write_all(fd, span_of(r->order->login ?: ""), &err) && lseek(fd, 0, SEEK_SET) == 0)
        step_call_send_file(caller_of(r, on_answer), TAKE_FD(fd), IMAGE_PULL_LOGIN);
    else
        settle(r, &err);
}

static void send_upload(runner *r)
{
    const upload *u = upload_find(r->setup.uploads, r->setup.owner, r->stage.files_hash);
    int fd = u && upload_path(u) ? open(upload_path(u), O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0)
        step_call_send_file(caller_of(r, on_answer), fd, UPLOAD_PATH);
    else
        settle(r, &(error){ERR_NOT_FOUND, "its files have not been uploaded"});
}

/* The variables go into the step's snapshot, from which a cached step gets them too. */
static void on_ran(void *data, json_t *variables, const error *err)
{
    runner *r = data;
    if (!err) {
        json_t *env = json_copy(sandbox_get_settings(r->sandbox)->env);
        json_object_update(env, variables);
        sandbox_replace_env(r->sandbox, env);
    }
    settle(r, err);
}

static void run_command(runner *r, sandbox_done done)
{
    step_call_run(caller_of(r, done), json_array_get(r->stage.commands, r->next_command++),
                  r->setup.log);
}

static void on_overdue(uv_timer_t *deadline)
{
    runner_cancel(deadline->data, &(error){ERR_TIMEOUT, "a build can take at most an hour"});
}

static void on_never_ready(uv_timer_t *deadline)
{
    runner_cancel(deadline->data,
                  &(error){ERR_TIMEOUT, "the ready command did not succeed in ten minutes"});
}

/* The signs reach the stage's snapshot with the variables of its next sandbox. */
static void keep_signs(runner *r, const json_t *variables)
{
    json_t *signs = json_object_get(variables, SANDBOX_VARIABLE_READY_SIGNS);
    if (signs)
        json_object_set(r->state.env, SANDBOX_VARIABLE_READY_SIGNS, signs);
    else if (span_starts_with(span_of(r->state.ready), "sleep "))
        build_log_say(r->setup.log, BUILD_LOG_WARN,
                      "Every new sandbox will wait that long too. A ready command that checks, "
                      "such as wait_for_port, or gVisor's isolation, avoids that.");
}

static void on_started(void *data, json_t *variables, const error *err)
{
    runner *r = data;
    if (!err && !r->keeps_processes)
        keep_signs(r, variables);
    error why = err ? *err : (error){0};
    error_prefix(&why, "the start command");
    settle(r, err ? &why : NULL);
}

static void start_if(runner *r, bool are_processes_kept)
{
    bool can_keep = sandbox_get_settings(r->sandbox)->isolation == ISOLATION_GVISOR;
    if (!r->stage.commands || can_keep != are_processes_kept) {
        settle(r, NULL);
        return;
    }
    r->keeps_processes = are_processes_kept;
    build_log_say(r->setup.log, BUILD_LOG_INFO, "Starting `%s`, and waiting for `%s`",
                  r->state.start, r->state.ready);
    uv_timer_start(&r->deadline, on_never_ready, READY_TIMEOUT_S * UINT64_C(1000), 0);
    run_command(r, on_started);
}

static void go_on_from(runner *r, const snapshot *step)
{
    build_state *state = &r->state;
    free(TAKE_VALUE(state->origin, xstrdup(snapshot_id(step))));
    free(TAKE_VALUE(state->identity, xstrdup(snapshot_sandbox_id(step))));
    json_decref(TAKE_VALUE(state->env, json_copy(snapshot_get_settings(step)->env)));
}

static void on_snapshot(void *data, json_t *result, const error *err)
{
    runner *r = data;
    if (!err)
        go_on_from(r, snapshot_find(r->setup.owner, json_get_string(result, "id")));
    settle(r, err);
}

static bool measure_on_worker(void *data, error *err)
{
    (void)err;
    runner *r = data;
    r->written_bytes =
        isolation_measure_disk(scope_config(r->setup.owner)->isolation, sandbox_dir(r->sandbox));
    return true;
}

/* The team is charged for what the step wrote, or few steps would fit its quota. */
static void take_snapshot(void *data, const error *err)
{
    (void)err;
    runner *r = data;
    snapshot_order order = {.files_only = !r->keeps_processes,
                            .charged_mb = 1 + r->written_bytes / (int64_t)MIB};
    json_array_append_new(r->setup.steps, json_string(sandbox_id(r->sandbox)));
    snapshot_take(r->sandbox, order, on_snapshot, r);
}

static void on_killed(void *data, json_t *result, const error *err)
{
    (void)result, (void)err;
    runner *r = data;
    sandbox_unref(TAKE(r->sandbox));
    settle(r, NULL);
}

static void act(runner *r, stage_act what)
{
    switch (what) {
    case ACT_CREATE:
        create(r);
        break;
    case ACT_SEND_LOGIN:
        send_login(r);
        break;
    case ACT_SEND_UPLOAD:
        send_upload(r);
        break;
    case ACT_RUN:
        run_command(r, on_ran);
        break;
    case ACT_HALT:
        lifecycle_shut_down(r->sandbox, on_answer, r);
        break;
    case ACT_RESUME:
        lifecycle_resume(r->sandbox, (lifecycle_resumption){LIFECYCLE_SAME_TIMEOUT, true},
                         on_answer, r);
        break;
    case ACT_RUN_CELL:
        step_call_run_cell(caller_of(r, on_answer));
        break;
    case ACT_START_UNLESS_KEPT:
    case ACT_START_IF_KEPT:
        start_if(r, what == ACT_START_IF_KEPT);
        break;
    case ACT_SNAPSHOT:
        worker_run(r->setup.loop, measure_on_worker, take_snapshot, r);
        break;
    case ACT_KILL:
    case ACT_END:
        lifecycle_kill(r->sandbox, on_killed, r);
        break;
    }
}

/* Of all that a stage's result depends on, but for the network. */
static void make_key(runner *r)
{
    AUTO_JSON json_t *inputs =
        json_pack("[s O O? s? s? o b s? s?]", r->state.identity, r->state.env, r->stage.commands,
                  r->stage.user, r->stage.files_hash, sandbox_limits_to_json(&r->state.limits),
                  r->stage_number == 0, team_get_rules(scope_team(r->setup.owner))->isolation,
                  scope_config(r->setup.owner)->only_isolation);
    AUTO_FREE char *text = json_dumps(inputs, JSON_SORT_KEYS);
    unsigned char hash[crypto_generichash_BYTES];
    crypto_generichash(hash, sizeof hash, (unsigned char *)text, strlen(text), NULL, 0);
    sodium_bin2hex(r->key, sizeof r->key, hash, sizeof hash);
}

static void name_step(const runner *r, const build_step *step, buffer *title)
{
    char number[24];
    snprintf(number, sizeof number, "%zu", r->stage_number);
    build_log_begin_step(r->setup.log, number);
    buffer_printf(title, "[%s/%zu] %s", number, r->order->step_count,
                  build_step_type_name(step->type));
    /* Of variables only the names, since a value may be a secret. */
    size_t count = step->type == STEP_COPY ? 2 : step->type == STEP_ENV ? MAX_TITLE_LEN : 1;
    for (size_t i = 0; i < count && *build_step_arg(step, i); i += step->type == STEP_ENV ? 2 : 1)
        buffer_printf(title, " %s", build_step_arg(step, i));
}

static bool plan_stage(runner *r, buffer *title, error *err)
{
    const build_order *order = r->order;
    if (r->stage_number == 0) {
        build_log_begin_step(r->setup.log, "base");
        buffer_printf(title, "[base] FROM %s", order->image ?: order->base);
        return stage_for_base(&r->state, order, &r->stage, err);
    }
    if (r->stage_number <= order->step_count) {
        const build_step *step = &order->steps[r->stage_number - 1];
        name_step(r, step, title);
        return stage_for_step(&r->state, step, &r->stage, err);
    }
    build_log_begin_step(r->setup.log, "finalize");
    if (r->stage_number == order->step_count + 1) {
        stage_for_python(&r->state, &r->stage);
        buffer_add_text(title, r->stage.acts ? "[finalize] Setting up Python" : "");
    } else {
        stage_for_result(&r->state, &r->stage);
        buffer_add_text(title, "[finalize] Trying the template");
    }
    return true;
}

static void begin_stage(runner *r)
{
    AUTO_BUFFER buffer title = {0};
    stage_release(&r->stage);
    const snapshot *cached = NULL;
    bool needs_snapshot = plan_stage(r, &title, &r->failure) && r->stage.acts;
    r->is_forced = r->is_forced || r->stage.is_forced;
    if (needs_snapshot) {
        make_key(r);
        cached = r->is_forced ? NULL : catalog_find_step(r->setup.owner, r->key);
    }
    if (title.len > 0)
        build_log_say(r->setup.log, BUILD_LOG_INFO, "%.*s%s", MAX_TITLE_LEN, buffer_string(&title),
                      cached ? " (cached)" : "");
    if (cached) {
        json_array_append_new(r->setup.steps, json_string(snapshot_sandbox_id(cached)));
        go_on_from(r, cached);
    }
    r->next_act = cached ? NULL : r->stage.acts;
    r->next_command = 0;
    r->stage_number++;
}

static void store_template(runner *r)
{
    AUTO_JSON json_t *env = stage_final_env(&r->state);
    AUTO_JSON json_t *metadata = catalog_tag_metadata(r->setup.build_id, r->setup.steps);
    snapshot *last = snapshot_find(r->setup.owner, r->state.origin);
    r->is_storing = true;
    if (last)
        snapshot_copy(last, r->setup.names, env, metadata, settle, r);
    else
        settle(r, &(error){ERR_CONFLICT, "the build's snapshot was deleted"});
}

static void release(uv_handle_t *turn)
{
    runner *r = turn->data;
    stage_release(&r->stage);
    build_state_release(&r->state);
    build_order_free(r->order);
    free(r);
}

static void close_turn(uv_handle_t *deadline)
{
    runner *r = deadline->data;
    uv_close((uv_handle_t *)&r->turn, release);
}

static bool is_within_stage(const runner *r)
{
    return r->next_act && *r->next_act != ACT_END;
}

static void take_turn(uv_timer_t *turn)
{
    runner *r = turn->data;
    while (r->failure.code == ERR_NONE && !is_within_stage(r) &&
           r->stage_number <= r->order->step_count + 2)
        begin_stage(r);
    bool has_failed = r->failure.code != ERR_NONE;
    if (has_failed && r->sandbox) {
        act(r, ACT_KILL);
    } else if (has_failed || r->is_storing) {
        uv_close((uv_handle_t *)&r->deadline, close_turn);
        r->setup.done(r->setup.data, has_failed ? &r->failure : NULL);
    } else if (is_within_stage(r)) {
        act(r, *r->next_act++);
    } else {
        store_template(r);
    }
}

runner *runner_start(const runner_setup *setup, build_order *order)
{
    runner *r = xalloc(sizeof *r);
    *r =
        (runner){*setup, order, {setup->owner, .limits = setup->limits}, .is_forced = order->force};
    uv_timer_init(setup->loop, &r->turn);
    uv_timer_init(setup->loop, &r->deadline);
    r->turn.data = r->deadline.data = r;
    uv_timer_start(&r->deadline, on_overdue, TIMEOUT_S * UINT64_C(1000), 0);
    settle(r, NULL);
    return r;
}

bool runner_cancel(runner *r, const error *why)
{
    if (r->is_storing)
        return false;
    if (r->failure.code == ERR_NONE)
        r->failure = *why;
    if (r->sandbox)
        lifecycle_kill(r->sandbox, NULL, NULL);
    return true;
}
