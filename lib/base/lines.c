#include "base/lines.h"

bool lines_next(lines *l, span *line)
{
    buffer_consume(&l->pending, TAKE_VALUE(l->taken, 0));
    span all = buffer_span(&l->pending);
    const char *end = memchr(all.data + l->searched, '\n', all.len - l->searched);
    l->searched = end ? 0 : all.len;
    if (!end)
        return false;
    *line = span_head(all, end - all.data);
    l->taken = line->len + 1;
    return true;
}

void lines_release(lines *l)
{
    buffer_release(&l->pending);
    *l = (lines){0};
}
