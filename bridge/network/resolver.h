/* Answers the questions to NETWORK_DNS that must not simply go on to the host's name server: all
 * of them while the resolver is closed, and those whose addresses the firewall needs to know.
 *
 * Nothing of a question leaves but its name, and that only if it is allowed. */
#pragma once

#include "network/firewall.h"

/* False if the packet is for the firewall to judge. The answer may be written to the tap later. */
bool resolver_take(firewall *f, int tap, const packet *p);
