#include "monitor/save_turns.h"

#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

enum {
    /* A small save costs about 25 ms of CPU time, so saves get a tenth of each core. */
    TURN_MS_PER_CPU = 250,
    BURST_TURNS = 64,
};

struct save_turns {
    int64_t turn_ms;
    _Atomic int64_t booked_until_ms;
};

save_turns *save_turns_new(unsigned cpu_count)
{
    save_turns *turns =
        mmap(NULL, sizeof *turns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (turns == MAP_FAILED)
        return NULL;
    turns->turn_ms = TURN_MS_PER_CPU / cpu_count;
    return turns;
}

int64_t save_turns_take(save_turns *turns, int64_t now_ms)
{
    int64_t booked_ms = turns->booked_until_ms;
    int64_t start_ms;
    do {
        start_ms = booked_ms > now_ms ? booked_ms : now_ms;
    } while (!atomic_compare_exchange_weak(&turns->booked_until_ms, &booked_ms,
                                           start_ms + turns->turn_ms));
    int64_t wait_ms = start_ms - now_ms - BURST_TURNS * turns->turn_ms;
    return wait_ms > 0 ? wait_ms : 0;
}
