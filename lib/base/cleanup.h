/* Locals that release themselves, and the few macros that every module uses. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index)                                                                  \
    __attribute__((format(printf, (format_index), (format_index) + 1)))
#define AUTO(release) __attribute__((cleanup(release), unused))

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

/* Closes *fd if it is open and leaves it -1. Keeps errno. */
static inline void fd_close(int *fd)
{
    if (*fd < 0)
        return;
    int saved = errno;
    close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void pointer_free(void *address)
{
    free(*(void **)address);
}

#define AUTO_FD AUTO(fd_close)
#define AUTO_FREE AUTO(pointer_free)

#define TAKE_VALUE(variable, empty)                                                                \
    ({                                                                                             \
        __typeof__(variable) taken = (variable);                                                   \
        (variable) = (empty);                                                                      \
        taken;                                                                                     \
    })
#define TAKE(pointer) TAKE_VALUE(pointer, NULL)
#define TAKE_FD(fd) TAKE_VALUE(fd, -1)
