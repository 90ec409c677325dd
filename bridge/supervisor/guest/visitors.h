/* The TCP connections that reach the supervisor from the host. libzmq accepts them, takes in a
 * message of any number of frames before its signature can be checked, and names no sender. */
#pragma once

#include <stdbool.h>

/* Breaks off those that have sent much, and says if there was any. A Jupyter client reconnects. */
bool visitors_drop_heavy(void);
