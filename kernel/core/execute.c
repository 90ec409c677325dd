/* One execute_request, from its content to its reply. */
#include "core/content.h"
#include "core/kernel_private.h"

#include <inttypes.h>
#include <stdio.h>

void kernel_set_execution_count(kernel *k, int64_t count)
{
    k->execution_count = count;
}

void kernel_fail(kernel *k, span name, span value, span traceback)
{
    AUTO_BUFFER buffer content = {0};
    content_write_error(&content, name, value, traceback);
    message_parts parts = {.content = buffer_span(&content)};
    subshell *s = subshell_current();
    if (s && s->request)
        parts.parent = message_get_parts(s->request)->header;
    kernel_publish(k, "error", &parts);
    if (s && s->request == s->cell_request) {
        buffer_clear(&s->failure);
        buffer_add(&s->failure, parts.content);
    }
}

static cell read_options(const message_parts *request)
{
    span extras = content_object(request->metadata, "cellbridge");
    bool silent = content_flag(request->content, "silent", false);
    return (cell){
        .request = request,
        .env_vars = content_object(extras, "env_vars"),
        .user_expressions = content_object(request->content, "user_expressions"),
        .silent = silent,
        .store_history = !silent && content_flag(request->content, "store_history", true),
        .allow_stdin = content_flag(request->content, "allow_stdin", true),
        .agent = content_flag(extras, "agent", false),
        .table_data = content_flag(extras, "table_data", true),
        .table_files = content_flag(extras, "table_files", false),
    };
}

static void announce(kernel *k, const cell *c, json_slice code)
{
    AUTO_BUFFER buffer content = {0};
    buffer_printf(&content, "{\"execution_count\":%" PRId64 ",\"code\":", c->execution_count);
    json_scan_write(&content, code);
    buffer_add_text(&content, "}");
    output_publish(
        k->output, "execute_input",
        &(message_parts){.parent = c->request->header, .content = buffer_span(&content)});
}

static bool run(subshell *s, const cell *c, buffer *fields)
{
    kernel *k = s->kernel;
    buffer_clear(&s->failure);
    s->cell_request = s->request;
    s->cell_allows_stdin = c->allow_stdin;
    bool succeeded = k->language.execute(k->self, k, c, fields);
    /* A native library may have turned buffering back on. */
    fflush(stdout);
    fflush(stderr);
    if (kernel_in_forked_child())
        _exit(succeeded ? EXIT_SUCCESS : EXIT_FAILURE);
    capture_repair(k->pipes);
    if (!succeeded && s->failure.len == 0)
        kernel_fail(k, SPAN("Error"), SPAN("the cell failed"), SPAN("[]"));
    s->cell_request = NULL;
    if (s == &k->parent)
        output_end_cell(k->output);
    else
        output_settle(k->output);
    return succeeded;
}

static void write_reply(const subshell *s, bool succeeded, span fields, buffer *content)
{
    buffer_printf(content, "{\"status\":\"%s\",\"execution_count\":%" PRId64,
                  succeeded ? "ok" : "error", s->execution_count);
    if (!succeeded)
        content_add_members(content, buffer_span(&s->failure));
    content_add_members(content, fields);
    if (json_scan_member(fields, "payload").text.len == 0)
        buffer_add_text(content, ",\"payload\":[]");
    if (json_scan_member(fields, "user_expressions").text.len == 0)
        buffer_add_text(content, ",\"user_expressions\":{}");
    buffer_add_text(content, "}");
}

static void write_changed_files(kernel *k, buffer *metadata)
{
    AUTO_BUFFER buffer files = {0};
    changed_files_end(k->files, &files);
    if (files.len > 0)
        buffer_printf(metadata, "{\"cellbridge\":%s}", buffer_string(&files));
}

static void execute(subshell *s, const message *request, json_slice code)
{
    kernel *k = s->kernel;
    const message_parts *parts = message_get_parts(request);
    AUTO_BUFFER buffer source = {0};
    json_slice_decode(code, &source);
    cell c = read_options(parts);
    c.code = buffer_span(&source);
    c.agent &= s == &k->parent;
    s->execution_count = atomic_fetch_add(&k->execution_count, c.store_history) + c.store_history;
    c.execution_count = s->execution_count;

    if (s == &k->parent)
        output_begin_cell(k->output, parts->header, c.agent);
    if (!c.silent)
        announce(k, &c, code);
    if (c.agent)
        changed_files_begin(k->files);
    AUTO_BUFFER buffer fields = {0};
    bool succeeded = run(s, &c, &fields);
    AUTO_BUFFER buffer metadata = {0};
    if (c.agent)
        write_changed_files(k, &metadata);
    if (!succeeded && !c.silent && content_flag(parts->content, "stop_on_error", true))
        router_abort_waiting(s);

    AUTO_BUFFER buffer content = {0};
    write_reply(s, succeeded, buffer_span(&fields), &content);
    router_reply(k, s->channel, request, buffer_span(&metadata), buffer_span(&content));
}

void execute_handle(subshell *s, const message *request)
{
    json_slice code = json_scan_member(message_get_parts(request)->content, "code");
    if (json_slice_is_string(code)) {
        execute(s, request, code);
        return;
    }
    AUTO_BUFFER buffer refusal = {0};
    content_write_refusal(&refusal, "InvalidRequest", "execute_request needs code, as a string");
    kernel_reply(s->kernel, request, buffer_span(&refusal));
}
