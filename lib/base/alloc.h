/* Allocation that aborts on exhaustion. A size chosen by a peer meets a limit before it
 * gets here. */
#pragma once

#include "base/cleanup.h"

#include <stddef.h>

/* Zero-filled. */
__attribute__((returns_nonnull, malloc)) void *xalloc(size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t size);
__attribute__((returns_nonnull, malloc)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, malloc)) char *xstrndup(const char *text, size_t len);
__attribute__((returns_nonnull, malloc)) PRINTF_LIKE(1) char *xasprintf(const char *format, ...);

/* All that this process has from malloc, its libraries' share included. */
size_t alloc_bytes_in_use(void);
