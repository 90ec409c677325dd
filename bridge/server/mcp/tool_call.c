#include "server/mcp/tool_call.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "server/mcp/file_uri.h"
#include "server/sandboxes/desktop_call.h"
#include "server/sandboxes/wake_check.h"

#include <inttypes.h>

#define LONG_OUTPUT_DIR "/tmp/long-outputs"
#define UPLOAD_FRAME_BYTES (256 * KIB)
#define MAX_FRAME_BYTES (16 * MIB)

/* The sandbox enforces a tool's timeout. Ours is for one that is paused, or does not answer. */
enum { DEADLINE_MARGIN_MS = 2 * 60 * 1000, FILE_STEM_SIZE = 9, MINUTE_MS = 60 * 1000 };

tool_call *tool_call_new(uv_loop_t *loop, const tool *t, json_t *arguments, bool links_resources,
                         const tool_transport *transport, void *data)
{
    tool_call *call = xalloc(sizeof *call);
    *call = (tool_call){.arguments = json_incref(arguments),
                        .output = rendering_new(true),
                        .tool = t,
                        .links_resources = links_resources,
                        .transport = transport,
                        .data = data};
    call->started_us = clock_epoch_ns() / 1000;
    uv_timer_init(loop, &call->deadline);
    call->deadline.data = call;
    return call;
}

static void on_closed(uv_handle_t *deadline)
{
    tool_call *call = deadline->data;
    json_decref(call->arguments);
    sandbox_unref(call->sandbox);
    rendering_free(call->output);
    json_decref(call->shared_file);
    buffer_release(&call->scratch);
    free(call->saved_path);
    free(call);
}

static void close_call(tool_call *call)
{
    renderer_free(TAKE(call->renderer));
    if (call->peer)
        peer_finish(TAKE(call->peer));
    uv_close((uv_handle_t *)&call->deadline, on_closed);
}

void tool_call_answer(tool_call *call, json_t *result)
{
    close_call(call);
    call->transport->done(call->data, result, NULL);
}

static void add_item(json_t *content, const char *type, json_t *fields)
{
    json_t *item = json_pack("{s:s}", "type", type);
    json_object_update_new(item, fields);
    json_array_append_new(content, item);
}

static json_t *content_of(const tool_call *call, const char *saved_path)
{
    AUTO_BUFFER buffer text = {0};
    rendering_text(call->output, (section_limit){RENDERING_DEFAULT_LIMIT, true, saved_path}, &text);
    json_t *content = json_array();
    add_item(content, "text", json_pack("{s:o}", "text", json_from_text(buffer_span(&text))));
    const json_t *images = rendering_images(call->output);
    for (size_t i = 0; i < json_array_size(images); i++)
        add_item(content, "image", json_incref(json_array_get(images, i)));
    const json_t *files = call->shared_file ?: rendering_files(call->output);
    for (size_t i = 0; call->links_resources && i < json_array_size(files); i++)
        add_item(content, "resource_link",
                 file_uri_describe(call->sandbox, json_string_value(json_array_get(files, i))));
    return content;
}

static void deliver(tool_call *call, const char *saved_path)
{
    json_t *result = json_pack("{s:o, s:b}", "content", content_of(call, saved_path), "isError",
                               call->has_failed);
    if (call->issues_handle && call->sandbox)
        json_object_set_new(result, "_meta",
                            json_pack("{s:s}", "cellbridge/sandbox", sandbox_id(call->sandbox)));
    tool_call_answer(call, result);
}

static void on_output_saved(tool_call *call, const frame *f)
{
    (void)f;
    deliver(call, call->saved_path);
}

void tool_call_finish(tool_call *call)
{
    static const tool_step saving = {SANDBOX_INIT, .on_end = on_output_saved};
    renderer_free(TAKE(call->renderer));
    call->has_failed |= rendering_has_error(call->output);
    /* The model may have counted on a sandbox that has been killed, or have mistyped a name. */
    if (call->has_failed && call->sandbox && sandbox_created_us(call->sandbox) >= call->started_us)
        rendering_note(call->output, "[this call started a new sandbox, which was empty]");
    /* Also in a cell's result, since the cell may be driving the browser. */
    if (call->sandbox && sandbox_is_taken_over(call->sandbox) && !call->tool->desktop_action)
        rendering_note(call->output, "[Note: " DESKTOP_PERSON_NOTICE ".]");
    AUTO_BUFFER buffer whole = {0};
    rendering_text(call->output, (section_limit){SIZE_MAX, .counts_bytes = true}, &whole);
    if (whole.len <= RENDERING_DEFAULT_LIMIT || !call->sandbox) {
        deliver(call, NULL);
        return;
    }
    char stem[FILE_STEM_SIZE];
    call->saved_path = xasprintf(LONG_OUTPUT_DIR "/%s.txt", id_random_hex(stem, sizeof stem));
    tool_call_upload(call, &saving, span_of(call->saved_path), buffer_span(&whole));
}

