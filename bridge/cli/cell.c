#include "cli/cell.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/lines.h"
#include "base/source_text.h"
#include "command/interrupt.h"
#include "ipc/event.h"

enum { RECONNECT_MS = 60 * 1000, RECONNECT_PAUSE_US = 200 * 1000 };

typedef struct {
    const cell_runner *runner;
    cell_outcome *outcome;
    lines events;
    size_t event_count;
    bool has_begun;
    bool has_ended;
} follower;

static bool take_event(follower *f, span event, error *err)
{
    json_slice type = json_scan_member(event, "type");
    if (json_slice_is(type, "keepalive"))
        return true;
    f->event_count++;
    if (json_slice_is(type, "execution")) {
        AUTO_BUFFER buffer id = {0};
        event_string(event, "context_id", &id);
        snprintf(f->outcome->context_id, sizeof f->outcome->context_id, "%s", buffer_string(&id));
    } else if (json_slice_is(type, "number_of_executions")) {
        f->has_begun = true;
    } else if (json_slice_is(type, "end_of_execution")) {
        f->has_ended = true;
        f->outcome->succeeded = json_slice_is(json_scan_member(event, "status"), "ok");
    }
    return f->runner->on_event(f->runner->data, event, err);
}

static bool on_data(void *data, span bytes, error *err)
{
    follower *f = data;
    buffer_add(&f->events.pending, bytes);
    for (span event; lines_next(&f->events, &event);) {
        if (!take_event(f, event, err))
            return false;
    }
    /* Not error_errno, for which a closed pipe is an absent peer, and so a reason to reconnect. */
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           error_set(err, ERR_INTERNAL, "write to standard output: %m");
}

/* Submits the cell, or asks for the rest of it. Submitting twice is safe: the id is ours. */
static bool read_events(follower *f, const json_t *submission, error *err)
{
    AUTO_FREE char *rest =
        xasprintf("/executions/%s?after=%zu", f->outcome->execution_id, f->event_count);
    const char *submit = f->runner->skips_table_data ? "/execute?table_data=false" : "/execute";
    bool is_submitted = f->event_count > 0;
    client_request request = {
        .method = is_submitted ? "GET" : "POST",
        .path = is_submitted ? rest : submit,
        .json = is_submitted ? NULL : submission,
        .sandbox = f->runner->sandbox,
        .on_data = on_data,
        .is_cancelled = interrupt_is_pending,
        .data = f,
    };
    bool ok = client_send(f->runner->bridge, &request, err);
    lines_release(&f->events);
    if (ok && !f->has_ended)
        return error_set(err, ERR_UNAVAILABLE, "the cell's output broke off");
    return ok;
}

static json_t *build_submission(const cell_runner *runner, span code, const char *id, error *err)
{
    AUTO_BUFFER buffer source = {0};
    source_text_add(&source, code);
    json_t *text = json_stringn(buffer_span(&source).data, source.len);
    if (!text) {
        error_format(err, ERR_INVALID, "the code is not UTF-8 text");
        return NULL;
    }
    json_t *submission = json_pack("{s:o, s:s}", "code", text, "execution_id", id);
    if (runner->language)
        json_object_set_new(submission, "language", json_from_text(span_of(runner->language)));
    if (runner->context_id)
        json_object_set_new(submission, "context_id", json_from_text(span_of(runner->context_id)));
    if (runner->timeout_ms)
        json_object_set_new(submission, "timeout_ms", json_integer(runner->timeout_ms));
    return submission;
}

/* The bridge interrupts a cell by itself only when the cell's first connection is left. */
static void interrupt_cell(const follower *f)
{
    AUTO_FREE char *path = xasprintf("/contexts/%s/interrupt", f->outcome->context_id);
    error ignored = {0};
    if (f->has_begun && !f->has_ended)
        json_decref(
            client_call(f->runner->bridge, f->runner->sandbox, "POST", path, NULL, &ignored));
}

bool cell_run(const cell_runner *runner, span code, cell_outcome *outcome, error *err)
{
    *outcome = (cell_outcome){0};
    AUTO_JSON json_t *submission =
        build_submission(runner, code, id_uuid(outcome->execution_id), err);
    if (!submission)
        return false;

    follower f = {.runner = runner, .outcome = outcome};
    int64_t give_up_ms = 0;
    for (bool is_first = true;; is_first = false) {
        error failure = {0};
        size_t events_before = f.event_count;
        if (read_events(&f, submission, &failure))
            return true;
        if (!give_up_ms || f.event_count > events_before)
            give_up_ms = clock_monotonic_ms() + RECONNECT_MS;
        if (failure.code != ERR_UNAVAILABLE || client_is_private(runner->bridge) ||
            clock_monotonic_ms() > give_up_ms || interrupt_is_pending(NULL)) {
            if (!is_first)
                interrupt_cell(&f);
            *err = failure;
            return false;
        }
        usleep(RECONNECT_PAUSE_US);
    }
}
