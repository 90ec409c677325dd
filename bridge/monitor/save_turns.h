/* Spaces out the background checkpoints of all sandboxes of one keeper. Each sandbox keeps to its
 * own tenth of a core, but a thousand tenths would leave nothing for cells. */
#pragma once

#include <stdint.h>

typedef struct save_turns save_turns;

/* In memory that later forks share, for the life of the process. NULL if none can be mapped. */
save_turns *save_turns_new(unsigned cpu_count);

/* Takes the next turn, and returns how many milliseconds after now_ms it comes. */
int64_t save_turns_take(save_turns *turns, int64_t now_ms);
