/* Deadlines and retention. One timer serves every sandbox, so idle ones cost no wake-ups. */
#pragma once

#include "server/sandboxes/private.h"

/* Until this is called, nothing expires. */
void expiry_start(registry *r);

/* To be called whenever sandbox_expires_ms may have come closer. */
void expiry_schedule(const sandbox *s);
