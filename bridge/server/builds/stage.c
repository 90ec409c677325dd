#include "server/builds/stage.h"

#include "base/alloc.h"
#include "protocol/sandbox_variables.h"
#include "protocol/supervisor.h"
#include "server/builds/catalog.h"
#include "server/builds/substitution.h"
#include "templates/image_layout.h"

#include <stdarg.h>

/* As JSON they must fit one argument of a program. */
enum { MAX_ENV_BYTES = 100 * KIB };

static const stage_act copy_base[] = {ACT_CREATE, ACT_SNAPSHOT, ACT_KILL, ACT_END};
static const stage_act run[] = {ACT_CREATE, ACT_RUN, ACT_SNAPSHOT, ACT_KILL, ACT_END};
static const stage_act copy[] = {ACT_CREATE,   ACT_SEND_UPLOAD, ACT_RUN,
                                 ACT_SNAPSHOT, ACT_KILL,        ACT_END};
/* The pull sets SANDBOX_VARIABLE_IMAGE, so the sandbox comes back without the host's folders. */
static const stage_act pull[] = {ACT_CREATE, ACT_SEND_LOGIN, ACT_RUN,  ACT_HALT, ACT_RESUME,
                                 ACT_RUN,    ACT_SNAPSHOT,   ACT_KILL, ACT_END};
/* Neither the cell, nor a start command whose processes cannot be kept, leaves a trace. */
static const stage_act try_and_keep[] = {
    ACT_CREATE,   ACT_RUN_CELL, ACT_START_UNLESS_KEPT,
    ACT_KILL,     ACT_CREATE,   ACT_START_IF_KEPT,
    ACT_SNAPSHOT, ACT_KILL,     ACT_END,
};

/* The arguments end with NULL. */
static void add_script(stage *s, ...)
{
    json_t *argv = json_pack("[ss]", "/bin/bash", SANDBOX_STEP_SCRIPT);
    va_list arguments;
    va_start(arguments, s);
    for (const char *word; (word = va_arg(arguments, const char *));)
        json_array_append_new(argv, json_string(word));
    va_end(arguments);
    s->commands = s->commands ?: json_array();
    json_array_append_new(s->commands, argv);
}

/* A bridge that is not run as root has no user to give but the default one. */
static char *acting_user(const build_state *state, const char *name)
{
    return *name && scope_config(state->owner)->host.separate_uids ? xstrdup(name) : NULL;
}

static const char *current_user(const build_state *state)
{
    return json_get_string(state->env, SANDBOX_VARIABLE_USER) ?: "user";
}

static json_t *visible_env(const build_state *state)
{
    json_t *env = json_object_get(state->env, SANDBOX_VARIABLE_IMAGE)
                      ? json_object()
                      : json_copy(state->template_env);
    json_object_update(env, state->env);
    if (strcmp(current_user(state), "root") == 0)
        json_object_set_new(env, "HOME", json_string("/root"));
    return env;
}

static template *open_base(build_state *state, const char *name, error *err)
{
    const snapshot *snap = snapshot_find(state->owner, name);
    state->origin = xstrdup(snap ? snapshot_id(snap) : name);
    state->env = snap ? json_copy(snapshot_get_settings(snap)->env) : json_object();
    if (!snap) {
        template *t = scope_open_template(state->owner, name, err);
        state->identity = t ? xstrdup(template_dir(t)) : NULL;
        return t;
    }
    /* A template that is built again without a change has new snapshots with the old content. */
    state->identity =
        xstrdup(catalog_build_id(snap) ? snapshot_sandbox_id(snap) : snapshot_dir(snap));
    return isolation_open_template(scope_config(state->owner)->isolation,
                                   snapshot_template_dir(snap), err);
}

static void choose_commands(build_state *state, const build_order *order, const template *base)
{
    AUTO_JSON json_t *env = visible_env(state);
    const char *start = json_get_string(env, SANDBOX_VARIABLE_START)
                            ?: order->image ? "" : template_start_command(base) ?: "";
    const char *ready = order->start ? "" : json_get_string(env, SANDBOX_VARIABLE_READY) ?: "";
    state->start = xstrdup(order->start ?: start);
    state->ready = xstrdup(order->ready ?: ready);
    /* Nothing starts in the sandboxes of steps. */
    json_object_set_new(state->env, SANDBOX_VARIABLE_START, json_string(""));
    json_object_set_new(state->env, SANDBOX_VARIABLE_READY, json_string(""));
    if (json_object_get(state->env, SANDBOX_VARIABLE_READY_SIGNS))
        json_object_set_new(state->env, SANDBOX_VARIABLE_READY_SIGNS, json_string(""));
}

