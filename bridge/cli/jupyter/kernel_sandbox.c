#include "cli/jupyter/kernel_sandbox.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/jupyter/notebook_files.h"
#include "cli/jupyter/unsaved_files.h"
#include "command/terminal.h"

#include <time.h>

bool kernel_sandbox_is_owner(const kernel_sandbox *k)
{
    return !cli_flag(k->args, "sandbox");
}

static json_t *read_request(const cli_args *args, error *err)
{
    AUTO_JSON json_t *request = new_sandbox_request(args, err);
    if (!request || !mount_option_check_copying(args, json_object_get(request, "mounts"), err))
        return NULL;
    const char *notebook = getenv("JPY_SESSION_NAME");
    if (notebook)
        json_object_set_new(request, "metadata",
                            json_pack("{s:o}", "notebook", json_from_text(span_of(notebook))));
    return TAKE(request);
}

static bool find_sandbox(kernel_sandbox *k, error *err)
{
    if (!k->request && !(k->request = read_request(k->args, err)))
        return false;
    const json_t *mounts = json_object_get(k->request, "mounts");
    if (!k->bridge)
        k->bridge = kernel_sandbox_is_owner(k)
                        ? client_open_or_start(k->args, FOR_MANY_KERNELS, mounts, err)
                        : client_open(k->args, err);
    if (!k->bridge)
        return false;

    const char *id = json_get_string(k->sandbox, "sandboxID") ?: cli_value(k->args, "sandbox");
    json_t *found = id ? client_connect(k->bridge, id, err) : NULL;
    /* If someone has killed ours, the restarted kernel begins afresh. */
    if (!found && kernel_sandbox_is_owner(k) && (!id || err->code == ERR_NOT_FOUND)) {
        found = new_sandbox_create(k->bridge, k->request, err);
        k->uploaded_at_ns = 0;
        baseline_free(TAKE_VALUE(k->baseline, baseline_new()));
        k->owes_restart = false;
    }
    if (!found)
        return false;
    json_decref(k->sandbox);
    k->sandbox = found;
    k->baseline = k->baseline ?: baseline_new();
    return true;
}

static bool upload(kernel_sandbox *k, error *err)
{
    if (!mount_option_allows_copying(json_object_get(k->request, "mounts")))
        return true;
    /* The clock that file times come from. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    copier between = {k->bridge, k->sandbox, .baseline = k->baseline};
    if (!notebook_files_upload(&between, k->args, k->uploaded_at_ns, err))
        return false;
    k->uploaded_at_ns = now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
    return true;
}

static bool order_context(const kernel_sandbox *k, const char *order, error *err)
{
    AUTO_FREE char *path = xasprintf("/contexts/%s/%s", k->context_id, order);
    AUTO_JSON json_t *reply = client_call(k->bridge, k->sandbox, "POST", path, NULL, err);
    return reply != NULL;
}

int kernel_sandbox_serve(kernel_sandbox *k, connection_info *info, error *err)
{
    /* Listening comes first: a client that is turned away waits 100 ms before it tries again. */
    AUTO_FD_LIST fd_list listeners = {0};
    if (!sockets_listen(info, &listeners, err) || !find_sandbox(k, err) || !upload(k, err) ||
        (k->owes_restart && !order_context(k, "restart", err)))
        return -1;
    k->owes_restart = false;
    const char *context = cli_value(k->args, "context") ?: cli_value(k->args, "language");
    proxy_target target = {k->bridge, k->sandbox, context, .held = true};
    free(TAKE(k->context_id));
    return proxy_launch(&target, info, &listeners, &k->context_id, err);
}

void kernel_sandbox_interrupt(const kernel_sandbox *k)
{
    order_context(k, "interrupt", &(error){0});
}

static bool fetch_results(const kernel_sandbox *k, const char *id, error *err)
{
    if (!cli_flag(k->args, "download") && !kernel_sandbox_is_owner(k))
        return true;
    AUTO_JSON json_t *awake = client_connect(k->bridge, id, err);
    copier between = {k->bridge, awake, .baseline = k->baseline};
    if (!awake)
        return false;
    bool has_downloads = notebook_files_download(&between, k->args, err);
    return (!kernel_sandbox_is_owner(k) || unsaved_files_rescue(&between, k->args, err)) &&
           has_downloads;
}

static bool vacate(const kernel_sandbox *k, error *err)
{
    const char *id = json_get_string(k->sandbox, "sandboxID");
    if (!fetch_results(k, id, err))
        return client_is_private(k->bridge) ? false : error_wrap(err, "sandbox %s is kept", id);
    return !kernel_sandbox_is_owner(k) || client_kill(k->bridge, k->sandbox, err) ||
           error_wrap(err, "delete sandbox %s", id);
}

void kernel_sandbox_end(kernel_sandbox *k)
{
    error err = {0};
    if (k->sandbox && !vacate(k, &err) && err.code != ERR_NOT_FOUND)
        terminal_say("cellbridge: %s", err.message);
    client_release(&k->bridge);
    json_decref(TAKE(k->sandbox));
    json_decref(TAKE(k->request));
    baseline_free(TAKE(k->baseline));
    free(TAKE(k->context_id));
}
