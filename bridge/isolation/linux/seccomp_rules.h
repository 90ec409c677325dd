/* What our system-call filters share. A call that no rule names gets ENOSYS, on which libraries
 * fall back to an older one. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <seccomp.h>

/* NULL on failure. */
scmp_filter_ctx seccomp_begin(void);

/* `names` has spaces between them. Those that this architecture or libseccomp lacks are skipped. */
bool seccomp_add_names(scmp_filter_ctx filter, uint32_t action, const char *names);
bool seccomp_allow_when(scmp_filter_ctx filter, int call, struct scmp_arg_cmp when);

/* Frees the filter, and appends its BPF program if every rule was added. */
MUST_CHECK bool seccomp_finish(scmp_filter_ctx filter, bool is_whole, buffer *program, error *err);
