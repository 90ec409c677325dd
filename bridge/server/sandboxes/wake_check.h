/* For a call that was cut off by its sandbox's sleep or crash, and waits to be taken up again. */
#pragma once

#include "server/sandboxes/sandbox.h"

enum { WAKE_CHECK_MS = 100 };

typedef enum {
    WAKE_AWAITED, /* check again */
    WAKE_READY,
    WAKE_DOWN,     /* as sandbox_is_down */
    WAKE_HOPELESS, /* it is killed, sleeps without its processes, or keeps dropping the call */
} wake_outlook;

/* Counts each WAKE_READY and WAKE_DOWN in *vain_attempts. Clear that when the sandbox answers. */
wake_outlook wake_check(const sandbox *s, unsigned *vain_attempts);
