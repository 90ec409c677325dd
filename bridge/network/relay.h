/* A TCP connection that libslirp does not make itself: one that is allowed only by its name, may
 * have a header rule, or goes through a proxy. libslirp gets one end of a socket pair, and a thread
 * reads the other, learns which site is meant, and only then connects. */
#pragma once

#include "network/firewall.h"

#include <sys/queue.h>

/* All zeros is an empty list. The firewall's lock guards it. */
typedef struct {
    LIST_HEAD(, relay) list;
    size_t count;
} relay_list;

/* Puts the end of a pair in the place of libslirp's new socket. After a failure, for which a
 * refusal is noted, that socket must not be connected. */
MUST_CHECK bool relay_start(relay_list *relays, firewall *f, int socket, endpoint destination);

/* libslirp is about to close that socket. */
void relay_forget_socket(relay_list *relays, int socket);

/* Resets those that the policy no longer admits, or that a new rule could not reach. */
void relay_cut_closed(relay_list *relays);
