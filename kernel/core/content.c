#include "core/content.h"

#include "base/json_text.h"

bool content_flag(span object, const char *name, bool fallback)
{
    span value = json_scan_member(object, name).text;
    return fallback ? !span_is(value, "false") : span_is(value, "true");
}

/* What lies between the braces; empty unless it is an object with a member. */
static span members_of(span object)
{
    json_scan scan = json_scan_begin(object);
    json_slice first_key;
    if (object.len == 0 || !json_scan_enter(&scan, '{') ||
        !json_scan_next_member(&scan, &first_key))
        return SPAN("");
    const char *start = first_key.text.data;
    const char *end = memrchr(start, '}', (size_t)(object.data + object.len - start));
    return end ? (span){start, (size_t)(end - start)} : SPAN("");
}

span content_object(span object, const char *name)
{
    span value = json_scan_member(object, name).text;
    return members_of(value).len > 0 ? value : SPAN("");
}

void content_add_members(buffer *out, span object)
{
    span members = members_of(object);
    if (members.len == 0)
        return;
    buffer_add_text(out, ",");
    buffer_add(out, members);
}

void content_write_error(buffer *out, span name, span value, span traceback)
{
    buffer_add_text(out, "{\"ename\":");
    json_text_quote(out, name);
    buffer_add_text(out, ",\"evalue\":");
    json_text_quote(out, value);
    buffer_add_text(out, ",\"traceback\":");
    buffer_add(out, traceback.len ? traceback : SPAN("[]"));
    buffer_add_text(out, "}");
}

void content_write_refusal(buffer *out, const char *name, const char *reason)
{
    AUTO_BUFFER buffer failure = {0};
    content_write_error(&failure, span_of(name), span_of(reason), SPAN("[]"));
    buffer_add_text(out, "{\"status\":\"error\"");
    content_add_members(out, buffer_span(&failure));
    buffer_add_text(out, "}");
}

void content_write_unknown_subshell(buffer *out)
{
    content_write_refusal(out, "UnknownSubshell",
                          "this kernel has no subshell of that subshell_id");
}
