#include "server/sandboxes/wake_check.h"

enum { MAX_VAIN_ATTEMPTS = 5 };

wake_outlook wake_check(const sandbox *s, unsigned *vain_attempts)
{
    if (sandbox_get_state(s) == SANDBOX_KILLED ||
        (sandbox_is_asleep(s) && !sandbox_sleeps_whole(s)))
        return WAKE_HOPELESS;
    if (!sandbox_is_ready(s) && !sandbox_is_down(s))
        return WAKE_AWAITED;
    if (++*vain_attempts > MAX_VAIN_ATTEMPTS)
        return WAKE_HOPELESS;
    return sandbox_is_down(s) ? WAKE_DOWN : WAKE_READY;
}
