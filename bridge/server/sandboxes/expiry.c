#include "server/sandboxes/expiry.h"

#include "base/clock.h"
#include "base/log.h"
#include "server/sandboxes/background_work.h"
#include "server/sandboxes/lifecycle.h"

enum {
    /* Deadlines go by the wall clock and timers do not: a host may be suspended, or its
     * time set. */
    LONGEST_SLEEP_MS = 60 * 1000,
    RETRY_MS = 30 * 1000,
    /* A sandbox that is being changed may be about to get a new deadline. */
    BUSY_RETRY_MS = 50,
    /* After a long stop many are due at once, and each may take a checkpoint. */
    MAX_OPERATIONS = 32,
    /* Long enough for the agent to go on once the person has handed back. */
    TAKEN_OVER_EXTENSION_S = 5 * 60,
};

static int64_t due_ms(const sandbox *s)
{
    int64_t expires = sandbox_expires_ms(s);
    return expires > 0 && s->expiry_retry_ms > expires ? s->expiry_retry_ms : expires;
}

static void on_expired(void *data, json_t *result, const error *err)
{
    (void)result;
    sandbox *s = data;
    if (!err || s->state == SANDBOX_KILLED)
        return;
    log_error("expiry_failed", "sandbox", s->id, "cause", err->message);
    s->expiry_retry_ms = clock_epoch_ms() + RETRY_MS;
    expiry_schedule(s);
}

/* A deadline that ends the sandbox's processes is a limit that its maker relies on. */
static bool waits_for_person(const sandbox *s)
{
    return s->state == SANDBOX_RUNNING && sandbox_is_taken_over(s) &&
           (s->settings.expiry == SANDBOX_EXPIRY_PARK ||
            s->settings.expiry == SANDBOX_EXPIRY_PAUSE);
}

static void expire(sandbox *s)
{
    static void (*const actions[])(sandbox *, sandbox_done, void *) = {
        [SANDBOX_EXPIRY_PARK] = background_work_park_unless_busy,
        [SANDBOX_EXPIRY_PAUSE] = lifecycle_pause,
        [SANDBOX_EXPIRY_KILL] = lifecycle_kill,
        [SANDBOX_EXPIRY_SHUT_DOWN] = lifecycle_shut_down,
    };
    if (waits_for_person(s)) {
        lifecycle_set_timeout(s, TAKEN_OVER_EXTENSION_S, on_expired, s);
        return;
    }
    bool running = s->state == SANDBOX_RUNNING;
    log_info("sandbox_expired", "sandbox", s->id, "limit", running ? "timeout" : "retention");
    actions[running ? s->settings.expiry : SANDBOX_EXPIRY_KILL](s, on_expired, s);
}

static void expire_those_due(uv_timer_t *timer)
{
    registry *r = timer->data;
    int64_t now = clock_epoch_ms();
    r->next_expiry_ms = 0;
    for (sandbox *s = TAILQ_FIRST(&r->sandboxes), *next; s; s = next) {
        next = TAILQ_NEXT(s, link);
        int64_t due = due_ms(s);
        bool is_due = due > 0 && due <= now;
        if (is_due && STAILQ_EMPTY(&s->operations) && r->counts.operations < MAX_OPERATIONS) {
            expire(s);
            continue;
        }
        if (is_due)
            s->expiry_retry_ms = now + BUSY_RETRY_MS;
        expiry_schedule(s);
    }
}

void expiry_schedule(const sandbox *s)
{
    registry *r = s->registry;
    int64_t due = due_ms(s);
    bool enforcing = r->expiry_timer.data != NULL;
    if (!enforcing || due == 0 || (r->next_expiry_ms > 0 && r->next_expiry_ms <= due))
        return;
    int64_t wait_ms = due - clock_epoch_ms();
    wait_ms = wait_ms < 1 ? 1 : wait_ms > LONGEST_SLEEP_MS ? LONGEST_SLEEP_MS : wait_ms;
    r->next_expiry_ms = clock_epoch_ms() + wait_ms;
    uv_timer_start(&r->expiry_timer, expire_those_due, (uint64_t)wait_ms, 0);
}

void expiry_start(registry *r)
{
    uv_timer_init(r->loop, &r->expiry_timer);
    r->expiry_timer.data = r;
    expire_those_due(&r->expiry_timer);
}
