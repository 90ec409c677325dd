/* A path comes back from its URI unchanged, and any other URI is refused or names a sandbox. */
#include "base/alloc.h"
#include "server/mcp/file_uri.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
    AUTO_BUFFER buffer uri = {0};
    buffer_printf(&uri, FILE_URI_SCHEME "%0*d", SANDBOX_ID_SIZE - 1, 0);
    AUTO_FREE char *raw = xasprintf("%s%s", buffer_string(&uri), text);
    AUTO_JSON json_t *any = file_uri_parse(raw);
    assert(!any || strlen(json_get_string(any, "sandbox")) == SANDBOX_ID_SIZE - 1);

    AUTO_FREE char *path = xasprintf("/%s", text);
    file_uri_escape(path, &uri);
    AUTO_JSON json_t *file = file_uri_parse(buffer_string(&uri));
    AUTO_JSON json_t *expected = json_string(path);
    assert(expected ? json_equal(json_object_get(file, "path"), expected) : !file);
    return 0;
}
