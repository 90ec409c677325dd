/* The tools read_file, write_file and list_files. */
#include "base/base64.h"
#include "base/utf8.h"
#include "ipc/event.h"
#include "server/mcp/tool_call.h"

#include <inttypes.h>

/* Leaves room for the lines before and after it, such as the one that says where to read on. */
enum { PAGE_BYTES = RENDERING_DEFAULT_LIMIT - 400 };
#define MAX_LISTING_BYTES (16 * MIB)

static void refuse(tool_call *call, const char *message)
{
    error err;
    error_format(&err, ERR_INVALID, "%s", message);
    tool_call_fail(call, &err);
}

static int64_t read_offset(const tool_call *call)
{
    return json_get_integer(call->arguments, "offset", 0);
}

static bool is_image(span start)
{
    return span_starts_with(start, "\x89PNG\r\n") || span_starts_with(start, "\xFF\xD8\xFF") ||
           span_starts_with(start, "GIF87a") || span_starts_with(start, "GIF89a") ||
           (span_starts_with(start, "RIFF") && span_starts_with(span_after(start, 8), "WEBP"));
}

/* An image is rendered as a result that holds it, whose true format the decoder finds. Base64 takes
 * three bytes at a time, so call->scratch holds any that are left over. */
static void on_image(tool_call *call, const frame *f)
{
    bool is_last = f->kind == FRAME_END;
    buffer_add(&call->scratch, f->kind == FRAME_DATA ? f->payload : SPAN(""));
    size_t len = call->scratch.len - (is_last ? 0 : call->scratch.len % 3);
    AUTO_BUFFER buffer event = {0};
    base64_encode(&event, span_head(buffer_span(&call->scratch), len));
    buffer_consume(&call->scratch, len);
    buffer_add_text(&event, is_last ? "\"}\n" : "");
    tool_call_render(call, buffer_span(&event), is_last ? tool_call_finish : NULL);
}

static void show_page(tool_call *call, const frame *f)
{
    (void)f;
    span content = buffer_span(&call->scratch);
    span page = span_head(content, PAGE_BYTES);
    if (memchr(page.data, '\0', page.len)) {
        refuse(call, "this is not a UTF-8 text file or an image; open it with exec_cell, or hand "
                     "it to the user with share_file");
        return;
    }
    bool has_more = content.len > page.len;
    page.len = has_more ? utf8_whole_len(page) : page.len;
    rendering_add_verbatim(call->output, page);
    if (has_more) {
        rendering_add_verbatim(call->output, SPAN("\n"));
        rendering_note(call->output, "[There is more: use read_file from offset %" PRId64 ".]",
                       read_offset(call) + (int64_t)page.len);
    }
    tool_call_finish(call);
}

/* call->bytes_seen counts the file's bytes, and call->scratch holds those from the offset on. */
static void on_content(tool_call *call, const frame *f)
{
    static const tool_step showing = {SANDBOX_INIT, on_image, .on_end = on_image};
    if (f->kind != FRAME_DATA)
        return;
    if (call->bytes_seen == 0 && read_offset(call) == 0 && is_image(f->payload)) {
        call->step = &showing;
        tool_call_render(call, SPAN("{\"type\":\"result\",\"png\":\""), NULL);
        on_image(call, f);
        return;
    }
    int64_t to_skip = read_offset(call) - call->bytes_seen;
    call->bytes_seen += (int64_t)f->payload.len;
    buffer_add(&call->scratch, span_after(f->payload, to_skip > 0 ? to_skip : 0));
    if (call->scratch.len > PAGE_BYTES)
        show_page(call, f);
}

static void start_read(tool_call *call)
{
    static const tool_step reading = {SANDBOX_INIT, on_content, .on_end = show_page};
    tool_call_download(call, &reading, tool_call_text(call, "path", ""));
}

