/* User namespaces, held by descriptor. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* `count` ids from `inside` on stand for those from `outside` on, in the parent namespace. */
typedef struct {
    uint32_t inside;
    uint32_t outside;
    uint32_t count;
} id_range;

/* A child of the caller's namespace, with the same range for users and groups. */
int userns_new(id_range ids, error *err);

/* The same, from the text of its uid_map and gid_map. Only for root. */
int userns_new_mapping(const char *users, const char *groups, error *err);

/* The namespace that owns the mounts and networks of sandboxes. For root it spans every slot of
 * identity.h; for an ordinary user it has that user as its root. */
int userns_new_outer(error *err);

/* Enters as its root, with every capability there. The process must have one thread. */
MUST_CHECK bool userns_enter(int userns, error *err);

/* Adds to a failure of namespace set-up what the operator can do about it. Returns false. */
bool userns_explain(error *err);