void tool_call_fail(tool_call *call, const error *why)
{
    if (call->tool->serves_resources) {
        close_call(call);
        call->transport->done(call->data, NULL, why);
    } else if (call->saved_path) {
        rendering_note(call->output, "[the whole output could not be saved: %s]", why->message);
        deliver(call, NULL);
    } else {
        call->has_failed = true;
        rendering_note(call->output, "Error: %s", why->message);
        tool_call_finish(call);
    }
}

static void on_rendered(void *data)
{
    tool_call *call = data;
    if (call->after_rendering)
        call->after_rendering(call);
    else if (call->peer)
        peer_resume(call->peer);
}

void tool_call_render(tool_call *call, span events, void (*then)(tool_call *call))
{
    decoder_place place = {sandbox_owner(call->sandbox), .sandbox = call->sandbox};
    if (!call->renderer)
        call->renderer = renderer_new(call->deadline.loop, place, call->output, on_rendered, call);
    call->after_rendering = then;
    if (!renderer_feed(call->renderer, events))
        peer_pause(call->peer);
    else if (then)
        then(call);
}

static void on_frame(void *owner, frame *f)
{
    tool_call *call = owner;
    error err;
    call->vain_attempts = 0;
    if (f->kind == FRAME_ERROR) {
        frame_error(f, &err);
        tool_call_fail(call, &err);
    } else if (f->kind == FRAME_END && call->step->on_end) {
        call->step->on_end(call, f);
    } else if (f->kind == FRAME_END) {
        tool_call_finish(call);
    } else if (call->step->on_frame) {
        call->step->on_frame(call, f);
    }
}

static void on_deadline(uv_timer_t *deadline);

static void check_for_wake(uv_timer_t *timer)
{
    tool_call *call = timer->data;
    wake_outlook outlook = sandbox_boots(call->sandbox) == call->boots
                               ? wake_check(call->sandbox, &call->vain_attempts)
                               : WAKE_HOPELESS;
    if (outlook == WAKE_AWAITED)
        return;
    uv_timer_start(timer, on_deadline, call->time_left_ms, 0);
    error err = {ERR_UNAVAILABLE, "the sandbox stopped, and its processes have ended"};
    if (outlook == WAKE_READY)
        call->step->on_wake(call);
    else
        tool_call_fail(call, &err);
}

static void on_close(void *owner, const error *why)
{
    tool_call *call = owner;
    if (call->step->on_wake && sandbox_saves_memory(call->sandbox)) {
        peer_free(TAKE(call->peer));
        call->time_left_ms = uv_timer_get_due_in(&call->deadline);
        uv_timer_start(&call->deadline, check_for_wake, WAKE_CHECK_MS, WAKE_CHECK_MS);
        return;
    }
    error err = *why;
    error_prefix(&err, "the sandbox stopped");
    tool_call_fail(call, &err);
}

static peer *send_request(tool_call *call, sandbox_service service, json_t *request, error *err)
{
    static const peer_handlers handlers = {on_frame, .on_close = on_close,
                                           .max_frame_len = MAX_FRAME_BYTES};
    int socket = sandbox_connect(call->sandbox, service, err);
    peer *p = socket < 0 ? NULL : peer_new(call->deadline.loop, socket, &handlers, call);
    if (p)
        peer_send_json(p, FRAME_JSON, request);
    json_decref(request);
    return p;
}

bool tool_call_step(tool_call *call, const tool_step *step, json_t *request)
{
    error err;
    peer_free(call->peer);
    call->step = step;
    call->peer = send_request(call, step->service, request, &err);
    if (call->peer)
        return true;
    tool_call_fail(call, &err);
    return false;
}

static json_t *init_request(const tool_call *call, const char *method)
{
    return json_pack("{s:s, s:I}", "op", method, "timeout_ms",
                     (json_int_t)tool_call_timeout_ms(call));
}

void tool_call_ask_init(tool_call *call, const tool_step *step, const char *method, json_t *message)
{
    json_t *request = init_request(call, method);
    if (call->command.is_resumable)
        json_object_set_new(request, "resumable", json_true());
    if (tool_call_step(call, step, request))
        peer_send_json(call->peer, FRAME_DATA, message);
    json_decref(message);
}

