/* Which bridge a command calls, and with what key. */
#pragma once

#include "base/error.h"

typedef struct {
    char *url; /* with no slash at the end */
    char *key;
} bridge_address;

/* A NULL url means the one that a running bridge left in state_dir (ERR_UNAVAILABLE if there is
 * none), and a NULL key the one kept there. That key is never sent to another machine. */
MUST_CHECK bool bridge_address_find(const char *url, const char *key, const char *state_dir,
                                    bridge_address *out, error *err);

void bridge_address_release(bridge_address *address);
