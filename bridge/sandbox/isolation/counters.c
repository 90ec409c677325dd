#include "sandbox/isolation/counters.h"

#include "base/file.h"

uint64_t counters_read(int dir_fd, const char *path, const char *key)
{
    AUTO_BUFFER buffer text = {0};
    if (!file_read(dir_fd, path, MIB, &text, NULL))
        return 0;
    buffer_string(&text);
    char *rest = text.data;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (span_starts_with(span_of(line), key))
            return strtoull(line + strlen(key), NULL, 10);
    }
    return 0;
}
