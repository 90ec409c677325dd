/* Any path resolves to an absolute one, whose JSON form is valid and leads back to it. */
#include "init/files/file_path.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const account user = {.home = "/no-such-home"};
    AUTO_FREE char *path = file_path_resolve(&user, (span){(const char *)data, size}, NULL);
    if (!path)
        return 0;
    assert(path[0] == '/' && !strstr(path, "//") && !strstr(path, "/../"));
    AUTO_JSON json_t *told = file_path_to_json(path);
    AUTO_JSON json_t *checked = json_string(json_string_value(told));
    assert(checked);
    AUTO_FREE char *again = file_path_resolve(&user, span_of(json_string_value(told)), NULL);
    assert(again && strcmp(again, path) == 0);
    return 0;
}
