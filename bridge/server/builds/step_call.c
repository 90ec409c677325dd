#include "server/builds/step_call.h"

#include "base/alloc.h"
#include "base/lines.h"
#include "base/string_list.h"
#include "base/worker.h"
#include "ipc/event.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/scope.h"

enum { PIECE_LEN = 512 * KIB, MAX_ANSWER_LEN = 512 * KIB };

typedef struct {
    step_caller caller;
    peer *connection; /* NULL once the call has ended */
    build_log *log;
    buffer bytes; /* a piece of the file, or the answer so far */
    int fd;
    bool is_reading; /* a worker has the two above */
} step_call;

static void release_if_idle(step_call *c)
{
    if (c->connection || c->is_reading)
        return;
    buffer_release(&c->bytes);
    fd_close(&c->fd);
    free(c);
}

static void finish(step_call *c, json_t *result, const error *err)
{
    step_caller caller = c->caller;
    peer_free(TAKE(c->connection));
    release_if_idle(c);
    caller.done(caller.data, result, err);
}

static void on_close(void *owner, const error *why)
{
    (void)why;
    finish(owner, NULL, &(error){ERR_UNAVAILABLE, "the build's sandbox was ended"});
}

static void end_with_frame(step_call *c, const frame *f)
{
    error err;
    AUTO_JSON json_t *result = f->kind == FRAME_END ? json_object() : frame_json(f, &err);
    finish(c, result, result ? NULL : &err);
}

/* Consumes request. After a failure, the caller has been told. */
static step_call *begin(step_caller caller, sandbox_service service, json_t *request,
                        const peer_handlers *handlers)
{
    AUTO_JSON json_t *opening = request;
    error err;
    int socket = sandbox_connect(caller.sandbox, service, &err);
    if (socket < 0) {
        caller.done(caller.data, NULL, &err);
        return NULL;
    }
    step_call *c = xalloc(sizeof *c);
    *c = (step_call){caller, peer_new(caller.loop, socket, handlers, c), .fd = -1};
    peer_send_json(c->connection, FRAME_JSON, opening);
    return c;
}

static bool read_piece_on_worker(void *data, error *err)
{
    step_call *c = data;
    c->bytes.len = 0;
    ssize_t got = read(c->fd, buffer_reserve(&c->bytes, PIECE_LEN), PIECE_LEN);
    c->bytes.len = got > 0 ? (size_t)got : 0;
    return got >= 0 || error_errno(err, errno, "read the upload");
}

static void send_more(void *owner);

static void on_piece_read(void *data, const error *err)
{
    step_call *c = data;
    c->is_reading = false;
    if (!c->connection) {
        release_if_idle(c);
    } else if (err) {
        finish(c, NULL, err);
    } else if (c->bytes.len == 0) {
        fd_close(&c->fd);
        peer_send_json(c->connection, FRAME_END, NULL);
    } else {
        peer_send(c->connection, FRAME_DATA, buffer_span(&c->bytes));
        send_more(c);
    }
}

static void send_more(void *owner)
{
    step_call *c = owner;
    if (c->is_reading || c->fd < 0 || peer_pending(c->connection) > 0)
        return;
    c->is_reading = true;
    worker_run(c->caller.loop, read_piece_on_worker, on_piece_read, c);
}

static void on_upload_frame(void *owner, frame *f)
{
    if (f->kind == FRAME_END || f->kind == FRAME_ERROR)
        end_with_frame(owner, f);
}

void step_call_send_file(step_caller caller, int fd, const char *path)
{
    static const peer_handlers handlers = {on_upload_frame, send_more, .on_close = on_close};
    AUTO_FD int owned = fd;
    const sandbox *s = caller.sandbox;
    bool is_bounded =
        isolation_bounds_disk(scope_config(sandbox_owner(s))->isolation, sandbox_dir(s));
    json_t *request = json_pack("{ss ss* si sb}", "op", "upload", "user", caller.user, "disk_mb",
                                sandbox_get_settings(s)->limits.disk_mb, "watched", !is_bounded);
    step_call *c = begin(caller, SANDBOX_INIT, request, &handlers);
    if (!c)
        return;
    c->fd = TAKE_FD(owned);
    peer_send(c->connection, FRAME_DATA, span_of(path));
    send_more(c);
}

