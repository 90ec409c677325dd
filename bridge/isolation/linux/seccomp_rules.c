#include "isolation/linux/seccomp_rules.h"

#include "base/alloc.h"
#include "base/file.h"

#include <sys/mman.h>

enum { BINARY_TREE = 2, API_WITH_KILL_PROCESS = 3 };

scmp_filter_ctx seccomp_begin(void)
{
    /* gVisor can kill for a call, but cannot be asked whether it can. */
    if (seccomp_api_get() < API_WITH_KILL_PROCESS)
        seccomp_api_set(API_WITH_KILL_PROCESS);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (filter && seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) == 0 &&
        seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0)
        return filter;
    seccomp_release(filter);
    return NULL;
}

bool seccomp_add_names(scmp_filter_ctx filter, uint32_t action, const char *names)
{
    AUTO_FREE char *copy = xstrdup(names);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, " "));) {
        int number = seccomp_syscall_resolve_name(name);
        if (number >= 0 && seccomp_rule_add(filter, action, number, 0) < 0)
            return false;
    }
    return true;
}

bool seccomp_allow_when(scmp_filter_ctx filter, int call, struct scmp_arg_cmp when)
{
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, 1, &when) == 0;
}

bool seccomp_finish(scmp_filter_ctx filter, bool is_whole, buffer *program, error *err)
{
    AUTO_FD int output = memfd_create("filter", MFD_CLOEXEC);
    bool compiled =
        is_whole && seccomp_export_bpf(filter, output) == 0 && lseek(output, 0, SEEK_SET) == 0;
    seccomp_release(filter);
    return compiled ? file_read_all(output, MIB, program, err)
                    : error_set(err, ERR_INTERNAL, "the system-call filter does not compile");
}
