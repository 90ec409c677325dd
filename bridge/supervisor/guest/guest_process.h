/* A process started in the sandbox by the `spawn` call, and how it ended. */
#pragma once

#include "ipc/frame.h"
#include "supervisor/guest/guest.h"

typedef struct guest_process guest_process;

typedef enum {
    PROCESS_EXITED,   /* `number` is the exit code */
    PROCESS_SIGNALED, /* `number` is the signal */
    PROCESS_VANISHED, /* nobody was left to say how */
    PROCESS_NOT_STARTED,
} process_end_kind;

typedef struct {
    process_end_kind kind;
    int number;
    error why; /* for PROCESS_NOT_STARTED */
} process_end;

/* Called at most once, from the loop. It may free the process. */
typedef void process_end_fn(void *owner, const process_end *end);

/* Takes the descriptors. With `from_zygote`, init is asked only if the zygote does not answer. */
guest_process *guest_process_start(guest *g, json_t *request, fd_list *fds, bool from_zygote,
                                   process_end_fn *on_end, void *owner, error *err);

/* The same from a branch of the zygote, and from nowhere else. */
guest_process *guest_process_start_from_branch(guest *g, json_t *request, fd_list *fds,
                                               const branch_key *key, process_end_fn *on_end,
                                               void *owner, error *err);

/* Kills the process and its group, even if it has yet to start. No callback follows. */
void guest_process_free(guest_process *p);

void guest_process_signal_group(const guest_process *p, int signal_number);
