/* Reads an untrusted server's answer to one request. */
#pragma once

#include "server/http/http.h"

enum { ANSWER_MAX_HEAD_BYTES = 32 * 1024, ANSWER_MAX_HEADERS = 200 };

typedef struct answer answer;

/* Neither may free the answer. What they are given is borrowed. */
typedef struct {
    /* Once, for the final status or a 101. `length` may be HTTP_UNKNOWN_LENGTH. */
    void (*on_head)(void *owner, int status, const http_field *headers, uint64_t length);
    /* The body without its chunking; after a 101, whatever followed the head. */
    void (*on_body)(void *owner, span bytes);
} answer_handlers;

typedef enum { ANSWER_PARTIAL, ANSWER_COMPLETE, ANSWER_UPGRADED, ANSWER_BROKEN } answer_progress;

/* `expects_body` is false for the answer to HEAD. */
answer *answer_new(bool expects_body, const answer_handlers *handlers, void *owner);
void answer_free(answer *a);

/* No bytes means that the server has closed. Call again only after ANSWER_PARTIAL. */
answer_progress answer_feed(answer *a, span bytes, error *err);
