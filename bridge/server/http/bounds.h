/* What a client may cost the server. docs/reference/http.md states the same figures. */
#pragma once

enum {
    HTTP_MAX_CONNECTIONS = 8192,
    HTTP_FDS_PER_CONNECTION = 4, /* its own, and a share for its calls and sandboxes */
    HTTP_RESERVED_FDS = 128,     /* kept free of connections, for the work that requests need */
    HTTP_MAX_HEAD_BYTES = 32 * 1024,
    HTTP_CONNECTION_MEMORY_BYTES = 64 * 1024,
    HTTP_QUEUE_HIGH_WATER_BYTES = 256 * 1024,

    HTTP_HEAD_TIMEOUT_MS = 10 * 1000,
    HTTP_IDLE_TIMEOUT_MS = 120 * 1000,
    HTTP_BODY_STALL_MS = 30 * 1000,
    HTTP_STREAM_STALL_MS = 300 * 1000, /* a streamed body that stops, or a reply that is not read */

    /* An unwanted body is read to its end, to keep the connection, only if that is this cheap. */
    HTTP_SKIP_BYTES = 64 * 1024,
    HTTP_SKIP_TIMEOUT_MS = 1000,
    /* Closing with input unread would reset the connection, and might destroy our last words. */
    HTTP_LINGER_MS = 5 * 1000,
};
