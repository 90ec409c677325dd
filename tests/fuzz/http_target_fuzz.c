/* Whatever the target, a parameter is never empty and a query is no longer than its source. */
#include "base/alloc.h"
#include "server/http/target.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
    AUTO(target_release) target t;
    if (!target_parse(&t, text, NULL))
        return 0;
    if (target_match(&t, "/{first}/a/{rest...}")) {
        assert(*target_param(&t, "first") && *target_param(&t, "rest"));
        assert(!target_match(&t, "/{first}/a") && target_match(&t, "/{all...}"));
    }
    for (const http_field *query = t.queries; query->name; query++)
        assert(strlen(query->name) + strlen(query->value) < size);
    return 0;
}