bool stage_for_base(build_state *state, const build_order *order, stage *out, error *err)
{
    AUTO_TEMPLATE template *base = open_base(state, order->base ?: STAGE_IMAGE_TEMPLATE, err);
    if (!base)
        return false;
    state->template_env = json_deep_copy(template_env(base));
    choose_commands(state, order, base);
    /* A snapshot may hold processes and variables, of which steps get none. */
    const snapshot *snap = snapshot_find(state->owner, state->origin);
    out->acts = snap ? copy_base : NULL;
    if (order->image) {
        *out = (stage){pull, .user = acting_user(state, "root")};
        add_script(out, "pull", order->image, NULL);
        json_array_append_new(out->commands, json_pack("[ss]", IMAGE_ADAPT, "switch-root"));
    }
    /* A caller names the least disk that will do. */
    sandbox_limits usual =
        snap ? snapshot_get_settings(snap)->limits : scope_default_limits(state->owner, base);
    if (state->limits.disk_mb <= usual.disk_mb)
        state->limits.disk_mb = 0;
    return true;
}

static bool set_variables(build_state *state, const build_step *step, error *err)
{
    AUTO_JSON json_t *before = visible_env(state);
    size_t bytes = json_dumpb(state->env, NULL, 0, JSON_COMPACT);
    for (size_t i = 0; i < json_array_size(step->args); i += 2) {
        const char *name = build_step_arg(step, i);
        AUTO_FREE char *value = substitute(build_step_arg(step, i + 1), before, err);
        if (!value)
            return error_wrap(err, "%.100s", name);
        if ((bytes += strlen(name) + strlen(value)) > MAX_ENV_BYTES)
            return error_set(err, ERR_TOO_LARGE, "the variables are over %d bytes", MAX_ENV_BYTES);
        json_object_set_new(state->env, name, json_string(value));
    }
    return true;
}

static char *absolute_path(const json_t *env, const char *given, error *err)
{
    AUTO_FREE char *path = substitute(given, env, err);
    if (!path || *path == '/')
        return TAKE(path);
    if (strcmp(path, "~") == 0 || span_starts_with(span_of(path), "~/"))
        return xasprintf("%s%s", json_get_string(env, "HOME") ?: GUEST_HOME, path + 1);
    const char *folder = json_get_string(env, SANDBOX_VARIABLE_WORKDIR) ?: GUEST_HOME;
    return xasprintf("%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path);
}

static bool plan_copy(const build_state *state, const build_step *step, const json_t *env,
                      stage *out, error *err)
{
    AUTO_FREE char *destination = absolute_path(env, build_step_arg(step, 1), err);
    AUTO_FREE char *owner = destination ? substitute(build_step_arg(step, 2), env, err) : NULL;
    if (!owner)
        return false;
    out->acts = copy;
    out->files_hash = step->files_hash;
    add_script(out, "copy", build_step_arg(step, 0), destination,
               *owner ? owner : current_user(state), build_step_arg(step, 3), NULL);
    return true;
}

bool stage_for_step(build_state *state, const build_step *step, stage *out, error *err)
{
    AUTO_JSON json_t *env = visible_env(state);
    AUTO_FREE char *value = NULL;
    const char *user = step->type == STEP_RUN ? build_step_arg(step, 1) : "root";
    *out = (stage){run, .user = acting_user(state, user), .is_forced = step->force};
    switch (step->type) {
    case STEP_RUN:
        add_script(out, "run", build_step_arg(step, 0), NULL);
        return true;
    case STEP_COPY:
        return plan_copy(state, step, env, out, err);
    case STEP_ENV:
        out->acts = NULL;
        return set_variables(state, step, err);
    case STEP_WORKDIR:
        if ((value = absolute_path(env, build_step_arg(step, 0), err)))
            add_script(out, "workdir", value, current_user(state), NULL);
        break;
    case STEP_USER:
        if ((value = substitute(build_step_arg(step, 0), env, err)))
            add_script(out, "user", value, NULL);
        break;
    }
    return value != NULL;
}

void stage_for_python(const build_state *state, stage *out)
{
    if (!json_object_get(state->env, SANDBOX_VARIABLE_IMAGE))
        return;
    AUTO_FREE char *env = json_dumps(state->env, JSON_COMPACT | JSON_SORT_KEYS);
    *out = (stage){run, .user = acting_user(state, "root")};
    add_script(out, "adopt", env, json_get_string(state->env, SANDBOX_VARIABLE_WORKDIR) ?: "",
               current_user(state), NULL);
}

void stage_for_result(const build_state *state, stage *out)
{
    out->acts = try_and_keep;
    if (*state->start || *state->ready)
        add_script(out, "start", state->start, state->ready, NULL);
}

json_t *stage_final_env(const build_state *state)
{
    json_t *env = json_copy(state->env);
    json_object_set_new(env, SANDBOX_VARIABLE_START, json_string(state->start));
    json_object_set_new(env, SANDBOX_VARIABLE_READY, json_string(state->ready));
    return env;
}

void stage_release(stage *s)
{
    json_decref(s->commands);
    free(s->user);
    *s = (stage){0};
}

void build_state_release(build_state *state)
{
    free(state->origin);
    free(state->identity);
    json_decref(state->template_env);
    json_decref(state->env);
    free(state->start);
    free(state->ready);
}
