/* One-shot timers on a sandbox's own time, which stands still while the sandbox is paused.
 * They live inside their owners and need no closing, only stopping. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <uv.h>

/* All zeros is a stopped countdown. */
typedef struct countdown {
    struct countdown_clock *clock; /* NULL unless it is running */
    LIST_ENTRY(countdown) link;
    int64_t due_ms;
    void (*on_due)(void *owner);
    void *owner;
} countdown;

/* The fields are private. */
typedef struct countdown_clock {
    uv_timer_t timer;
    int64_t timer_due_ms;
    LIST_HEAD(, countdown) running;
    bool is_paused;
    int64_t paused_at_ms;
    int64_t lag_ms; /* behind the loop's time */
} countdown_clock;

void countdown_clock_init(countdown_clock *clock, uv_loop_t *loop);
void countdown_clock_pause(countdown_clock *clock, bool paused);
int64_t countdown_clock_now_ms(const countdown_clock *clock);

/* Starts it afresh, whether or not it was running. */
void countdown_start(countdown *c, countdown_clock *clock, int64_t delay_ms,
                     void (*on_due)(void *owner), void *owner);
void countdown_stop(countdown *c);

static inline bool countdown_is_running(const countdown *c)
{
    return c->clock != NULL;
}
