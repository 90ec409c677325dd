#include "server/api/control/archive_stream.h"

#include <sys/socket.h>

/* Half of the workers, for a slow caller holds one for as long as it likes. */
enum { MAX_STREAMS = 8, MAX_STREAMS_PER_TEAM = 2 };

bool archive_stream_open(const api_request *request, archive_stream *stream,
                         const byte_stream_handlers *handlers, void *owner, error *err)
{
    api *a = request->api;
    team_activity *of_team = request->admitted_to;
    int ends[2];
    if (of_team && of_team->archive_streams == MAX_STREAMS_PER_TEAM)
        return error_set(err, ERR_BUSY,
                         "%d of the team's exports and imports are under way; try again later",
                         MAX_STREAMS_PER_TEAM);
    if (a->archive_streams == MAX_STREAMS)
        return error_set(err, ERR_BUSY, "%d exports and imports are under way; try again later",
                         MAX_STREAMS);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "make a socket");
    a->archive_streams++;
    if (of_team)
        of_team->archive_streams++;
    *stream = (archive_stream){byte_stream_new(a->loop, ends[0], handlers, owner), ends[1]};
    return true;
}

void archive_stream_close_far(const api_request *request, archive_stream *stream)
{
    request->api->archive_streams--;
    if (request->admitted_to)
        request->admitted_to->archive_streams--;
    fd_close(&stream->far);
}

bool archive_stream_read_identity(const api_request *request, bool *out, error *err)
{
    return api_query_bool(request, "identity", out, err) &&
           (!*out || team_is_operator(key_team(request->key)) ||
            error_set(err, ERR_DENIED,
                      "only the operator can keep ids and tokens, as a backup does"));
}
