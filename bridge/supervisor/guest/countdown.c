#include "supervisor/guest/countdown.h"

void countdown_clock_init(countdown_clock *clock, uv_loop_t *loop)
{
    *clock = (countdown_clock){0};
    uv_timer_init(loop, &clock->timer);
    clock->timer.data = clock;
}

int64_t countdown_clock_now_ms(const countdown_clock *clock)
{
    return clock->is_paused ? clock->paused_at_ms
                            : (int64_t)uv_now(clock->timer.loop) - clock->lag_ms;
}

static countdown *earliest(const countdown_clock *clock)
{
    countdown *first = LIST_FIRST(&clock->running);
    countdown *c;
    LIST_FOREACH (c, &clock->running, link)
        first = c->due_ms <= first->due_ms ? c : first;
    return first;
}

static void on_timer(uv_timer_t *timer);

static void wake_by(countdown_clock *clock, const countdown *c)
{
    if (!c || clock->is_paused ||
        (uv_is_active((uv_handle_t *)&clock->timer) && clock->timer_due_ms <= c->due_ms))
        return;
    int64_t delay_ms = c->due_ms - countdown_clock_now_ms(clock);
    clock->timer_due_ms = c->due_ms;
    uv_timer_start(&clock->timer, on_timer, delay_ms > 0 ? (uint64_t)delay_ms : 0, 0);
}

static void on_timer(uv_timer_t *timer)
{
    countdown_clock *clock = timer->data;
    countdown *c;
    while ((c = earliest(clock)) && !clock->is_paused &&
           c->due_ms <= countdown_clock_now_ms(clock)) {
        countdown_stop(c);
        c->on_due(c->owner);
    }
    wake_by(clock, c);
}

void countdown_clock_pause(countdown_clock *clock, bool paused)
{
    if (paused == clock->is_paused)
        return;
    clock->paused_at_ms = countdown_clock_now_ms(clock);
    clock->lag_ms = (int64_t)uv_now(clock->timer.loop) - clock->paused_at_ms;
    clock->is_paused = paused;
    uv_timer_stop(&clock->timer);
    wake_by(clock, earliest(clock));
}

void countdown_start(countdown *c, countdown_clock *clock, int64_t delay_ms,
                     void (*on_due)(void *owner), void *owner)
{
    countdown_stop(c);
    *c = (countdown){.clock = clock,
                     .due_ms = countdown_clock_now_ms(clock) + delay_ms,
                     .on_due = on_due,
                     .owner = owner};
    LIST_INSERT_HEAD(&clock->running, c, link);
    wake_by(clock, c);
}

void countdown_stop(countdown *c)
{
    if (!c->clock)
        return;
    LIST_REMOVE(c, link);
    if (LIST_EMPTY(&c->clock->running))
        uv_timer_stop(&c->clock->timer);
    c->clock = NULL;
}
