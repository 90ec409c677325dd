#include "server/mcp/workspace.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "server/sandboxes/background_work.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/snapshot.h"

#define SCOPE_LABEL BACKGROUND_WORK_LABEL
#define NAME_LABEL "mcp_sandbox"
/* Holds the names that are given on connections with no scope. */
#define COMMON_SCOPE "default"

/* How long a sandbox stays awake after the longest that its last call could take. */
enum { MIN_IDLE_S = 5 * 60, MAX_IDLE_S = 15 * 60 };
enum { MAX_NAME_BYTES = 128, OWN_SCOPE_SIZE = 33 };

typedef struct {
    sandbox *sandbox;
    int64_t busy_s;
    int64_t paused_ms;
    bool has_no_key;
    workspace_opened done;
    void *data;
} opening;

/* A fork has its parent's labels, but belongs to whoever made it. */
static bool has_label(const sandbox *s, const char *label, const char *wanted)
{
    const sandbox_settings *settings = sandbox_get_settings(s);
    const char *value = json_get_string(settings->metadata, label);
    return !settings->is_fork && (value && wanted ? strcmp(value, wanted) == 0 : value == wanted);
}

static sandbox *find_by_labels(const scope *sc, const workspace *w)
{
    for (sandbox *s = scope_next_own(sc, NULL); s; s = scope_next_own(sc, s)) {
        if (has_label(s, SCOPE_LABEL, w->scope) && has_label(s, NAME_LABEL, w->name))
            return s;
    }
    return NULL;
}

/* An id that was pasted with a space or in capitals must not pass for a new sandbox's name. */
static bool is_sandbox_id(const char *text)
{
    static const char space[] = " \t\r\n";
    text += strspn(text, space);
    size_t len = strspn(text, "0123456789abcdefABCDEF");
    return len == SANDBOX_ID_SIZE - 1 && !text[len + strspn(text + len, space)];
}

workspace_kind workspace_get_kind(const workspace *w)
{
    if (!w->scope)
        return WORKSPACE_BY_HANDLE;
    return is_sandbox_id(w->scope) ? WORKSPACE_PINNED : WORKSPACE_NAMED;
}

bool workspace_has_desktop(scope *sc, const workspace *w)
{
    const sandbox *s = !w->scope                 ? NULL
                       : is_sandbox_id(w->scope) ? scope_find(sc, w->scope, NULL)
                                                 : find_by_labels(sc, w);
    if (s)
        return sandbox_has_desktop(s);
    const char *origin = w->template ?: TEMPLATE_DEFAULT;
    const snapshot *source = snapshot_find(sc, origin);
    error err;
    AUTO_TEMPLATE template *t = source ? template_open_dir(snapshot_template_dir(source), &err)
                                       : scope_open_template(sc, origin, &err);
    return t && template_has_desktop(t);
}

static void finish(void *data, json_t *result, const error *err)
{
    (void)result;
    AUTO_FREE opening *o = data;
    o->done(o->data, err ? NULL : o->sandbox, o->paused_ms, err);
    sandbox_unref(o->sandbox);
}

/* Moving the deadline is a write to the store, so it is moved far enough for the next calls too. */
static void on_awake(void *data, json_t *result, const error *err)
{
    opening *o = data;
    int64_t deadline_ms = sandbox_deadline_ms(o->sandbox);
    int64_t needed_ms = clock_epoch_ms() + (o->busy_s + MIN_IDLE_S) * 1000;
    bool may_move =
        !o->has_no_key || sandbox_get_settings(o->sandbox)->expiry == SANDBOX_EXPIRY_PARK;
    background_work_note_use(o->sandbox);
    if (err || !may_move || deadline_ms == 0 || deadline_ms > needed_ms)
        finish(o, result, err);
    else
        lifecycle_resume(o->sandbox, (lifecycle_resumption){.timeout_s = o->busy_s + MAX_IDLE_S},
                         finish, o);
}

static void wake(void *data, json_t *result, const error *err)
{
    static const lifecycle_resumption as_before = {.timeout_s = LIFECYCLE_SAME_TIMEOUT};
    opening *o = data;
    sandbox *s = o->sandbox;
    if (sandbox_sleeps_whole(s))
        o->paused_ms = MAX(clock_epoch_ms() - sandbox_state_since_ms(s), 1);
    if (sandbox_is_ready(s))
        on_awake(o, result, err);
    else if (o->has_no_key && sandbox_is_held(s))
        lifecycle_ensure_running(s, on_awake, o);
    else
        lifecycle_resume(s, as_before, on_awake, o);
}

