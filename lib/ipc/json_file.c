#include "ipc/json_file.h"

#include "base/file.h"

#include <sys/mman.h>

int json_file_new(const json_t *object, error *err)
{
    AUTO_BUFFER buffer text = {0};
    json_write(&text, object);
    AUTO_FD int fd = memfd_create("json", MFD_CLOEXEC);
    if (fd >= 0 && pwrite(fd, text.data, text.len, 0) == (ssize_t)text.len)
        return TAKE_FD(fd);
    error_errno(err, errno, "make a file in memory");
    return -1;
}

json_t *json_file_read(int fd, size_t max_len, error *err)
{
    AUTO_BUFFER buffer text = {0};
    return file_read_all(fd, max_len, &text, err) ? json_parse_object(buffer_span(&text), err)
                                                  : NULL;
}

json_t *json_file_read_at(int dir_fd, const char *path, size_t max_len, error *err)
{
    AUTO_BUFFER buffer text = {0};
    return file_read(dir_fd, path, max_len, &text, err) ? json_parse_object(buffer_span(&text), err)
                                                        : NULL;
}
