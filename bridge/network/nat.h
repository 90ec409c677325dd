/* Turns the packets that the firewall passes into calls on the host's sockets, with libslirp. */
#pragma once

#include "network/firewall.h"

/* The most that one sandbox can hold of the host's sockets, and so of its ports. */
enum { NAT_MAX_DESCRIPTORS = 8192 };

typedef struct nat nat;

/* Borrows both, for the rest of the process's life. */
nat *nat_new(int tap, firewall *f, error *err);

/* Carries traffic until fd is readable. Fails if the tap does. */
MUST_CHECK bool nat_run_until(nat *n, int fd, error *err);

/* Resets each connection that the firewall no longer admits, and discards what it had yet
 * to send. */
void nat_cut_closed_connections(nat *n);