void tool_call_tell_init(tool_call *call, const char *method, json_t *message)
{
    peer *p = send_request(call, SANDBOX_INIT, init_request(call, method), NULL);
    if (p) {
        peer_send_json(p, FRAME_DATA, message);
        peer_finish(p);
    }
    json_decref(message);
}

void tool_call_download(tool_call *call, const tool_step *step, span path)
{
    if (tool_call_step(call, step, json_pack("{s:s}", "op", "download")))
        peer_send(call->peer, FRAME_DATA, path);
}

void tool_call_upload(tool_call *call, const tool_step *step, span path, span content)
{
    if (!tool_call_step(call, step, json_pack("{s:s, s:{}}", "op", "upload", "metadata")))
        return;
    peer_send(call->peer, FRAME_DATA, path);
    for (span rest = content; rest.len > 0; rest = span_after(rest, UPLOAD_FRAME_BYTES))
        peer_send(call->peer, FRAME_DATA, span_head(rest, UPLOAD_FRAME_BYTES));
    peer_send_json(call->peer, FRAME_END, NULL);
}

span tool_call_text(const tool_call *call, const char *name, const char *fallback)
{
    const json_t *value = json_object_get(call->arguments, name);
    if (!json_is_string(value))
        return span_of(fallback);
    return (span){json_string_value(value), json_string_length(value)};
}

int64_t tool_call_timeout_ms(const tool_call *call)
{
    return 1000 * json_get_integer(call->arguments, "timeout_seconds", TOOL_DEFAULT_TIMEOUT_S);
}

static void interrupt_step(tool_call *call)
{
    if (call->step->on_cancel && call->peer)
        call->step->on_cancel(call);
}

static void on_deadline(uv_timer_t *deadline)
{
    tool_call *call = deadline->data;
    interrupt_step(call);
    error err;
    error_format(&err, ERR_TIMEOUT, "the sandbox did not answer in time; is it paused?");
    if (call->tool->serves_resources) {
        tool_call_fail(call, &err);
        return;
    }
    call->has_failed = true;
    rendering_note(call->output, "Error: %s", err.message);
    deliver(call, NULL);
}

static void tell_of_sandbox(const tool_call *call, int64_t paused_ms)
{
    if (call->issues_handle)
        rendering_preface(call->output,
                          "[This is a new sandbox. To go on in it, pass sandbox=\"%s\" on every "
                          "later call.]",
                          sandbox_id(call->sandbox));
    if (paused_ms > 0 && sandbox_lost_memory(call->sandbox))
        rendering_preface(call->output, "[%s]", sandbox_lost_memory(call->sandbox));
    else if (paused_ms > 0)
        rendering_preface(call->output,
                          "[The sandbox had been paused for %" PRId64 " min. Nothing was lost, but "
                          "any background job stood still meanwhile.]",
                          (paused_ms + MINUTE_MS - 1) / MINUTE_MS);
}

static void on_sandbox(void *data, sandbox *s, int64_t paused_ms, const error *err)
{
    tool_call *call = data;
    if (!call->transport) {
        close_call(call);
    } else if (err) {
        tool_call_fail(call, err);
    } else if (!s) {
        tool_call_answer(call, json_pack("{s:[]}", "resources"));
    } else {
        call->sandbox = sandbox_ref(s);
        call->boots = sandbox_boots(s);
        call->transport->on_sandbox(call->data, s);
        tell_of_sandbox(call, paused_ms);
        uv_timer_start(&call->deadline, on_deadline,
                       tool_call_timeout_ms(call) + DEADLINE_MARGIN_MS, 0);
        call->tool->start(call);
    }
}

void tool_call_start(tool_call *call, scope *sc, workspace where)
{
    error err;
    if (!tool_check_arguments(call->tool, call->arguments, &err)) {
        tool_call_fail(call, &err);
        return;
    }
    span name = tool_call_text(call, "sandbox", "");
    where.name = name.len > 0 ? name.data : NULL;
    where.only_finds = call->tool->serves_resources;
    call->issues_handle = !where.name && workspace_get_kind(&where) == WORKSPACE_BY_HANDLE;
    workspace_open(sc, &where, tool_call_timeout_ms(call) / 1000, on_sandbox, call);
}

void tool_call_cancel(tool_call *call)
{
    call->transport = NULL;
    /* Until the first step, the registry holds the call, and on_sandbox closes it. */
    if (call->step) {
        interrupt_step(call);
        close_call(call);
    }
}
