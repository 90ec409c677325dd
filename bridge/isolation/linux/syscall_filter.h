/* The allow-list of system calls, the same for sandboxes, zygotes and template builds. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the BPF program. Compiling takes milliseconds, so a keeper does it once. */
MUST_CHECK bool syscall_filter_compile(buffer *program, error *err);

/* The same, but chown succeeds and does nothing: for installing system packages where there is only
 * one user id. */
MUST_CHECK bool syscall_filter_compile_ignoring_owners(buffer *program, error *err);

/* Binds the calling thread and all that it starts. no_new_privs must be set. */
MUST_CHECK bool syscall_filter_install(span program, error *err);
