/* Which site a connection is for, by its first bytes. OpenSSL and http_parser read them. */
#pragma once

#include "protocol/domain.h"

typedef enum { GREETING_INCOMPLETE, GREETING_TLS, GREETING_HTTP, GREETING_OTHER } greeting_kind;

typedef struct {
    greeting_kind kind;
    char name[DOMAIN_SIZE]; /* "" if it gives none */
} greeting;

greeting greeting_read(span bytes);
