/* The file system in which cellbridge-gvisor runs: see protocol/gvisor.h. */
#pragma once

#include "monitor/keeper_setup.h"
#include "protocol/mount_list.h"

enum { GVISOR_ROOT_MAX_MOUNTS = MOUNT_LIST_MAX + 32 };

typedef struct {
    int root;
    id_range ids;
    extra_mount mounts[GVISOR_ROOT_MAX_MOUNTS];
    size_t count;
} gvisor_root;

#define AUTO_GVISOR_ROOT AUTO(gvisor_root_release)

/* With all that does not belong to one sandbox. Fails, and says how to install it, if there is no
 * runsc. The caller has a mount namespace of its own. */
MUST_CHECK bool gvisor_root_open(gvisor_root *r, const keeper_setup *setup, uint32_t slot,
                                 bool with_kvm, error *err);

/* Takes the detached mount `tree`, which is -1 if err says why it could not be made. */
MUST_CHECK bool gvisor_root_add(gvisor_root *r, const char *path, int tree, error *err);

/* Shows the host's programs and libraries in that mount. */
MUST_CHECK bool gvisor_root_borrow_host(gvisor_root *r, const char *path, error *err);

void gvisor_root_release(gvisor_root *r);
