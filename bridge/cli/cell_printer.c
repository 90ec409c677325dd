#include "cli/cell_printer.h"

#include "base/alloc.h"
#include "base/file.h"
#include "command/terminal.h"
#include "ipc/event.h"
#include "protocol/mount_list.h"

#include <stdio.h>

enum { MAX_FILES_NAMED = 5 };

/* In order of preference: a result is saved in the first of these that it has. */
static const struct {
    const char *field;
    bool (*read)(span event, const char *field, buffer *out);
} image_formats[] = {
    {"png", event_bytes},
    {"jpeg", event_bytes},
    {"svg", event_string},
    {"pdf", event_bytes},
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

static bool show_result(cell_printer *printer, span event, error *err)
{
    AUTO_BUFFER buffer content = {0};
    for (size_t i = 0; printer->image_dir && i < ARRAY_LEN(image_formats); i++) {
        if (image_formats[i].read(event, image_formats[i].field, &content))
            return save_image(printer, image_formats[i].field, buffer_span(&content), err);
    }
    if (event_result_text(event, &content))
        print_line(stdout, buffer_span(&content));
    else
        print_line(stderr, SPAN("[a result that has no text or image; --json shows it]"));
    return true;
}

static void show_ending(const cell_printer *printer, span event)
{
    AUTO_BUFFER buffer notice = {0};
    AUTO_BUFFER buffer files = {0};
    if (event_string(event, "notice", &notice))
        terminal_say("Before this cell: %s", buffer_string(&notice));
    if (printer->warns_of_files &&
        event_changed_files(event, MAX_FILES_NAMED, mount_list_covers, printer->mounts, &files))
        terminal_say("The cell wrote %s. To keep a file, use --download.", buffer_string(&files));
}

bool cell_printer_show(void *data, span event, error *err)
{
    cell_printer *printer = data;
    AUTO_BUFFER buffer text = {0};
    json_slice type = json_scan_member(event, "type");
    if (printer->as_json) {
        print_line(stdout, event);
    } else if (json_slice_is(type, "stdout") || json_slice_is(type, "stderr")) {
        event_string(event, "text", &text);
        terminal_write(json_slice_is(type, "stdout") ? stdout : stderr, buffer_span(&text));
    } else if (json_slice_is(type, "result")) {
        return show_result(printer, event, err);
    } else if (json_slice_is(type, "error") && event_error_text(event, &text)) {
        print_line(stderr, buffer_span(&text));
    } else if (json_slice_is(type, "end_of_execution")) {
        show_ending(printer, event);
    }
    return true;
}
