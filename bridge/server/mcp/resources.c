/* A sandbox's files as resources. They are served as tools are, though no model calls them. */
#include "base/base64.h"
#include "ipc/event.h"
#include "protocol/supervisor.h"
#include "server/mcp/file_uri.h"
#include "server/mcp/tool_call.h"

#define MAX_RESOURCE_BYTES (16 * MIB)

enum { MAX_LISTED = 500, LISTED_DEPTH = 3 };

/* False if the call has ended instead. */
static bool gather(tool_call *call, span bytes, const char *advice)
{
    buffer_add(&call->scratch, bytes);
    if (call->scratch.len <= MAX_RESOURCE_BYTES)
        return true;
    error err;
    error_format(&err, ERR_TOO_LARGE, "it is over %zu MiB: %s", MAX_RESOURCE_BYTES / MIB, advice);
    tool_call_fail(call, &err);
    return false;
}

static void on_content(tool_call *call, const frame *f)
{
    if (f->kind == FRAME_DATA)
        gather(call, f->payload, "the tool share_file gives a link to a file of any size");
}

static void on_read(tool_call *call, const frame *f)
{
    (void)f;
    span content = buffer_span(&call->scratch);
    json_t *resource = file_uri_describe(call->sandbox, tool_call_text(call, "path", "").data);
    json_object_del(resource, "name");
    json_object_set(resource, "uri", json_object_get(call->arguments, "uri"));
    bool is_text = span_starts_with(span_of(json_get_string(resource, "mimeType")), "text/");
    if (!is_text ||
        json_object_set_new(resource, "text", json_stringn(content.data, content.len)) < 0) {
        AUTO_BUFFER buffer blob = {0};
        base64_encode(&blob, content);
        json_object_set_new(resource, "blob", json_string_nocheck(buffer_string(&blob)));
    }
    tool_call_answer(call, json_pack("{s:[o]}", "contents", resource));
}

static void start_read(tool_call *call)
{
    static const tool_step reading = {SANDBOX_INIT, on_content, .on_end = on_read};
    tool_call_download(call, &reading, tool_call_text(call, "path", ""));
}

const tool resource_reader = {
    .name = "resources/read",
    .parameters = (const tool_parameter[]){{.name = "uri"}, {.name = "path"}, {0}},
    .serves_resources = true,
    .start = start_read,
};

static void add_entry(const tool_call *call, span entry, json_t *resources)
{
    AUTO_BUFFER buffer path = {0};
    AUTO_BUFFER buffer size = {0};
    if (!json_slice_is(json_scan_member(entry, "type"), "FILE_TYPE_FILE") ||
        !event_string(entry, "path", &path) || strstr(buffer_string(&path), "/."))
        return;
    json_t *resource = file_uri_describe(call->sandbox, buffer_string(&path));
    event_string(entry, "size", &size);
    json_object_set_new(resource, "size", json_integer(strtoll(buffer_string(&size), NULL, 10)));
    json_array_append_new(resources, resource);
}

static void on_listing(tool_call *call, const frame *f)
{
    if (!gather(call, f->payload, "the working folder holds too many files to list") ||
        f->kind != FRAME_END)
        return;
    json_t *resources = json_array();
    json_scan entries =
        json_scan_begin(json_scan_member(buffer_span(&call->scratch), "entries").text);
    json_slice entry;
    for (json_scan_enter(&entries, '['); json_array_size(resources) < MAX_LISTED &&
                                         json_scan_next_item(&entries) &&
                                         json_scan_value(&entries, &entry);)
        add_entry(call, entry.text, resources);
    tool_call_answer(call, json_pack("{s:o}", "resources", resources));
}

static void start_list(tool_call *call)
{
    static const tool_step listing = {SANDBOX_INIT, on_listing, .on_end = on_listing};
    tool_call_ask_init(call, &listing, "filesystem.Filesystem/ListDir",
                       json_pack("{s:s, s:i}", "path", GUEST_HOME, "depth", LISTED_DEPTH));
}

const tool resource_lister = {
    .name = "resources/list",
    .parameters = (const tool_parameter[]){{0}},
    .serves_resources = true,
    .start = start_list,
};
