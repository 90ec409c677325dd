/* A signed URL names no sandbox, so each one's token must be tried, as on one machine. Anybody can
 * ask for that, so the tokens are read from the database only so often, for all who wait. */
#include "base/alloc.h"
#include "server/api/auth.h"
#include "server/api/cluster/private.h"
#include "server/cluster/queries.h"

enum { MAX_SANDBOXES = 16000, REST_MS = 500 };

typedef struct seeker {
    struct seeker *next;
    api_request *request;
    token_found done;
    void *data;
} seeker;

struct token_search {
    json_t *rows;
    uv_timer_t timer;
    uint64_t rests_until_ms;
    bool is_reading;
    seeker *of_this, *of_next; /* reading */
};

static const char *find(const struct token_search *search, api_request *request)
{
    for (size_t i = 0; i < json_array_size(search->rows); i++) {
        const json_t *row = json_array_get(search->rows, i);
        const scope *owner = registry_owner_of(request->api->registry, row, NULL);
        if (owner && auth_is_made_from(request, json_get_string(row, "token"), owner))
            return json_get_string(row, "id");
    }
    return NULL;
}

static void schedule(router *r);

static void on_read(void *data, json_t *rows, const error *err)
{
    router *r = data;
    struct token_search *search = r->tokens;
    if (rows)
        json_decref(TAKE_VALUE(search->rows, json_incref(rows)));
    while (search->of_this) {
        AUTO_FREE seeker *s = TAKE_VALUE(search->of_this, search->of_this->next);
        s->done(s->data, err ? NULL : find(search, s->request), err);
    }
    search->is_reading = false;
    search->rests_until_ms = uv_now(r->api->loop) + REST_MS;
    schedule(r);
}

static void read_tokens(uv_timer_t *timer)
{
    router *r = timer->data;
    r->tokens->of_this = TAKE(r->tokens->of_next);
    cluster_query(r->cluster, QUERY_FOR_REQUEST, "tokens",
                  json_pack("{si}", "limit", MAX_SANDBOXES), on_read, r);
}

static void schedule(router *r)
{
    struct token_search *search = r->tokens;
    uint64_t now_ms = uv_now(r->api->loop);
    if (search->of_next && !TAKE_VALUE(search->is_reading, true))
        uv_timer_start(&search->timer, read_tokens,
                       search->rests_until_ms > now_ms ? search->rests_until_ms - now_ms : 0, 0);
}

void token_search(api_request *request, token_found done, void *data)
{
    router *r = request->api->router;
    if (!r->tokens) {
        r->tokens = xalloc(sizeof *r->tokens);
        uv_timer_init(r->api->loop, &r->tokens->timer);
        r->tokens->timer.data = r;
    }
    const char *known = find(r->tokens, request);
    if (known) {
        done(data, known, NULL);
        return;
    }
    seeker *s = xalloc(sizeof *s);
    *s = (seeker){r->tokens->of_next, request, done, data};
    r->tokens->of_next = s;
    schedule(r);
}
