/* However a sandbox's answer is cut up, it has one head, and no header that could start another. */
#include "server/api/proxy/answer.h"

#include <assert.h>

static void on_head(void *heads, int status, const http_field *headers, uint64_t length)
{
    (void)length;
    ++*(int *)heads;
    assert(status >= 101 && status <= 999);
    for (; headers->name; headers++)
        assert(!strpbrk(headers->name, "\r\n") && !strpbrk(headers->value, "\r\n"));
}

static void on_body(void *heads, span bytes)
{
    (void)bytes;
    assert(*(int *)heads == 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const answer_handlers handlers = {on_head, on_body};
    if (size == 0)
        return 0;
    int heads = 0;
    answer *a = answer_new(data[0] & 1, &handlers, &heads);
    size_t step = 1 + data[0] / 2;
    answer_progress progress = answer_feed(a, SPAN("HTTP/1.1 "), NULL);
    for (span rest = {(const char *)data + 1, size - 1}; progress == ANSWER_PARTIAL;
         rest = span_after(rest, step))
        progress = answer_feed(a, span_head(rest, step), NULL);
    answer_free(a);
    assert(heads == 1 || (heads == 0 && progress == ANSWER_BROKEN));
    return 0;
}
