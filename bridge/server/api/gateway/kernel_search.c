#include "server/api/gateway/kernel_search.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/worker.h"
#include "protocol/stored_contexts.h"
#include "protocol/supervisor.h"
#include "server/api/gateway/kernel_id.h"
#include "server/api/gateway/kernel_model.h"
#include "server/sandboxes/call.h"

enum { ANSWER_TIMEOUT_MS = 10 * 1000 };

typedef struct kernel_search kernel_search;

typedef struct {
    kernel_search *kernel_search;
    sandbox *sandbox;
    json_t *contexts;
} response;

struct kernel_search {
    api_request *request;
    kernel_search_done done;
    const char *wanted_id; /* NULL for all */
    bool is_whole;         /* every sandbox is asked */
    size_t awaited;
    size_t count;
    response responses[];
};

const json_t *kernel_search_owner(const sandbox *s)
{
    const sandbox_settings *settings = sandbox_get_settings(s);
    return settings->is_fork ? NULL : json_object_get(settings->metadata, GATEWAY_OWNER_KEY);
}

static void add_kernels(json_t *kernels, const response *r)
{
    const json_t *own_language = kernel_search_owner(r->sandbox);
    for (size_t i = 0; i < json_array_size(r->contexts); i++) {
        json_t *kernel = json_array_get(r->contexts, i);
        if (!kernel_model_check(kernel, NULL))
            continue;
        bool owns_sandbox = json_equal(json_object_get(kernel, "language"), own_language);
        if (owns_sandbox)
            own_language = NULL;
        json_object_set_new(kernel, "sandbox_id", json_string(sandbox_id(r->sandbox)));
        json_object_set_new(kernel, "owns_sandbox", json_boolean(owns_sandbox));
        char id[ID_UUID_SIZE];
        json_object_set(kernels, kernel_id(r->sandbox, json_get_string(kernel, "id"), id), kernel);
    }
}

static void remember_homes(api *a, json_t *kernels)
{
    json_object_clear(a->kernel_homes);
    const char *id;
    json_t *kernel;
    json_object_foreach (kernels, id, kernel)
        json_object_set(a->kernel_homes, id, json_object_get(kernel, "sandbox_id"));
}

static void report_wanted(const kernel_search *search, const json_t *kernels)
{
    api_request *request = search->request;
    const json_t *kernel = json_object_get(kernels, search->wanted_id);
    const char *named = http_query(request->http, "sandbox");
    const sandbox *s = named ? scope_find(request->scope, named, NULL) : NULL;
    char id[ID_UUID_SIZE];
    /* Together with its sandbox, a context's id names a kernel too. */
    if (!kernel && s)
        kernel = json_object_get(kernels, kernel_id(s, search->wanted_id, id));
    sandbox *home =
        kernel ? scope_find(request->scope, json_get_string(kernel, "sandbox_id"), NULL) : NULL;
    if (!home) {
        api_refuse(request, ERR_NOT_FOUND, "kernel %s was not found", search->wanted_id);
        return;
    }
    request->sandbox = sandbox_ref(home);
    search->done(request, kernel);
}

static void count_response(kernel_search *search)
{
    if (--search->awaited > 0)
        return;
    AUTO_JSON json_t *kernels = json_object();
    for (size_t i = 0; i < search->count; i++) {
        add_kernels(kernels, &search->responses[i]);
        json_decref(search->responses[i].contexts);
        sandbox_unref(search->responses[i].sandbox);
    }
    if (search->is_whole)
        remember_homes(search->request->api, kernels);
    if (search->wanted_id)
        report_wanted(search, kernels);
    else
        search->done(search->request, kernels);
    free(search);
}

static bool read_stored(void *data, error *err)
{
    response *r = data;
    AUTO_FD int dir_fd = file_open_dir(AT_FDCWD, sandbox_dir(r->sandbox), err);
    AUTO_JSON json_t *stored = dir_fd < 0 ? NULL : stored_contexts_read(dir_fd, NULL, err);
    r->contexts = json_array();
    const char *id;
    json_t *entry;
    json_object_foreach (stored, id, entry) {
        json_int_t count = json_get_integer(entry, "saved_count", 0);
        json_array_append_new(r->contexts, json_pack("{s:s, s:s, s:s, s:I}", "id", id, "language",
                                                     json_get_string(entry, "language"), "state",
                                                     "dormant", "execution_count", count));
    }
    return stored != NULL;
}

static void on_read(void *data, const error *err)
{
    (void)err;
    response *r = data;
    json_int_t asleep_since = sandbox_state_since_ms(r->sandbox);
    for (size_t i = 0; i < json_array_size(r->contexts); i++)
        json_object_set_new(json_array_get(r->contexts, i), "last_activity",
                            json_integer(asleep_since));
    count_response(r->kernel_search);
}

static void on_listed(void *data, json_t *result, const error *err)
{
    response *r = data;
    if (err) {
        /* The sandbox sleeps, or is falling asleep. */
        worker_run(r->kernel_search->request->api->loop, read_stored, on_read, r);
        return;
    }
    r->contexts = json_incref(json_object_get(result, "contexts"));
    count_response(r->kernel_search);
}

static void ask(kernel_search *search, sandbox *s)
{
    response *r = &search->responses[search->count++];
    *r = (response){.kernel_search = search, .sandbox = sandbox_ref(s)};
    search->awaited++;
    AUTO_JSON json_t *call = json_pack("{s:s}", "op", OP_CONTEXT_LIST);
    sandbox_call(s, SANDBOX_SUPERVISOR, call, ANSWER_TIMEOUT_MS, on_listed, r);
}

/* Of the one sandbox named, or of all for NULL. */
static void start_search(api_request *request, const char *only, const char *wanted_id,
                         kernel_search_done done)
{
    const scope *all = request->scope;
    size_t count = only ? 1 : 0;
    for (sandbox *s = NULL; !only && (s = scope_next(all, s));)
        count++;
    kernel_search *search = xalloc(sizeof *search + count * sizeof(response));
    *search = (kernel_search){request, done, wanted_id, .is_whole = !only, .awaited = 1};
    for (sandbox *s = only ? scope_find(all, only, NULL) : scope_next(all, NULL); s;
         s = only ? NULL : scope_next(all, s))
        ask(search, s);
    count_response(search);
}

void kernel_search_list(api_request *request, kernel_search_done done)
{
    start_search(request, http_query(request->http, "sandbox"), NULL, done);
}

void kernel_search_find(api_request *request, kernel_search_done done)
{
    const char *id = http_param(request->http, "id");
    const char *home =
        http_query(request->http, "sandbox") ?: json_get_string(request->api->kernel_homes, id);
    start_search(request, home, id, done);
}
