/* Changing where a sandbox may connect to, and seeing what it was refused. */
#include "server/api/control/options.h"
#include "server/api/control/passage.h"
#include "server/api/control/view.h"
#include "server/sandboxes/lifecycle.h"

enum { MAX_BODY = 512 * KIB };

static void set_network(api_request *request)
{
    error err;
    AUTO_JSON json_t *network = options_network_update(request->body, &err);
    if (network && passage_read(sandbox_owner(request->sandbox), request->body, network, &err))
        lifecycle_set_network(request->sandbox, network, api_reply_when_done, request);
    else
        api_fail(request, &err);
}

static void reply_with_refusals(void *request, json_t *report, const error *err)
{
    (void)err;
    json_t *views = json_array();
    size_t index;
    json_t *refusal;
    json_array_foreach (json_object_get(report, "refusals"), index, refusal) {
        json_t *view = json_copy(refusal);
        json_object_del(view, "time_us");
        json_object_set_new(view, "time", view_time(json_get_integer(refusal, "time_us", 0)));
        json_array_append_new(views, view);
    }
    api_reply(request, 200, views);
}

static void list_refusals(api_request *request)
{
    lifecycle_read_network_report(request->sandbox, reply_with_refusals, request);
}

static const api_route routes[] = {
    {"PUT", "/sandboxes/{sandbox}/network", set_network, .max_body = MAX_BODY},
    {"GET", "/sandboxes/{sandbox}/network/refusals", .handler = list_refusals},
};

API_SURFACE(routes);
