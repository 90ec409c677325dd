/* A unary reply from a sandbox's init: JSON that may come in pieces, and is passed on unparsed. */
#pragma once

#include "server/api/relay.h"

/* Long enough to remove a large tree, or to sync a large file to a slow disk. */
enum { INIT_CALL_TIMEOUT_MS = 10 * 60 * 1000 };

/* A relay's on_end. */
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
