/* Network interfaces of the calling thread's namespace. */
#pragma once

#include "base/error.h"

MUST_CHECK bool netdev_raise(const char *name, error *err);

bool netdev_can_make_tap(void);

/* Makes a tap device, and returns the descriptor on which its frames arrive. The device goes with
 * its namespace, so that closing the descriptor does not wait for its removal. */
int netdev_new_tap(const char *name, error *err);

/* Gives it an IPv4 address in a /24, raises it, and routes all else through the gateway. */
MUST_CHECK bool netdev_configure(const char *name, int mtu, const char *address,
                                 const char *gateway, error *err);
