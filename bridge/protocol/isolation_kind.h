/* The kinds of isolation, and the names by which requests, recipes and records give them. */
#pragma once

#include "base/error.h"

#include <string.h>

typedef enum {
    ISOLATION_NAMESPACES,
    ISOLATION_GVISOR, /* can save its memory */
} isolation_kind;

static inline const char *isolation_kind_name(isolation_kind kind)
{
    return kind == ISOLATION_GVISOR ? "gvisor" : "namespaces";
}

static inline bool isolation_kind_parse(const char *name, isolation_kind *kind, error *err)
{
    *kind = strcmp(name, "gvisor") == 0 ? ISOLATION_GVISOR : ISOLATION_NAMESPACES;
    return strcmp(name, isolation_kind_name(*kind)) == 0 ||
           error_set(err, ERR_INVALID, "isolation is \"namespaces\" or \"gvisor\", not \"%.64s\"",
                     name);
}

/* How gVisor catches a program's system calls. The first is the default. */
static inline bool isolation_check_platform(const char *name, error *err)
{
    return strcmp(name, "systrap") == 0 || strcmp(name, "kvm") == 0 ||
           strcmp(name, "ptrace") == 0 ||
           error_set(err, ERR_INVALID, "gVisor's platform is systrap, kvm or ptrace, not \"%.64s\"",
                     name);
}
