#include "cli/cell_printer.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/file.h"
#include "base/json_scan.h"

#include <stdio.h>

enum { MAX_FILES_NAMED = 5 };

/* In order of preference: a result is saved in the first of these that it has. */
static const struct {
    const char *field;
    bool is_base64;
} image_formats[] = {{"png", true}, {"jpeg", true}, {"svg", false}, {"pdf", true}};

/* Prints a string field, and returns whether there was one. */
static bool print_field(FILE *out, span event, const char *name, bool ends_line)
{
    AUTO_BUFFER buffer text = {0};
    json_slice_decode(json_scan_member(event, name), &text);
    if (text.len == 0)
        return false;
    if (ends_line && text.data[text.len - 1] != '\n')
        buffer_add_text(&text, "\n");
    /* The two outputs may share a terminal, where order matters. */
    if (out == stderr)
        fflush(stdout);
    fwrite(text.data, 1, text.len, out);
    return true;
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
        fflush(stdout);
        fprintf(stderr, "Saved %s\n", path);
        return true;
    }
}

static bool show_result(cell_printer *printer, span event, error *err)
{
    for (size_t i = 0; printer->image_dir && i < ARRAY_LEN(image_formats); i++) {
        AUTO_BUFFER buffer text = {0};
        AUTO_BUFFER buffer bytes = {0};
        json_slice_decode(json_scan_member(event, image_formats[i].field), &text);
        if (text.len && !image_formats[i].is_base64)
            return save_image(printer, image_formats[i].field, buffer_span(&text), err);
        if (text.len && base64_decode(&bytes, buffer_span(&text)))
            return save_image(printer, image_formats[i].field, buffer_span(&bytes), err);
    }
    if (!print_field(stdout, event, "markdown", true) && !print_field(stdout, event, "text", true))
        fputs("[a result that has no text or image; --json shows it]\n", stderr);
    return true;
}

static void show_error(span event)
{
    AUTO_BUFFER buffer name = {0};
    AUTO_BUFFER buffer traceback = {0};
    json_slice_decode(json_scan_member(event, "name"), &name);
    json_slice_decode(json_scan_member(event, "traceback"), &traceback);
    print_field(stderr, event, "traceback", true);
    if (strstr(buffer_string(&traceback), buffer_string(&name)))
        return;
    fflush(stdout);
    fprintf(stderr, "%s: ", buffer_string(&name));
    if (!print_field(stderr, event, "value", true))
        fputc('\n', stderr);
}

static void warn_of_files(span event)
{
    json_scan files = json_scan_begin(json_scan_member(event, "files").text);
    AUTO_BUFFER buffer names = {0};
    size_t count = 0;
    json_slice file;
    json_scan_enter(&files, '[');
    while (json_scan_next_item(&files) && json_scan_value(&files, &file)) {
        if (++count > MAX_FILES_NAMED)
            continue;
        buffer_add_text(&names, count > 1 ? ", " : "");
        json_slice_decode(json_scan_member(file.text, "path"), &names);
    }
    fflush(stdout);
    if (count > 0)
        fprintf(stderr, "The cell wrote %s%s. To keep a file, use --download.\n",
                buffer_string(&names), count > MAX_FILES_NAMED ? " and more" : "");
}

bool cell_printer_show(void *data, span event, error *err)
{
    cell_printer *printer = data;
    json_slice type = json_scan_member(event, "type");
    if (printer->as_json) {
        fwrite(event.data, 1, event.len, stdout);
        putchar('\n');
    } else if (json_slice_is(type, "stdout")) {
        print_field(stdout, event, "text", false);
    } else if (json_slice_is(type, "stderr")) {
        print_field(stderr, event, "text", false);
    } else if (json_slice_is(type, "result")) {
        return show_result(printer, event, err);
    } else if (json_slice_is(type, "error")) {
        show_error(event);
    } else if (json_slice_is(type, "end_of_execution") && printer->warns_of_files) {
        warn_of_files(event);
    }
    return true;
}
