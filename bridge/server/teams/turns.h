/* Lets a team have only a few pieces of work under way at a time, so that its backlog waits here
 * and not ahead of other teams' work. A turn is given up when its work ends, or has taken so long
 * that it must be waiting for something. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

typedef struct turns turns;

/* Starts all zeros. */
typedef struct turn {
    TAILQ_ENTRY(turn) link;
    turns *of; /* while it is held or awaited */
    bool is_held;
    uint64_t ends_ms;
    void (*go)(void *data);
    void *data;
} turn;

/* Gives as many at once as half the host has processors. It lasts until the process exits. */
turns *turns_new(uv_loop_t *loop, unsigned cpu_count, uint64_t longest_ms);

/* Calls go, at once if a turn is free, and else in the order asked. */
void turn_take(turns *all, turn *t, void (*go)(void *data), void *data);

/* Gives it up, and if others wait, keeps them waiting `times` as long as it was held. That is for
 * work which goes on costing after its turn. */
void turn_give_up_and_rest(turn *t, unsigned times);

/* Puts off the next turn by that long, whether or not one is awaited yet. */
void turns_rest(turns *all, uint64_t duration_ns);

/* Also for one that has lapsed, or was never taken. */
void turn_give_up(turn *t);
