/* What the files of this folder share.
 *
 * libmicrohttpd runs only from the server's turn. Calls from outside record what is wanted and wake
 * the connection; the library's next callback then does it. A connection with nothing to do is
 * suspended, since the library would otherwise spin on it. */
#pragma once

#include "base/buffer.h"
#include "server/http/bounds.h"
#include "server/http/listener.h"
#include "server/http/target.h"

#include <microhttpd.h>
#include <sys/queue.h>

typedef struct http_connection http_connection;

struct http_server {
    uv_loop_t *loop;
    http_handler handler;
    void *handler_data;
    listener listener;
    struct MHD_Daemon *daemon; /* NULL once the server is being freed */
    /* An epoll set of every connection. The library sees no hang-up on a suspended one, and misses
     * one that arrives together with data. */
    int hangups_fd;
    uv_poll_t accept_poll, daemon_poll, hangups_poll;
    uv_timer_t sweep;
    uv_idle_t turn;
    int open_handles;
    int fd_ceiling;
    size_t max_connections;
    TAILQ_HEAD(, http_connection) connections; /* the one idle for longest comes first */
    size_t connection_count;
    STAILQ_HEAD(, http_request) orphans; /* without a connection, and due to be told or freed */
    size_t request_count;
    buffer tagged_sockets; /* see tags.c */
};

typedef enum {
    CONNECTION_IDLE,
    CONNECTION_READING_HEAD,
    CONNECTION_ACTIVE,
    CONNECTION_REFUSED, /* our last words are sent; input is thrown away */
    CONNECTION_DROPPED,
} connection_state;

struct http_connection {
    http_server *server;
    struct MHD_Connection *library;
    int fd;
    connection_state state;
    bool suspended;
    bool hung_up;
    uint64_t deadline_ms; /* on the loop's clock; 0 for none */
    char *target;         /* from the request line until the headers are in */
    http_request *request;
    TAILQ_ENTRY(http_connection) link;
};

typedef enum { BODY_PAUSED, BODY_STREAMED, BODY_COLLECTED, BODY_SKIPPED, BODY_DONE } body_state;

typedef struct {
    body_state state;
    uint64_t declared_len; /* or HTTP_UNKNOWN_LENGTH */
    uint64_t received_len;
    uint64_t max_len; /* of a collected or skipped body */
    buffer collected;
    void (*on_collected)(http_request *request, span body, void *data);
    void *data;
} request_body;

typedef enum {
    REPLY_NONE,
    REPLY_WHOLE,
    REPLY_STREAM,
    REPLY_STREAM_ENDED,
    REPLY_STREAM_ABORTED,
    REPLY_SOCKET,
} reply_state;

typedef struct {
    reply_state state;
    int status;
    buffer headers; /* name, NUL, value, NUL, and so on */
    buffer queue;
    uint64_t declared_len; /* or HTTP_UNKNOWN_LENGTH */
    uint64_t sent_len;
    bool is_full;
    void (*on_socket)(void *data, int fd);
    void *socket_data;
    int socket_fd;
} request_reply;

struct http_request {
    http_server *server;
    http_connection *connection; /* NULL once the client is gone, or the library has all it needs */
    bool finished;
    bool is_listed_orphan;
    const char *method;
    target target;
    http_field *headers;
    buffer head; /* the strings of method and headers: the library's die with the connection */
    request_body body;
    request_reply reply;
    const http_events *events;
    void *events_data;
    const void *tag;
    const void *subject;
    bool is_adopted;
    void *attachment;
    void (*release_attachment)(void *object);
    STAILQ_ENTRY(http_request) link;
};

/* server.c */
void server_schedule_turn(http_server *server);

/* connection.c: the library's callbacks, and what the rest may ask of a connection. */
void http_connection_on_change(void *server, struct MHD_Connection *library, void **connection,
                               enum MHD_ConnectionNotificationCode change);
void *http_connection_on_request_line(void *server, const char *uri,
                                      struct MHD_Connection *library);
enum MHD_Result http_connection_on_progress(void *server, struct MHD_Connection *library,
                                            const char *url, const char *method,
                                            const char *version, const char *upload,
                                            size_t *upload_len, void **connection);
void http_connection_on_completed(void *server, struct MHD_Connection *library, void **connection,
                                  enum MHD_RequestTerminationCode why);
void http_connection_on_hangup(http_connection *c);
void http_connection_on_deadline(http_connection *c);
/* 0 clears it. */
void http_connection_set_timeout(http_connection *c, uint64_t timeout_ms);
/* Only from inside a callback of the library. */
void http_connection_suspend(http_connection *c);
void http_connection_wake(http_connection *c);
/* Parts the request, if any, from its connection. */
void http_connection_detach(http_connection *c);
/* Closes gently, after a reply sent with reply_early. */
void http_connection_linger(http_connection *c);
/* Answers with an error at once, where the library would first want the rest of the request. */
void http_connection_refuse(http_connection *c, int status, const char *message);
void http_connection_drop(http_connection *c);

/* request.c */
void request_start(http_connection *c, const char *method);
void request_finish(http_request *r);
void request_list_orphan(http_request *r);
/* Frees a finished orphan, and tells the owner of another that the client is gone. */
void request_settle(http_request *r);

/* body.c */
MUST_CHECK bool body_init(http_request *r, error *err);
/* False if the bytes must wait. */
bool body_take(http_request *r, span bytes);
void body_end(http_request *r);
void body_skip(http_request *r);

/* reply.c */
/* Once the request is all in. False closes the connection. */
bool reply_advance(http_request *r);
/* Sends a whole reply without waiting for the rest of the body. */
void reply_early(http_request *r);
/* Goes round the library, as reply_early does. Best effort. */
void reply_send_raw_error(int fd, int status, const char *message);
