#include "mcp/workspace.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/lifecycle.h"

#define SCOPE_LABEL "mcp"
#define NAME_LABEL "mcp_sandbox"

enum { IDLE_BEFORE_PARKING_S = 15 * 60, MAX_NAME_BYTES = 128 };

typedef struct {
    sandbox *sandbox;
    sandbox_created done;
    void *data;
} waking;

static bool has_label(const sandbox *s, const char *label, const char *wanted)
{
    const char *value = json_get_string(sandbox_get_settings(s)->metadata, label);
    return value && wanted ? strcmp(value, wanted) == 0 : value == wanted;
}

static sandbox *find_by_labels(const registry *r, const workspace *w)
{
    sandbox *oldest = NULL;
    /* A fork has its parent's labels, so it is the oldest that counts. */
    for (sandbox *s = registry_next(r, NULL); s; s = registry_next(r, s)) {
        if (has_label(s, SCOPE_LABEL, w->scope) && has_label(s, NAME_LABEL, w->name))
            oldest = s;
    }
    return oldest;
}

static bool is_sandbox_id(const char *text)
{
    return strlen(text) == SANDBOX_ID_SIZE - 1 && !text[strspn(text, "0123456789abcdef")];
}

static void on_awake(void *data, json_t *result, const error *err)
{
    (void)result;
    AUTO_FREE waking *pending = data;
    pending->done(pending->data, err ? NULL : pending->sandbox, err);
    sandbox_unref(pending->sandbox);
}

static void wake(sandbox *s, int64_t busy_s, sandbox_created done, void *data)
{
    /* Moving the deadline is a write to the store, so most calls do without. */
    int64_t needed_until_ms = clock_epoch_ms() + (busy_s + IDLE_BEFORE_PARKING_S / 2) * 1000;
    int64_t deadline_ms = sandbox_deadline_ms(s);
    if (sandbox_is_ready(s) && (deadline_ms == 0 || deadline_ms > needed_until_ms)) {
        done(data, s, NULL);
        return;
    }
    waking *pending = xalloc(sizeof *pending);
    *pending = (waking){sandbox_ref(s), done, data};
    lifecycle_resume(s, (lifecycle_resumption){.timeout_s = busy_s + IDLE_BEFORE_PARKING_S},
                     on_awake, pending);
}

static void create(registry *r, const workspace *w, int64_t busy_s, sandbox_created done,
                   void *data)
{
    AUTO_JSON json_t *labels = json_pack("{s:s, s:s*}", SCOPE_LABEL, w->scope, NAME_LABEL, w->name);
    const char *name = w->name ? w->name : "";
    if (!labels || strlen(w->scope) > MAX_NAME_BYTES || strlen(name) > MAX_NAME_BYTES) {
        error err;
        error_format(&err, ERR_INVALID, "a sandbox's name is UTF-8 of up to %d bytes",
                     MAX_NAME_BYTES);
        done(data, NULL, &err);
        return;
    }
    /* First calls that arrive together get one sandbox between them. */
    AUTO_FREE char *key = xasprintf("mcp %zu %s%s", strlen(w->scope), w->scope, name);
    sandbox_order order = {
        .origin = w->template,
        .settings.metadata = labels,
        .timeout_s = busy_s + IDLE_BEFORE_PARKING_S,
        .idempotency_key = key,
    };
    registry_create(r, &order, done, data);
}

void workspace_open(registry *r, const workspace *w, int64_t busy_s, sandbox_created done,
                    void *data)
{
    error err = {0};
    const char *innermost = w->name ? w->name : w->scope;
    sandbox *s =
        is_sandbox_id(innermost) ? registry_find(r, innermost, &err) : find_by_labels(r, w);
    if (s)
        wake(s, busy_s, done, data);
    else if (err.code != ERR_NONE)
        done(data, NULL, &err);
    else
        create(r, w, busy_s, done, data);
}

void workspace_leave(registry *r, const char *scope)
{
    for (sandbox *s = registry_next(r, NULL); s; s = registry_next(r, s)) {
        if (has_label(s, SCOPE_LABEL, scope) && sandbox_is_ready(s))
            lifecycle_park(s, NULL, NULL);
    }
}
