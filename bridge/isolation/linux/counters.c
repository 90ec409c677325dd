#include "isolation/linux/counters.h"

#include "base/file.h"

static uint64_t find(char *text, const char *key)
{
    for (const char *line; (line = strsep(&text, "\n"));) {
        if (span_starts_with(span_of(line), key))
            return strtoull(line + strlen(key), NULL, 10);
    }
    return 0;
}

uint64_t counters_read(int dir_fd, const char *path, const char *key)
{
    AUTO_BUFFER buffer text = {0};
    if (!file_read(dir_fd, path, MIB, &text, NULL))
        return 0;
    buffer_string(&text);
    return find(text.data, key);
}

uint64_t counters_read_open(int fd, const char *key)
{
    char text[KIB] = {0};
    return pread(fd, text, sizeof text - 1, 0) > 0 ? find(text, key) : 0;
}
