/* A change to one sandbox, written as a list of steps. A sandbox runs one operation at a time.
 *
 * A step starts any number of calls, writes and jobs, and the next step runs once all of them have
 * ended. A failure or a kill skips the steps that are left; the plan's last steps
 * run regardless. */
#pragma once

#include "server/sandboxes/call.h"
#include "server/sandboxes/private.h"
#include "server/teams/turns.h"

typedef struct operation operation;
typedef void (*operation_step)(operation *op);

enum { OPERATION_MAX_STEPS = 16 };

typedef struct {
    operation_step steps[OPERATION_MAX_STEPS];
    operation_step finally[OPERATION_MAX_STEPS];
    bool needs_no_files; /* which in a cluster are otherwise fetched before the steps */
} operation_plan;

/* What a plan's steps need to know. */
typedef struct {
    int64_t seconds;
    bool drop_memory;
    bool is_moving;       /* to another node */
    const char *shortage; /* what the host lacks, if that is why it hibernates */
    json_t *network;      /* owned */
    void *job;
} operation_input;

struct operation {
    sandbox *sandbox;
    operation_input input;
    json_t *result;                       /* for done; never NULL */
    error failure;                        /* a step fails by setting it */
    bool satisfied;                       /* a step sets it to skip the steps that are left */
    bool stops_supervisor;                /* so its exit is no surprise */
    bool has_thawed;                      /* although the sandbox's state may say paused */
    bool has_saved_memory;                /* so its supervisor stands still */
    const char *answer_key;               /* where in result the call under way puts its own */
    STAILQ_ENTRY(operation) waiting_link; /* see shortage.h */
    bool claims_running;                  /* see quota.h */
    turn turn;                            /* among its team's starts */

    bool is_admitted, is_prepared; /* see cluster/stay.h */
    /* The rest is operation.c's. */
    bool has_begun;
    STAILQ_ENTRY(operation) link;
    const operation_plan *plan;
    size_t next_step;
    size_t next_final_step;
    unsigned awaited;
    sandbox_done done;
    void *data;
};

/* done may be NULL. */
void operation_start(sandbox *s, const operation_plan *plan, operation_input input,
                     sandbox_done done, void *data);

static inline bool operation_failed(const operation *op)
{
    return op->failure.code != ERR_NONE;
}

/* Whether it keeps the sandbox's processes, and not only a checkpoint. */
static inline bool operation_is_exact(const operation *op)
{
    return sandbox_saves_memory(op->sandbox) && !op->input.drop_memory;
}

/* For a step that waits for something itself: each operation_await needs one operation_settle,
 * whose data is the operation. The first error is the one kept. */
operation *operation_await(operation *op);
void operation_settle(void *data, const error *err);

/* Calls the supervisor with request, which this consumes. */
void operation_call(operation *op, json_t *request, uint64_t timeout_ms);

/* Runs work on a worker; its data is the operation. */
void operation_work(operation *op, bool (*work)(void *data, error *err));

/* Stores the sandbox as it is now. */
void operation_save(operation *op, store_durability durability);
