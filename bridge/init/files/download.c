#include "init/files/transfer.h"

#include "base/alloc.h"
#include "init/files/file_path.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

enum { PIECE_LEN = 256 * KIB };

/* Non-blocking, so that opening a FIFO cannot hang. */
static int open_regular(const char *path, struct stat *status, error *err)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        error_set(err, ERR_NOT_FOUND, "path '%s' does not exist", path);
    else if (fd < 0 || fstat(fd, status) < 0)
        error_errno(err, errno, "open %s", path);
    else if (!S_ISREG(status->st_mode))
        error_set(err, ERR_INVALID, "path '%s' is %s", path,
                  S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
    else
        return TAKE_FD(fd);
    return -1;
}

/* Reads want bytes, or as many as come before the end. */
static bool read_piece(int fd, size_t want, buffer *piece, error *err)
{
    for (piece->len = 0; piece->len < want;) {
        ssize_t got = read(fd, buffer_reserve(piece, want - piece->len), want - piece->len);
        if (got <= 0)
            return got == 0 || error_errno(err, errno, "read the file");
        piece->len += (size_t)got;
    }
    return true;
}

/* Files in /proc and /sys misstate their size, so the first piece has a say. -1 is unknown. */
static int64_t true_size(const struct stat *status, size_t first_piece_len)
{
    if (first_piece_len < PIECE_LEN)
        return (int64_t)first_piece_len;
    return status->st_size >= PIECE_LEN ? status->st_size : -1;
}

bool transfer_download(init_call *call, error *err)
{
    AUTO_FREE char *path = file_path_resolve(&call->user, call->message, err);
    struct stat status;
    AUTO_FD int fd = path ? open_regular(path, &status, err) : -1;
    AUTO_BUFFER buffer piece = {0};
    if (fd < 0 || !read_piece(fd, PIECE_LEN, &piece, err))
        return false;
    int64_t size = true_size(&status, piece.len);
    AUTO_JSON json_t *heading = size < 0 ? NULL : json_pack("{s:I}", "size", (json_int_t)size);
    if (!init_call_stream(call, heading, err))
        return false;

    uint64_t left = size < 0 ? UINT64_MAX : (uint64_t)size;
    while (piece.len > 0) {
        left -= piece.len;
        if (!frame_send(call->socket, FRAME_DATA, buffer_span(&piece), NULL, err) ||
            !read_piece(fd, left < PIECE_LEN ? left : PIECE_LEN, &piece, err))
            return false;
    }
    return size < 0 || left == 0 || error_set(err, ERR_CONFLICT, "%s shrank as it was read", path);
}