/* The answer is the exit status and then NAME=VALUE, each ended by a NUL. */
static void end_run(step_call *c)
{
    const char *status = buffer_string(&c->bytes);
    const char *tail = build_log_end_output(c->log);
    const char *separator = *tail ? "\n" : "";
    error err;
    AUTO_JSON json_t *variables = NULL;
    if (strlen(status) == c->bytes.len)
        error_format(&err, ERR_INVALID, "it was killed, perhaps for lack of memory %.200s%s%s",
                     status, separator, tail);
    else if (strcmp(status, "0") != 0)
        error_format(&err, ERR_INVALID, "exit status %.3s%s%s", status, separator, tail);
    else
        variables = string_list_parse_env(buffer_span(&c->bytes));
    finish(c, variables, variables ? NULL : &err);
}

static bool check_answer_len(step_call *c)
{
    if (c->bytes.len <= MAX_ANSWER_LEN)
        return true;
    finish(c, NULL, &(error){ERR_TOO_LARGE, "the sandbox's answer is too long"});
    return false;
}

static void on_run_frame(void *owner, frame *f)
{
    step_call *c = owner;
    if (f->kind == FRAME_JSON) {
        span data = json_scan_member(json_scan_member(f->payload, "event").text, "data").text;
        AUTO_BUFFER buffer output = {0};
        event_bytes(data, "stdout", &output);
        build_log_add_output(c->log, buffer_span(&output));
        event_bytes(data, "stderr", &c->bytes);
        check_answer_len(c);
    } else if (f->kind == FRAME_END) {
        end_run(c);
    } else if (f->kind == FRAME_ERROR) {
        end_with_frame(c, f);
    }
}

void step_call_run(step_caller caller, json_t *argv, build_log *log)
{
    static const peer_handlers handlers = {on_run_frame, .on_close = on_close};
    json_t *request = json_pack("{ss ss*}", "op", "process.Process/Start", "user", caller.user);
    step_call *c = begin(caller, SANDBOX_INIT, request, &handlers);
    if (!c)
        return;
    c->log = log;
    json_t *args = json_copy(argv);
    json_array_remove(args, 0);
    AUTO_JSON json_t *start = json_pack("{s{sO so} sb}", "process", "cmd", json_array_get(argv, 0),
                                        "args", args, "stdin", false);
    peer_send_json(c->connection, FRAME_DATA, start);
}

static void on_cell_frame(void *owner, frame *f)
{
    step_call *c = owner;
    if (f->kind == FRAME_DATA)
        buffer_add(&c->bytes, f->payload);
    if (!check_answer_len(c) || (f->kind != FRAME_END && f->kind != FRAME_ERROR))
        return;
    AUTO_LINES lines events = {TAKE_VALUE(c->bytes, (buffer){0}), .taken = 0};
    AUTO_BUFFER buffer cause = {0};
    for (span event; lines_next(&events, &event);) {
        if (json_slice_is(json_scan_member(event, "type"), "error"))
            event_string(event, "value", &cause);
    }
    error err;
    error_format(&err, ERR_INVALID, "a Python cell cannot run: %s", buffer_string(&cause));
    if (cause.len > 0)
        finish(c, NULL, &err);
    else
        end_with_frame(c, f);
}

void step_call_run_cell(step_caller caller)
{
    static const peer_handlers handlers = {on_cell_frame, .on_close = on_close};
    begin(caller, SANDBOX_SUPERVISOR, json_pack("{ss ss}", "op", OP_EXECUTE, "code", "pass"),
          &handlers);
}
