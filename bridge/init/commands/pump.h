/* Carries a command's output to its readers, enforces its time limit and notices its end.
 * It has no thread of its own: the reader that finds it idle lends it one. */
#pragma once

#include "init/child.h"
#include "init/commands/audience.h"

typedef struct pump pump;

typedef struct {
    const child *leader;
    int outputs[2]; /* owned; see command_streams */
    bool is_terminal;
    int64_t deadline_ms; /* when the leader, if it still runs, is killed with its group */
    /* Fires once, on the pump's thread, when the leader has exited and the output is over. */
    void (*on_end)(void *data, bool unheard);
    void *data;
} pump_spec;

/* wake_fd is an eventfd, which it owns. */
pump *pump_new(const pump_spec *spec, int wake_fd);
void pump_free(pump *p);

/* Adds a reader and owns its socket. On any thread. If the pump was idle, this runs it, and returns
 * only once the command has ended and every reader has been served. */
void pump_follow(pump *p, audience_ticket ticket);
