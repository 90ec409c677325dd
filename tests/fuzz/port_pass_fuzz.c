/* No pass is left among the cookies that go on to a sandbox, and the others gain nothing. */
#include "base/alloc.h"
#include "server/api/port_pass.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *cookies = xstrndup((const char *)data, size);
    AUTO_FREE char *kept = port_pass_remove(cookies);
    assert(strstr(cookies, PORT_PASS_NAME "=") || strcmp(kept, cookies) == 0);
    char *rest = kept;
    for (const char *cookie; (cookie = strsep(&rest, ";"));) {
        cookie += strspn(cookie, " ");
        assert(!span_starts_with(span_of(cookie), PORT_PASS_NAME "="));
        assert(strstr(cookies, cookie));
    }
    return 0;
}
