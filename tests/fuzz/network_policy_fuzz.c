/* No entry of a caller's list may add more than its one rule to the script. */
#include "sandbox/isolation/network_policy.h"

#include <assert.h>

static size_t lines_for(span entry)
{
    AUTO_JSON json_t *policy = json_pack("{s:[o]}", "allow", json_from_text(entry));
    AUTO_BUFFER buffer script = {0};
    if (!network_policy_render(policy, NULL, &script, NULL))
        return 0;
    size_t lines = 0;
    for (size_t i = 0; i < script.len; i++)
        lines += script.data[i] == '\n' || script.data[i] == ';';
    return lines;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t lines = lines_for((span){(const char *)data, size});
    assert(lines == 0 || lines == lines_for(SPAN("203.0.113.1")));
    return 0;
}
