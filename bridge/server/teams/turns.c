#include "server/teams/turns.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <sys/param.h>

struct turns {
    uv_timer_t timer; /* runs only while some wait */
    unsigned at_once;
    uint64_t longest_ms;
    uint64_t rests_until_ms;
    uint64_t owed_rest_ns; /* less than the timer can tell */
    unsigned held_count;
    TAILQ_HEAD(, turn) held, waiting; /* oldest first */
};

turns *turns_new(uv_loop_t *loop, unsigned cpu_count, uint64_t longest_ms)
{
    turns *all = xalloc(sizeof *all);
    all->at_once = cpu_count / 2 ?: 1;
    all->longest_ms = longest_ms;
    TAILQ_INIT(&all->held);
    TAILQ_INIT(&all->waiting);
    uv_timer_init(loop, &all->timer);
    all->timer.data = all;
    return all;
}

static void unlink_turn(turn *t)
{
    turns *all = TAKE(t->of);
    if (TAKE_VALUE(t->is_held, false)) {
        TAILQ_REMOVE(&all->held, t, link);
        all->held_count--;
    } else {
        TAILQ_REMOVE(&all->waiting, t, link);
    }
}

static void serve(uv_timer_t *timer)
{
    turns *all = timer->data;
    uint64_t now_ms = uv_now(timer->loop);
    if (now_ms < all->rests_until_ms) {
        uv_timer_start(timer, serve, all->rests_until_ms - now_ms, 0);
        return;
    }
    for (turn *t; (t = TAILQ_FIRST(&all->held)) && t->ends_ms <= now_ms;)
        unlink_turn(t);
    for (turn *t; all->held_count < all->at_once && (t = TAILQ_FIRST(&all->waiting));) {
        TAILQ_REMOVE(&all->waiting, t, link);
        TAILQ_INSERT_TAIL(&all->held, t, link);
        all->held_count++;
        t->is_held = true;
        t->ends_ms = now_ms + all->longest_ms;
        t->go(t->data);
        if (now_ms < all->rests_until_ms) {
            uv_timer_start(timer, serve, 0, 0);
            return;
        }
    }
    if (!TAILQ_EMPTY(&all->waiting))
        uv_timer_start(timer, serve, TAILQ_FIRST(&all->held)->ends_ms - now_ms, 0);
}

void turn_take(turns *all, turn *t, void (*go)(void *data), void *data)
{
    *t = (turn){.of = all, .go = go, .data = data};
    bool is_first = TAILQ_EMPTY(&all->waiting);
    TAILQ_INSERT_TAIL(&all->waiting, t, link);
    if (is_first)
        serve(&all->timer);
}

void turn_give_up_and_rest(turn *t, unsigned times)
{
    turns *all = t->of;
    if (t->is_held && !TAILQ_EMPTY(&all->waiting)) {
        uint64_t now_ms = uv_now(all->timer.loop);
        uint64_t held_ms = MIN(now_ms + all->longest_ms - t->ends_ms, all->longest_ms);
        all->rests_until_ms = MAX(all->rests_until_ms, now_ms) + held_ms * times / all->at_once;
    }
    turn_give_up(t);
}

void turns_rest(turns *all, uint64_t duration_ns)
{
    uv_update_time(all->timer.loop);
    all->owed_rest_ns += duration_ns;
    all->rests_until_ms =
        MAX(all->rests_until_ms, uv_now(all->timer.loop)) + all->owed_rest_ns / NS_PER_MS;
    all->owed_rest_ns %= NS_PER_MS;
}

void turn_give_up(turn *t)
{
    turns *all = t->of;
    if (!all)
        return;
    unlink_turn(t);
    if (!TAILQ_EMPTY(&all->waiting))
        uv_timer_start(&all->timer, serve, 0, 0);
}
