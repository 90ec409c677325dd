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
