#include "cluster/listing.h"

#include "base/alloc.h"

bool listing_next(span *xml, const char *element, span *text)
{
    AUTO_FREE char *tag = xasprintf("<%s>", element);
    const char *start = memmem(xml->data, xml->len, tag, strlen(tag));
    if (!start)
        return false;
    span rest = span_after(*xml, (size_t)(start - xml->data) + strlen(tag));
    const char *end = memchr(rest.data, '<', rest.len);
    if (!end)
        return false;
    *text = span_head(rest, (size_t)(end - rest.data));
    *xml = span_after(rest, text->len);
    return true;
}
