/* Until when a node of a cluster may run sandboxes. The server moves that time on, in a file of the
 * state folder. Keepers end their sandboxes once it has passed, whatever has become of
 * the server. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define LEASE_FILE "lease"

typedef struct lease lease;

/* Both last until the process exits. The second leaves *out NULL if this is not a node. */
lease *lease_make(int state_dir, error *err);
MUST_CHECK bool lease_watch(int state_dir, const lease **out, error *err);

/* The clock that leases go by. It runs on while the host is suspended. */
int64_t lease_now_ms(void);
void lease_set_end(lease *l, int64_t end_ms);
/* 0 once it has ended. */
int64_t lease_left_ms(const lease *l);
