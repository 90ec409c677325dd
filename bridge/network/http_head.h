/* The head of an HTTP/1 message, gathered from the pieces in which http_parser finds it. */
#pragma once

#include "base/buffer.h"
#include "protocol/domain.h"

#include <http_parser.h>

/* The first member of whatever has callbacks of its own, so that the parser leads to both. */
typedef struct {
    http_parser parser;
    buffer start;  /* a request's target, or a response's reason */
    buffer fields; /* names and values in turn, each after a NUL */
    size_t text_count;
    bool is_whole; /* set by the owner; trailers are dropped from then on */
} http_head;

/* Has the callbacks that fill the head. They refuse whatever servers might read in two ways. */
http_parser_settings http_head_settings(void);

void http_head_release(http_head *h);

typedef struct {
    const char *name;
    const char *value;
} http_head_field;

/* Steps *field, which begins zeroed, through a whole head. */
bool http_head_next(http_head *h, http_head_field *field);

/* NULL if there is no such field, and "," if there are several. */
const char *http_head_get(http_head *h, const char *name);

/* The domain of the Host field, or "". */
void http_head_read_host(http_head *h, char domain[DOMAIN_SIZE]);
