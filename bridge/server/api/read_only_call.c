#include "server/api/read_only_call.h"

#include "base/alloc.h"
#include "base/json_scan.h"
#include "server/sandboxes/lifecycle.h"

typedef struct {
    api_request *request;
    const relay_style *style;
    json_t *call;
} delayed_call;

static void on_awake(void *data, json_t *result, const error *err)
{
    (void)result;
    AUTO_FREE delayed_call *delayed = data;
    AUTO_JSON json_t *call = delayed->call;
    api_request *request = delayed->request;
    if (err)
        api_refuse(request, ERR_UNAVAILABLE, "%s", err->message);
    else
        relay_start(request, delayed->style, TAKE(call));
}

void read_only_call(api_request *request, const relay_style *style, json_t *call)
{
    if (sandbox_get_state(request->sandbox) == SANDBOX_PAUSED) {
        relay_start(request, style, call);
        return;
    }
    delayed_call *delayed = xalloc(sizeof *delayed);
    *delayed = (delayed_call){request, style, call};
    lifecycle_ensure_running(request->sandbox, on_awake, delayed);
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
