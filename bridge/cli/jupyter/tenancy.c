#include "cli/jupyter/tenancy.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/jupyter/notebook_files.h"

#include <time.h>

bool tenancy_is_owner(const tenancy *t)
{
    return !cli_flag(t->args, "sandbox");
}

static json_t *create_sandbox(const tenancy *t, error *err)
{
    AUTO_JSON json_t *request = new_sandbox_request(t->args, err);
    if (!request)
        return NULL;
    const char *notebook = getenv("JPY_SESSION_NAME");
    if (notebook)
        json_object_set_new(request, "metadata",
                            json_pack("{s:o}", "notebook", json_from_text(span_of(notebook))));
    return new_sandbox_create(t->bridge, request, err);
}

static bool find_sandbox(tenancy *t, error *err)
{
    if (!t->bridge)
        t->bridge = tenancy_is_owner(t) ? client_open_or_start(t->args, FOR_MANY_KERNELS, err)
                                        : client_open(t->args, err);
    if (!t->bridge)
        return false;

    const char *id = json_get_string(t->sandbox, "sandboxID") ?: cli_value(t->args, "sandbox");
    json_t *found = id ? client_connect(t->bridge, id, err) : NULL;
    /* If someone has killed ours, the restarted kernel begins afresh. */
    if (!found && tenancy_is_owner(t) && (!id || err->code == ERR_NOT_FOUND)) {
        found = create_sandbox(t, err);
        t->uploaded_at_ns = 0;
        baseline_free(TAKE_VALUE(t->baseline, baseline_new()));
        t->owes_restart = false;
    }
    if (!found)
        return false;
    json_decref(t->sandbox);
    t->sandbox = found;
    t->baseline = t->baseline ?: baseline_new();
    return true;
}

static bool upload(tenancy *t, error *err)
{
    /* The clock that file times come from. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    copier between = {t->bridge, t->sandbox, .baseline = t->baseline};
    if (!notebook_files_upload(&between, t->args, t->uploaded_at_ns, err))
        return false;
    t->uploaded_at_ns = now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
    return true;
}

static bool order_context(const tenancy *t, const char *order, error *err)
{
    AUTO_FREE char *path = xasprintf("/contexts/%s/%s", t->context_id, order);
    AUTO_JSON json_t *reply = client_call(t->bridge, t->sandbox, "POST", path, NULL, err);
    return reply != NULL;
}

int tenancy_serve(tenancy *t, connection_info *info, error *err)
{
    /* Listening comes first: a client that is turned away waits 100 ms before it tries again. */
    AUTO_FD_LIST fd_list listeners = {0};
    if (!sockets_listen(info, &listeners, err) || !find_sandbox(t, err) || !upload(t, err) ||
        (t->owes_restart && !order_context(t, "restart", err)))
        return -1;
    t->owes_restart = false;
    const char *context = cli_value(t->args, "context") ?: cli_value(t->args, "language");
    sockets_target target = {t->bridge, t->sandbox, context, .held = true};
    free(TAKE(t->context_id));
    return sockets_hand_over(&target, info, &listeners, &t->context_id, err);
}

void tenancy_interrupt(const tenancy *t)
{
    order_context(t, "interrupt", &(error){0});
}

static bool download(const tenancy *t, const char *id, error *err)
{
    if (!cli_flag(t->args, "download"))
        return true;
    AUTO_JSON json_t *awake = client_connect(t->bridge, id, err);
    copier between = {t->bridge, awake, .baseline = t->baseline};
    return awake && notebook_files_download(&between, t->args, err);
}

static bool vacate(const tenancy *t, error *err)
{
    const char *id = json_get_string(t->sandbox, "sandboxID");
    if (!download(t, id, err))
        return client_is_private(t->bridge) ? false : error_wrap(err, "sandbox %s is kept", id);
    return !tenancy_is_owner(t) || client_kill(t->bridge, t->sandbox, err) ||
           error_wrap(err, "delete sandbox %s", id);
}

void tenancy_end(tenancy *t)
{
    error err = {0};
    if (t->sandbox && !vacate(t, &err) && err.code != ERR_NOT_FOUND)
        fprintf(stderr, "cellbridge: %s\n", err.message);
    client_release(&t->bridge);
    json_decref(TAKE(t->sandbox));
    baseline_free(TAKE(t->baseline));
    free(TAKE(t->context_id));
}
