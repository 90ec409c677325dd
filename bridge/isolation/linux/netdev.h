/* Network interfaces of the calling thread's namespace. */
#pragma once

#include "base/error.h"

MUST_CHECK bool netdev_raise(const char *name, error *err);

bool netdev_can_make_tap(void);

/* Makes the sandbox's tap, and returns the descriptor on which its frames arrive. The announcements
 * that IPv6 makes by itself never do. The device goes with its namespace, so that closing the
 * descriptor does not wait for its removal. */
int netdev_new_tap(error *err);

/* Raises the tap, with the addresses and default routes of protocol/network.h. */
MUST_CHECK bool netdev_configure_tap(error *err);
