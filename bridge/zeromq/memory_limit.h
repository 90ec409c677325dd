/* Bounds what this process holds.
 *
 * libzmq bounds a frame but not a message. It takes in one of any number of frames before its
 * signature can be checked, names no sender, and lets go only when that sender is gone. */
#pragma once

#include <stdbool.h>

/* Past the limit, breaks off TCP connections, those that have sent much first. A Jupyter client
 * reconnects. Returns false if the process is past the limit with none left to break off. */
bool memory_limit_enforce(void);
