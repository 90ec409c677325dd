#include "server/api/control/archive_stream.h"

#include <sys/socket.h>

/* Half of the workers, for a slow caller holds one for as long as it likes. */
enum { MAX_STREAMS = 8 };

bool archive_stream_open(api *a, archive_stream *stream, const byte_stream_handlers *handlers,
                         void *owner, error *err)
{
    int ends[2];
    if (a->archive_streams == MAX_STREAMS)
        return error_set(err, ERR_BUSY, "%d exports and imports are under way; try again later",
                         MAX_STREAMS);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "make a socket");
    a->archive_streams++;
    *stream = (archive_stream){byte_stream_new(a->loop, ends[0], handlers, owner), ends[1]};
    return true;
}

void archive_stream_close_far(api *a, archive_stream *stream)
{
    a->archive_streams--;
    fd_close(&stream->far);
}
