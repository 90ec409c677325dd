/* A stable code plus a message for people. Codes cross process boundaries: never renumber them. */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>

typedef enum {
    ERR_NONE = 0,
    ERR_INTERNAL = 1,
    ERR_INVALID = 2,
    ERR_NOT_FOUND = 3,
    ERR_CONFLICT = 4, /* exists already, or is in the wrong state */
    ERR_UNAUTHENTICATED = 5,
    ERR_DENIED = 6,
    ERR_BUSY = 7, /* a queue or the host is full; try later */
    ERR_TOO_LARGE = 8,
    ERR_NO_SPACE = 9,
    ERR_UNSUPPORTED = 10,
    ERR_UNAVAILABLE = 11, /* the other side is gone or cannot be reached */
    ERR_TIMEOUT = 12,
    ERR_OUTAGE = 13, /* a cluster's database, bucket or node is away; try again */
    ERR_CODE_COUNT
} error_code;

enum { ERROR_MESSAGE_SIZE = 1024 };

typedef struct {
    error_code code;
    char message[ERROR_MESSAGE_SIZE];
} error;

void error_format(error *err, error_code code, const char *format, ...) PRINTF_LIKE(3);
void error_format_errno(error *err, int number, const char *format, ...) PRINTF_LIKE(3);
void error_prefix(error *err, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_failed(void)
{
    return false;
}

/* All three give false, in a way that static analysis can see. err may be NULL. */
#define error_set(err, code, ...) (error_format(err, code, __VA_ARGS__), error_failed())
/* Appends ": " and the text of errno value `number`, and takes the code from it. */
#define error_errno(err, number, ...) (error_format_errno(err, number, __VA_ARGS__), error_failed())
/* Puts context and ": " in front of the message. */
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_failed())
