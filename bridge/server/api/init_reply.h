/* Replies from a sandbox's init, or from a volume's service, which are passed on unparsed. */
#pragma once

#include "server/api/relay.h"

/* Long enough to remove a large tree, or to sync a large file to a slow disk. */
enum { INIT_CALL_TIMEOUT_MS = 10 * 60 * 1000 };

/* A relay's on_json, for a file's content, which follows a heading that may give its size. */
static inline void init_reply_begin_download(relay *r, frame *f)
{
    if (relay_has_begun(r))
        return;
    AUTO_JSON json_t *heading = frame_json(f, NULL);
    int64_t size = json_get_integer(heading, "size", -1);
    relay_begin(r, size < 0 ? HTTP_UNKNOWN_LENGTH : (uint64_t)size);
}

/* A relay's on_end, for JSON that may come in pieces. */
static inline void init_reply_finish(relay *r, frame *last_piece)
{
    http_request *http = relay_request(r)->http;
    if (!relay_has_begun(r)) {
        http_reply(http, 200, "application/json", last_piece->payload);
        return;
    }
    http_stream_write(http, last_piece->payload);
    http_stream_end(http);
}
