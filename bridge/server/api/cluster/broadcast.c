#include "base/alloc.h"
#include "server/api/cluster/private.h"
#include "server/cluster/members.h"

#include <float.h>

enum { TELL_TIMEOUT_MS = 2000, ASK_TIMEOUT_MS = 60 * 1000 };

typedef struct {
    size_t awaited;
    json_t *results;
    bool has_failed;
    int failed_status;
    buffer failed_body;
    broadcast_done done;
    void *data;
} round_trip;

static void count_answer(round_trip *trip)
{
    if (--trip->awaited > 0)
        return;
    node_answer failure = {trip->failed_status, buffer_span(&trip->failed_body), -1};
    trip->done(trip->data, trip->results, trip->has_failed ? &failure : NULL);
    json_decref(trip->results);
    buffer_release(&trip->failed_body);
    free(trip);
}

static void on_answer(void *data, const node_answer *answer)
{
    round_trip *trip = data;
    if (answer->status / 100 == 2) {
        json_array_append_new(trip->results, json_parse(answer->body, NULL));
    } else if (!TAKE_VALUE(trip->has_failed, true)) {
        trip->failed_status = answer->status;
        buffer_add(&trip->failed_body, answer->body);
    }
    count_answer(trip);
}

static void send_to_all(router *r, const node_request *request, bool but_self, broadcast_done done,
                        void *data)
{
    round_trip *trip = xalloc(sizeof *trip);
    *trip = (round_trip){1, json_array(), .done = done, .data = data};
    const char *id;
    json_t *node;
    json_object_foreach ((json_t *)cluster_nodes(r->cluster), id, node) {
        bool is_skipped = but_self ? strcmp(id, cluster_node_id(r->cluster)) == 0
                                   : cluster_phase_of(r->cluster, id) == NODE_EMPTY;
        if (is_skipped)
            continue;
        trip->awaited++;
        node_call(r->api->loop, r->links, id, request, on_answer, trip);
    }
    count_answer(trip);
}

void broadcast_ask(router *r, const node_request *request, broadcast_done done, void *data)
{
    send_to_all(r, request, false, done, data);
}

typedef struct {
    store_done done;
    void *data;
} telling;

/* A node that has not heard catches up at its next renewal, or loses its lease. */
static void on_told(void *data, json_t *results, const node_answer *failure)
{
    (void)results, (void)failure;
    AUTO_FREE telling *t = data;
    t->done(t->data, NULL);
}

void broadcast_tell(router *r, const char *route, store_done done, void *data)
{
    telling *t = xalloc(sizeof *t);
    *t = (telling){done, data};
    send_to_all(r, &(node_request){"POST", route, .timeout_ms = TELL_TIMEOUT_MS}, true, on_told, t);
}

/* Lists are joined, numbers added, and the members of maps put together. Consumes `sum`. */
static json_t *combine(json_t *sum, json_t *more, bool is_top)
{
    const char *key;
    json_t *value;
    if (json_is_array(sum)) {
        json_array_extend(sum, more);
    } else if (json_is_integer(sum)) {
        json_integer_set(sum, json_integer_value(sum) + json_integer_value(more));
    } else if (sum && is_top) {
        json_object_foreach (more, key, value)
            json_object_set_new(sum, key,
                                combine(json_incref(json_object_get(sum, key)), value, false));
    } else {
        json_object_update(sum, more);
    }
    return sum ?: json_incref(more);
}

/* Half an answer would say that kernels or sandboxes are gone which are not. */
static void reply_with_all(void *data, json_t *results, const node_answer *failure)
{
    api_request *request = data;
    AUTO_JSON json_t *sum = NULL;
    for (size_t i = 0; i < json_array_size(results); i++)
        sum = combine(sum, json_array_get(results, i), true);
    AUTO_FREE char *text =
        sum ? json_dumps(sum, JSON_COMPACT | JSON_REAL_PRECISION(DBL_DIG)) : NULL;
    if (failure && failure->status == 0)
        api_refuse(request, ERR_OUTAGE, "a node did not answer; try again shortly");
    else if (failure)
        http_reply(request->http, failure->status, "application/json", failure->body);
    else if (text)
        http_reply(request->http, 200, "application/json", span_of(text));
    else
        http_reply_empty(request->http, request->route->method[0] == 'P' ? 202 : 204);
}

void broadcast_reply(api_request *request)
{
    const http_request *http = request->http;
    request->is_audited = true;
    node_request to_all = {http_method(http), http_target(http), http, request->bytes,
                           .timeout_ms = ASK_TIMEOUT_MS};
    broadcast_ask(request->api->router, &to_all, reply_with_all, request);
}