const tool read_file_tool = {
    .name = "read_file",
    .description =
        "Read a text file in the sandbox, about 16 kB at a time, or look at a PNG, JPEG, "
        "GIF or WebP there. For data files, loading them with exec_cell is usually better.",
    .parameters =
        (const tool_parameter[]){
            {"path", TOOL_PATH_HELP, .is_required = true},
            {"offset", "The byte to start at. Default 0.", .maximum = INT64_C(1) << 48},
            {0},
        },
    .only_reads = true,
    .start = start_read,
};

static void on_written(tool_call *call, const frame *f)
{
    (void)f;
    rendering_note(call->output, "Wrote %zu bytes to %s", call->scratch.len,
                   tool_call_text(call, "path", "").data);
    tool_call_finish(call);
}

static void start_write(tool_call *call)
{
    static const tool_step writing = {SANDBOX_INIT, .on_end = on_written};
    span content = tool_call_text(call, "content", "");
    const char *encoding = tool_call_text(call, "encoding", "utf-8").data;
    if (strcasecmp(encoding, "utf-8") == 0) {
        buffer_add(&call->scratch, content);
    } else if (strcasecmp(encoding, "base64") != 0) {
        refuse(call, "the encoding must be utf-8 or base64");
        return;
    } else if (!base64_decode(&call->scratch, content)) {
        refuse(call, "the content is not base64");
        return;
    }
    tool_call_upload(call, &writing, tool_call_text(call, "path", ""), buffer_span(&call->scratch));
}

const tool write_file_tool = {
    .name = "write_file",
    .description = "Create or replace a file in the sandbox, and any folders that it needs.",
    .parameters =
        (const tool_parameter[]){
            {"path", TOOL_PATH_HELP, .is_required = true},
            {"content", "The whole content.", .is_required = true},
            {"encoding", .description = "utf-8 (the default), or base64 for a binary file."},
            {0},
        },
    .start = start_write,
};

static void add_entry(rendering *output, span entry)
{
    AUTO_BUFFER buffer line = {0};
    event_string(entry, "name", &line);
    if (json_slice_is(json_scan_member(entry, "type"), "FILE_TYPE_DIRECTORY")) {
        buffer_add_text(&line, "/");
    } else {
        buffer_add_text(&line, "\t");
        if (!event_string(entry, "size", &line))
            buffer_add_text(&line, "0");
        buffer_add_text(&line, " bytes");
    }
    buffer_add_text(&line, "\n");
    rendering_add_verbatim(output, buffer_span(&line));
}

static void on_listing(tool_call *call, const frame *f)
{
    buffer_add(&call->scratch, f->payload);
    if (call->scratch.len > MAX_LISTING_BYTES) {
        refuse(call, "the folder holds too many files to list; use run_command to pick some");
        return;
    }
    if (f->kind != FRAME_END)
        return;
    json_scan entries =
        json_scan_begin(json_scan_member(buffer_span(&call->scratch), "entries").text);
    bool is_empty = true;
    json_scan_enter(&entries, '[');
    for (json_slice entry; json_scan_next_item(&entries) && json_scan_value(&entries, &entry);
         is_empty = false)
        add_entry(call->output, entry.text);
    if (is_empty)
        rendering_note(call->output, "[the folder is empty]");
    tool_call_finish(call);
}

static void start_list(tool_call *call)
{
    static const tool_step listing = {SANDBOX_INIT, on_listing, .on_end = on_listing};
    tool_call_ask_init(
        call, &listing, "filesystem.Filesystem/ListDir",
        json_pack("{s:o}", "path", json_from_text(tool_call_text(call, "path", "."))));
}

const tool list_files_tool = {
    .name = "list_files",
    .description =
        "List a folder in the sandbox: each file with its size, each folder with a slash.",
    .parameters =
        (const tool_parameter[]){{"path", .description = "The folder. Default /home/user."}, {0}},
    .only_reads = true,
    .start = start_list,
};
