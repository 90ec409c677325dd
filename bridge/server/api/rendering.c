/* An execution as a model sees it, from the sandbox's log or from events that the caller kept. */
#include "base/alloc.h"
#include "protocol/supervisor.h"
#include "server/api/relay.h"
#include "server/rendering/renderer.h"
#include "server/sandboxes/lifecycle.h"

#include <sys/param.h>

/* A reply is made in one turn of the loop. */
enum { MAX_REPLY_CHARACTERS = 4 * 1000 * 1000 };

typedef struct {
    int64_t max_chars;
    rendering *rendering;
    renderer *renderer;
    relay *log;
    bool has_whole_body;
} job;

static void job_free(void *state)
{
    job *j = state;
    renderer_free(j->renderer);
    rendering_free(j->rendering);
    free(j);
}

static job *job_new(api_request *request, decoder_place place, void (*on_ready)(void *request))
{
    int64_t max_chars = RENDERING_DEFAULT_LIMIT;
    bool wants_images = true;
    error err;
    if (!api_query_integer(request, "max_chars", SECTION_MIN_LIMIT, INT64_MAX, &max_chars, &err) ||
        !api_query_bool(request, "images", &wants_images, &err)) {
        api_fail(request, &err);
        return NULL;
    }
    job *j = request->state = xalloc(sizeof *j);
    request->release_state = job_free;
    j->max_chars = MIN(max_chars, MAX_REPLY_CHARACTERS);
    j->rendering = rendering_new(wants_images);
    j->renderer = renderer_new(request->api->loop, place, j->rendering, on_ready, request);
    return j;
}

/* Before the request is finished, after which nothing may call back. */
static void stop_decoding(const api_request *request)
{
    job *j = request->state;
    renderer_free(TAKE(j->renderer));
}

static void reply(api_request *request)
{
    job *j = request->state;
    stop_decoding(request);
    AUTO_BUFFER buffer text = {0};
    rendering_text(j->rendering, (section_limit){.most = (size_t)j->max_chars}, &text);
    api_reply(request, 200,
              json_pack("{s:o, s:O}", "text", json_from_text(buffer_span(&text)), "images",
                        rendering_images(j->rendering)));
}

static void on_log_data(relay *r, span bytes)
{
    const job *j = relay_request(r)->state;
    if (!renderer_feed(j->renderer, bytes))
        peer_pause(relay_peer(r));
}

static void resume_log(void *data)
{
    const api_request *request = data;
    const job *j = request->state;
    peer_resume(relay_peer(j->log));
}

static void on_log_end(relay *r, frame *result)
{
    (void)result;
    reply(relay_request(r));
}

static void on_log_error(relay *r, const error *err)
{
    stop_decoding(relay_request(r));
    api_fail(relay_request(r), err);
}

static void on_reader_gone(relay *r)
{
    stop_decoding(relay_request(r));
}

static void follow_log(void *data, json_t *result, const error *err)
{
    static const relay_style style = {.service = SANDBOX_SUPERVISOR,
                                      .on_data = on_log_data,
                                      .on_end = on_log_end,
                                      .on_error = on_log_error,
                                      .on_disconnect = on_reader_gone};
    (void)result;
    api_request *request = data;
    if (err) {
        api_refuse(request, ERR_UNAVAILABLE, "%s", err->message);
        return;
    }
    decoder_place place = {sandbox_owner(request->sandbox), .sandbox = request->sandbox};
    job *j = job_new(request, place, resume_log);
    if (j)
        j->log = relay_start(request, &style,
                             json_pack("{s:s, s:o}", "op", OP_FOLLOW, "execution_id",
                                       json_from_text(span_of(http_param(request->http, "id")))));
}

static void render_execution(api_request *request)
{
    if (sandbox_get_state(request->sandbox) == SANDBOX_PAUSED)
        follow_log(request, NULL, NULL);
    else
        lifecycle_ensure_running(request->sandbox, follow_log, request);
}

static void on_body(void *data, span bytes)
{
    const api_request *request = data;
    const job *j = request->state;
    if (!renderer_feed(j->renderer, bytes))
        http_body_pause(request->http);
}

static void on_body_end(void *data)
{
    api_request *request = data;
    job *j = request->state;
    j->has_whole_body = true;
    if (renderer_feed(j->renderer, SPAN("\n")))
        reply(request);
}

static void resume_body(void *data)
{
    api_request *request = data;
    const job *j = request->state;
    if (j->has_whole_body)
        reply(request);
    else
        http_body_resume(request->http);
}

static void on_sender_gone(void *data)
{
    const api_request *request = data;
    stop_decoding(request);
    http_abort(request->http);
}

static void render_body(api_request *request)
{
    static const http_events events = {on_body, on_body_end, .on_disconnect = on_sender_gone};
    sandbox *s = scope_find(request->scope, http_query(request->http, "sandbox") ?: "", NULL);
    request->sandbox = s ? sandbox_ref(s) : NULL;
    const char *kind = http_query(request->http, "isolation");
    decoder_place place = {s ? sandbox_owner(s) : request->scope, s,
                           .names_isolation = kind != NULL};
    error err;
    if (kind && !isolation_kind_parse(kind, &place.isolation, &err)) {
        api_fail(request, &err);
    } else if (job_new(request, place, resume_body)) {
        http_watch(request->http, &events, request);
        http_body_resume(request->http);
    }
}

static const api_route routes[] = {
    {"GET", "/executions/{id}/rendering", render_execution, .access = ACCESS_SANDBOX,
     .takes_sleeper = true},
    {"POST", "/render", render_body, .body = BODY_STREAM},
};

API_SURFACE(routes);
