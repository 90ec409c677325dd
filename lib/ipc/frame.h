/* Frames between our own processes on a Unix stream socket, and blocking ways to exchange them.
 *
 * A connection carries one call. The caller opens with FRAME_JSON {"op": name, ...}. The callee
 * sends any number of FRAME_JSON and FRAME_DATA, then one FRAME_END or FRAME_ERROR.
 * A new server talks to the supervisors and inits of an older one: only add to this format. */
#pragma once

#include "base/json.h"
#include "ipc/fd_list.h"

typedef enum {
    FRAME_JSON = 1,  /* a JSON object */
    FRAME_DATA = 2,  /* bytes */
    FRAME_END = 3,   /* a JSON object: the result, or the end of what the caller sends */
    FRAME_ERROR = 4, /* see frame_error */
} frame_kind;

typedef struct {
    uint32_t len;
    uint16_t kind;
    uint16_t fd_count;
} frame_header;

typedef struct {
    frame_kind kind;
    span payload;
    fd_list fds;
    buffer storage; /* private */
} frame;

#define AUTO_FRAME AUTO(frame_release)

void frame_release(frame *f);

/* The payload as an object. For FRAME_ERROR: NULL, with err set to what was sent. */
json_t *frame_json(const frame *f, error *err);

/* Sets err to what a FRAME_ERROR holds, as valid UTF-8, and returns false. */
bool frame_error(const frame *f, error *err);

/* fds may be NULL, and is borrowed. A NULL value is sent as {}. */
bool frame_send(int socket, frame_kind kind, span payload, const fd_list *fds, error *err);
bool frame_send_json(int socket, frame_kind kind, const json_t *value, const fd_list *fds,
                     error *err);
bool frame_send_error(int socket, const error *failure);

/* Reads exactly one frame into *f, which is zeroed or holds an earlier one.
 * A closed connection is ERR_UNAVAILABLE. */
MUST_CHECK bool frame_receive(int socket, size_t max_len, frame *f, error *err);

/* frame_receive, then frame_json. Descriptors go to *fds, or are closed if that is NULL. */
json_t *frame_receive_json(int socket, size_t max_len, fd_list *fds, error *err);

/* Answers a call that has not been read. It reads that first, since closing on unread bytes would
 * lose the answer. */
void frame_refuse(int socket, const error *failure);

/* The parts that peer.c shares. */
MUST_CHECK bool frame_header_check(const frame_header *header, size_t max_len, error *err);
void frame_encode_json(buffer *out, const json_t *value);
void frame_encode_error(buffer *out, const error *failure);
