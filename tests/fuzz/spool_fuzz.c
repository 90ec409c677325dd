/* A spool as a hostile kernel would leave it. */
#include "jupyter/spool.h"
#include "jupyter/spool_format.h"

#include <assert.h>

static void check_message(void *data, message *msg)
{
    (void)data;
    assert(message_type(msg)[0]);
    message_free(msg);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    spool *s = spool_new(NULL);
    spool_header header = {.end = (int64_t)(sizeof header + size)};
    if (!s || pwrite(spool_fd(s), &header, sizeof header, 0) < 0 ||
        pwrite(spool_fd(s), data, size, sizeof header) < 0)
        abort();
    spool_recover(s, check_message, NULL);
    spool_free(s);
    return 0;
}
