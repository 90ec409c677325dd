#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static error_code code_of_errno(int number)
{
    switch (number) {
    case ENOENT:
    case ESRCH:
        return ERR_NOT_FOUND;
    case EEXIST:
    case ENOTEMPTY:
        return ERR_CONFLICT;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERR_DENIED;
    case ENOSPC:
    case EDQUOT:
        return ERR_NO_SPACE;
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
        return ERR_INVALID;
    case EFBIG:
    case E2BIG:
        return ERR_TOO_LARGE;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return ERR_BUSY;
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE:
        return ERR_UNAVAILABLE;
    case ETIMEDOUT:
        return ERR_TIMEOUT;
    default:
        return ERR_INTERNAL;
    }
}

/* Formats apart from err, whose old message may be one of the arguments. */
__attribute__((format(printf, 4, 0))) static void
compose(error *err, error_code code, const char *cause, const char *format, va_list args)
{
    char text[ERROR_MESSAGE_SIZE];
    int len = vsnprintf(text, sizeof text, format, args);
    if (cause && len >= 0 && (size_t)len < sizeof text)
        snprintf(text + len, sizeof text - (size_t)len, ": %s", cause);
    err->code = code;
    memcpy(err->message, text, strlen(text) + 1);
}

void error_format(error *err, error_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (err)
        compose(err, code, NULL, format, args);
    va_end(args);
}

void error_format_errno(error *err, int number, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (err)
        compose(err, code_of_errno(number), strerror(number), format, args);
    va_end(args);
}

void error_prefix(error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (err)
        compose(err, err->code, err->message, format, args);
    va_end(args);
}
