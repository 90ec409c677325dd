/* Any connection file that is accepted must read back as itself. */
#include "jupyter/connection.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    connection_info parsed;
    if (!connection_parse((span){(const char *)data, size}, &parsed, NULL))
        return 0;
    AUTO_BUFFER buffer text = {0};
    connection_format(&parsed, &text);
    connection_info again;
    bool read_back = connection_parse(buffer_span(&text), &again, NULL);
    assert(read_back && strcmp(parsed.ip, again.ip) == 0 && strcmp(parsed.key, again.key) == 0);
    return 0;
}
