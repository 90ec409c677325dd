/* The processes that init starts. As PID 1 it must reap every orphan too, so one thread reaps all,
 * and hands each status to whoever holds that child. Every function may be called on any thread. */
#pragma once

#include "init/account.h"
#include "ipc/frame.h"

typedef struct child_table child_table;
typedef struct child child;

typedef struct {
    const account *user;
    const json_t *request; /* argv, the whole env, and optionally cwd and files: see ipc/spawn.h */
    const fd_list *fds;    /* become 0, 1, 2...; -1 and those missing up to 2 are /dev/null */
    bool takes_terminal;   /* descriptor 0 becomes its controlling terminal */
} child_spec;

#define AUTO_CHILD AUTO(child_release)

child_table *child_table_new(void);

/* Reaps every process that has ended, without waiting for more. */
void child_table_reap(child_table *table);

/* Returns once the program has been executed. The child leads a session and a process group. */
child *child_start(child_table *table, const child_spec *spec, error *err);

/* Lets go of *c, which may be NULL. The process is not disturbed. */
void child_release(child **c);

pid_t child_pid(const child *c);

/* Borrowed. */
int child_pidfd(const child *c);

/* Borrowed. Readable from the moment that the child has been reaped. */
int child_exit_fd(const child *c);

/* False while it runs. wait_status may be NULL. */
bool child_has_exited(const child *c, int *wait_status);
