/* The commands that callers have started. A job belongs to init and not to a connection, so it
 * outlives its callers and the bridge. Every function may be called on any thread. */
#pragma once

#include "init/child.h"
#include "init/commands/audience.h"

#include <sys/ioctl.h>

typedef struct job_table job_table;
typedef struct job job;

typedef struct {
    const account *user;
    const json_t *launch;           /* see child_spec */
    json_t *config;                 /* as the caller gave it, for listing */
    const char *tag;                /* or NULL */
    const struct winsize *terminal; /* NULL for pipes */
    bool takes_input;
    int64_t deadline_ms; /* see deadline.h */
} job_spec;

typedef struct {
    pid_t pid; /* or 0, to go by tag */
    const char *tag;
    bool may_have_ended; /* the last few that ended are remembered */
} job_selector;

#define AUTO_JOB AUTO(job_release)

job_table *job_table_new(child_table *children);

/* E2B's ProcessInfo for each job that has not ended, oldest first. */
json_t *job_table_describe(job_table *table);

/* Each gives a reference. A job that was just started needs a job_follow. */
job *job_start(job_table *table, const job_spec *spec, error *err);
job *job_find(job_table *table, const job_selector *selector, error *err);
void job_release(job **j);

/* Streams the job's events to the ticket's socket, which it owns. It may block until the job has
 * ended. */
void job_follow(job *j, audience_ticket ticket);

/* Blocks until all is written, the job's input is closed or caller_socket hangs up. */
MUST_CHECK bool job_write(job *j, span bytes, bool to_terminal, int caller_socket, error *err);
MUST_CHECK bool job_close_input(job *j, error *err);
MUST_CHECK bool job_resize(job *j, const struct winsize *size, error *err);

/* Signals the job's process group. After SIGKILL it waits briefly for the leader to be gone. */
MUST_CHECK bool job_signal(job *j, int signal_number, error *err);
