#include "server/api/read_only_call.h"

#include "base/alloc.h"
#include "base/json_scan.h"
#include "server/api/admission.h"
#include "server/sandboxes/lifecycle.h"

typedef struct {
    api_request *request;
    json_t *call;
    read_only_start start;
    const void *style;
} delayed_call;

static json_t *display_names(const template *t)
{
    json_t *names = json_object();
    for (size_t i = 0; t && i < template_kernel_count(t); i++) {
        const template_kernel *spec = template_kernel_at(t, i);
        json_object_set_new(names, spec->language, json_string(spec->display_name));
    }
    return names;
}

static int open_connection(api_request *request, json_t *call, error *err)
{
    sandbox *s = request->sandbox;
    if (sandbox_get_state(s) != SANDBOX_HIBERNATED)
        return sandbox_connect(s, SANDBOX_SUPERVISOR, err);
    json_object_set_new(call, "display_names", display_names(sandbox_template(s)));
    return admission_add_history_reader(request, err) ? sandbox_connect_history(s, err) : -1;
}

static void begin(void *data, json_t *result, const error *failure)
{
    (void)result;
    AUTO_FREE delayed_call *delayed = data;
    AUTO_JSON json_t *call = delayed->call;
    api_request *request = delayed->request;
    error err;
    int socket = failure ? -1 : open_connection(request, call, &err);
    if (failure)
        api_refuse(request, ERR_UNAVAILABLE, "%s", failure->message);
    else if (socket < 0)
        api_fail(request, &err);
    else
        delayed->start(request, delayed->style, TAKE(call),
                       peer_new(request->api->loop, socket, NULL, NULL));
}

static void on_settled(void *data, json_t *result, const error *unused)
{
    (void)unused;
    sandbox *s = ((delayed_call *)data)->request->sandbox;
    sandbox_state state = sandbox_get_state(s);
    if (state == SANDBOX_PAUSED || state == SANDBOX_HIBERNATED)
        begin(data, result, NULL);
    else
        lifecycle_ensure_running(s, begin, data);
}

void read_only_call_by(api_request *request, read_only_start start, const void *style, json_t *call)
{
    delayed_call *delayed = xalloc(sizeof *delayed);
    *delayed = (delayed_call){request, call, start, style};
    lifecycle_wait(request->sandbox, on_settled, delayed);
}

static void start_relay(api_request *request, const void *style, json_t *call, peer *connection)
{
    relay_start_on(request, style, call, connection);
}

void read_only_call(api_request *request, const relay_style *style, json_t *call)
{
    read_only_call_by(request, start_relay, style, call);
}

void read_only_call_reply_list(relay *r, frame *result)
{
    json_scan scan = json_scan_begin(result->payload);
    json_slice key;
    json_slice list;
    if (json_scan_enter(&scan, '{') && json_scan_next_member(&scan, &key) &&
        json_scan_value(&scan, &list))
        http_reply(relay_request(r)->http, 200, "application/json", list.text);
    else
        api_refuse(relay_request(r), ERR_INTERNAL, "the supervisor sent a malformed list");
}
