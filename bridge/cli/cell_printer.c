#include "cli/cell_printer.h"

#include "base/alloc.h"
#include "base/file.h"
#include "command/terminal.h"
#include "ipc/event.h"
#include "protocol/mount_list.h"
#include "render/ending_text.h"
#include "render/error_text.h"
#include "render/result_text.h"

#include <stdio.h>

enum { MAX_FILES_NAMED = 5, MAX_RENDERED_CHARACTERS = 4000000 };

/* In order of preference: a result is saved in the first of these that it has. */
static const struct {
    const char *extension;
    const char *field; /* a MIME type is in `extra` */
    bool (*read)(span event, const char *field, buffer *out);
} image_formats[] = {
    {"png", "png", event_bytes},       {"jpeg", "jpeg", event_bytes},
    {"gif", "image/gif", event_bytes}, {"webp", "image/webp", event_bytes},
    {"svg", "svg", event_string},      {"pdf", "pdf", event_bytes},
};

static void print_line(FILE *out, span text)
{
    terminal_write(out, text);
    if (text.len == 0 || text.data[text.len - 1] != '\n')
        fputc('\n', out);
}

/* Takes the first free number, so that no earlier file is overwritten. */
static bool save_image(cell_printer *printer, const char *extension, span content, error *err)
{
    if (!file_make_dirs(AT_FDCWD, printer->image_dir, 0777, err))
        return false;
    for (;;) {
        AUTO_FREE char *path = xasprintf("%s/figure-%u.%s", printer->image_dir,
                                         ++printer->last_image_number, extension);
        AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0 && errno == EEXIST)
            continue;
        if (fd < 0)
            return error_errno(err, errno, "create %s", path);
        if (!file_write_all(fd, content, err))
            return error_wrap(err, "save %s", path);
        terminal_say("Saved %s", path);
        return true;
    }
}

/* The cell's own connection is busy, so this takes another. */
static bool fetch_rendering(const cell_printer *printer, client_request request, buffer *text,
                            error *err)
{
    AUTO_CLIENT client *c = client_clone(printer->bridge);
    AUTO_BUFFER buffer reply = {0};
    request.on_data = client_collect;
    request.data = &reply;
    if (!client_send(c, &request, err))
        return false;
    event_string(buffer_span(&reply), "text", text);
    return true;
}

/* For what takes the decoder, or a look at the sandbox's network. */
static bool render_at_bridge(const cell_printer *printer, span event, buffer *text, error *err)
{
    AUTO_FREE char *path =
        xasprintf("/render?images=false&max_chars=%d&sandbox=%s", MAX_RENDERED_CHARACTERS,
                  json_get_string(printer->sandbox, "sandboxID"));
    return fetch_rendering(printer, (client_request){"POST", path, .bytes = event}, text, err);
}

static bool show_result(cell_printer *printer, span event, error *err)
{
    AUTO_BUFFER buffer content = {0};
    span extra = json_scan_member(event, "extra").text;
    for (size_t i = 0; printer->image_dir && i < ARRAY_LEN(image_formats); i++) {
        const char *field = image_formats[i].field;
        if (image_formats[i].read(strchr(field, '/') ? extra : event, field, &content))
            return save_image(printer, image_formats[i].extension, buffer_span(&content), err);
    }
    result_choice choice = result_choose(event, false);
    error failure;
    if (result_text(&choice, false, &content) ||
        render_at_bridge(printer, event, &content, &failure))
        print_line(stdout, buffer_span(&content));
    else
        terminal_say("A result cannot be shown: %s", failure.message);
    return true;
}

static void show_error(const cell_printer *printer, span event)
{
    AUTO_BUFFER buffer advice = {0};
    AUTO_BUFFER buffer text = {0};
    error ignored;
    error_text_advice(event, INSTALLS_UNKNOWN, &advice);
    if (advice.len == 0 || !render_at_bridge(printer, event, &text, &ignored))
        error_text(event, &text);
    print_line(stderr, buffer_span(&text));
}

static void warn_of_files(const cell_printer *printer, span event)
{
    size_t count;
    AUTO_JSON json_t *written = ending_files(event, SIZE_MAX, &count);
    AUTO_JSON json_t *named = json_array();
    count = 0;
    for (size_t i = 0; i < json_array_size(written); i++) {
        json_t *path = json_array_get(written, i);
        if (!mount_list_covers(printer->mounts, json_string_value(path)) &&
            ++count <= MAX_FILES_NAMED)
            json_array_append(named, path);
    }
    AUTO_BUFFER buffer files = {0};
    ending_text_list(named, count, &files);
    if (count > 0)
        terminal_say("The cell wrote %s. To keep a file, use --download.", buffer_string(&files));
}

static void show_ending(const cell_printer *printer, span event)
{
    AUTO_BUFFER buffer variables = {0};
    ending_text_variables(event, &variables);
    terminal_write(stderr, buffer_span(&variables));
    if (printer->warns_of_files)
        warn_of_files(printer, event);
}

static bool show_for_model(cell_printer *printer, json_slice type, span event, error *err)
{
    AUTO_BUFFER buffer text = {0};
    if (json_slice_is(type, "execution") && event_string(event, "id", &text))
        snprintf(printer->execution_id, sizeof printer->execution_id, "%s", buffer_string(&text));
    if (!json_slice_is(type, "end_of_execution"))
        return true;
    AUTO_FREE char *id = client_escape(printer->execution_id);
    AUTO_FREE char *path = xasprintf("/executions/%s/rendering?images=false", id);
    if (!fetch_rendering(printer, (client_request){"GET", path, .sandbox = printer->sandbox}, &text,
                         err))
        return false;
    print_line(stdout, buffer_span(&text));
    return true;
}

bool cell_printer_show(void *data, span event, error *err)
{
    cell_printer *printer = data;
    AUTO_BUFFER buffer text = {0};
    json_slice type = json_scan_member(event, "type");
    if (printer->as_json) {
        print_line(stdout, event);
    } else if (printer->for_model) {
        return show_for_model(printer, type, event, err);
    } else if (json_slice_is(type, "stdout") || json_slice_is(type, "stderr")) {
        event_string(event, "text", &text);
        terminal_write(json_slice_is(type, "stdout") ? stdout : stderr, buffer_span(&text));
    } else if (json_slice_is(type, "result")) {
        return show_result(printer, event, err);
    } else if (json_slice_is(type, "error")) {
        show_error(printer, event);
    } else if (json_slice_is(type, "end_of_execution")) {
        show_ending(printer, event);
    }
    return true;
}
