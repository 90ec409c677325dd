#include "ipc/event.h"

#include "base/base64.h"

bool event_string(span event, const char *field, buffer *out)
{
    size_t before = out->len;
    json_slice_decode(json_scan_member(event, field), out);
    return out->len > before;
}

bool event_bytes(span event, const char *field, buffer *out)
{
    AUTO_BUFFER buffer text = {0};
    return event_string(event, field, &text) && base64_decode(out, buffer_span(&text));
}

bool event_result_text(span event, buffer *out)
{
    return event_string(event, "markdown", out) || event_string(event, "text", out);
}

bool event_error_text(span event, buffer *out)
{
    AUTO_BUFFER buffer name = {0};
    AUTO_BUFFER buffer traceback = {0};
    bool has_name = event_string(event, "name", &name);
    bool has_traceback = event_string(event, "traceback", &traceback);
    buffer_add(out, buffer_span(&traceback));
    if (has_name &&
        !(has_traceback && memmem(traceback.data, traceback.len, name.data, name.len))) {
        buffer_printf(out, "%s%s: ", has_traceback ? "\n" : "", buffer_string(&name));
        event_string(event, "value", out);
    }
    return has_name || has_traceback;
}

bool event_changed_files(span event, size_t most,
                         bool (*leaves_out)(const json_t *, const char *path), const json_t *data,
                         buffer *out)
{
    json_scan files = json_scan_begin(json_scan_member(event, "files").text);
    if (!json_scan_enter(&files, '['))
        return false;
    size_t count = 0;
    for (json_slice file; json_scan_next_item(&files) && json_scan_value(&files, &file);) {
        AUTO_BUFFER buffer path = {0};
        event_string(file.text, "path", &path);
        if (leaves_out && leaves_out(data, buffer_string(&path)))
            continue;
        if (count == most) {
            buffer_add_text(out, " and more");
            break;
        }
        buffer_add_text(out, count++ ? ", " : "");
        buffer_add(out, buffer_span(&path));
    }
    return count > 0;
}