/* Whether it has slept is known only once a change that is under way has ended. */
static void on_found(void *data, sandbox *s, const error *err)
{
    opening *o = data;
    o->sandbox = s ? sandbox_ref(s) : NULL;
    if (!s)
        finish(o, NULL, err);
    else if (sandbox_is_ready(s) || sandbox_is_asleep(s))
        wake(o, NULL, NULL);
    else
        lifecycle_wait(s, wake, o);
}

char *workspace_key(const workspace *w)
{
    const char *outer = w->scope ?: (w->name ? COMMON_SCOPE : NULL);
    return outer ? xasprintf("mcp %zu %s%s", strlen(outer), outer, w->name ?: "") : NULL;
}

static void create(scope *sc, const workspace *w, opening *o)
{
    AUTO_JSON json_t *labels = json_pack("{s:s, s:s*}", SCOPE_LABEL, w->scope, NAME_LABEL, w->name);
    const char *name = w->name ? w->name : "";
    if (!labels || strlen(w->scope) > MAX_NAME_BYTES || strlen(name) > MAX_NAME_BYTES) {
        error err;
        error_format(&err, ERR_INVALID, "a sandbox's name is UTF-8 of up to %d bytes",
                     MAX_NAME_BYTES);
        finish(o, NULL, &err);
        return;
    }
    /* First calls that arrive together get one sandbox between them. */
    AUTO_FREE char *key = workspace_key(w);
    sandbox_order order = {
        .origin = w->template,
        .settings.metadata = labels,
        .settings.mounts = w->mounts,
        .timeout_s = MAX_IDLE_S,
        .idempotency_key = key,
    };
    error err;
    order.settings.names_isolation = w->isolation != NULL;
    if (w->isolation && !isolation_kind_parse(w->isolation, &order.settings.isolation, &err))
        finish(o, NULL, &err);
    else
        scope_create(sc, &order, on_found, o);
}

static bool check_settings(const sandbox *s, const workspace *w, error *err)
{
    const sandbox_settings *settings = sandbox_get_settings(s);
    bool has_mounts = !w->mounts || json_equal(w->mounts, settings->mounts);
    bool has_isolation =
        !w->isolation || strcmp(w->isolation, isolation_kind_name(settings->isolation)) == 0;
    return (has_mounts && has_isolation) ||
           error_set(err, ERR_CONFLICT,
                     "sandbox %s was made with other %s than this connection asks for",
                     sandbox_id(s), has_mounts ? "isolation" : "mounts");
}

static void open_in_scope(scope *sc, const workspace *w, opening *o)
{
    const char *innermost = w->name ? w->name : w->scope;
    error err;
    sandbox *s;
    if (is_sandbox_id(w->scope) && strcmp(innermost, w->scope) != 0) {
        error_format(&err, ERR_DENIED,
                     "this connection has only one sandbox: leave out the argument 'sandbox'");
        finish(o, NULL, &err);
    } else if (is_sandbox_id(innermost)) {
        s = scope_find(sc, innermost, &err);
        on_found(o, s && check_settings(s, w, &err) ? s : NULL, &err);
    } else if ((s = find_by_labels(sc, w))) {
        on_found(o, check_settings(s, w, &err) ? s : NULL, &err);
    } else if (w->only_finds) {
        finish(o, NULL, NULL);
    } else {
        create(sc, w, o);
    }
}

void workspace_open(scope *sc, const workspace *w, int64_t busy_s, workspace_opened done,
                    void *data)
{
    opening *o = xalloc(sizeof *o);
    *o = (opening){.busy_s = busy_s, .has_no_key = w->has_no_key, .done = done, .data = data};
    char own_scope[OWN_SCOPE_SIZE];
    workspace scoped = *w;
    if (!w->scope)
        scoped.scope = w->name ? COMMON_SCOPE : id_random_hex(own_scope, sizeof own_scope);
    open_in_scope(sc, &scoped, o);
}

void workspace_leave(scope *sc, const char *session)
{
    for (sandbox *s = scope_next_own(sc, NULL); s; s = scope_next_own(sc, s)) {
        if (has_label(s, SCOPE_LABEL, session) && sandbox_is_ready(s))
            background_work_park_unless_busy(s, NULL, NULL);
    }
}
