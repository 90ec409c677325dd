/* What the files of this folder share. Nothing outside it includes this header. Their functions
 * are listed from the bottom up: a file calls only those that come before its own. */
#pragma once

#include "supervisor/context/context_file.h"
#include "supervisor/context/context_list.h"
#include "supervisor/kernel/kernel_client.h"
#include "supervisor/log/failure.h"
#include "supervisor/log/recorder.h"

/* What all of a sandbox's contexts use. */
typedef struct {
    guest *guest;
    resource_watch *watch;
    history *history;
    context_file *file;
    session *session; /* for the headers of our own messages */
    bool saves_in_background;
    bool has_save_turn;
    int64_t next_save_ms; /* background saves share one budget */
    int holds;            /* while above 0, no cell starts */
    bool verifies;        /* the saves of these holds must prove that they load */
    void (*on_change)(void *owner);
    void *owner;
} context_shared;

/* Why a running cell is being stopped. A later one in this list overrides an earlier one. */
typedef enum { HALT_NONE, HALT_ABANDONED, HALT_HIBERNATING, HALT_DEADLINE } halt_reason;

typedef struct execution {
    TAILQ_ENTRY(execution) link;
    context *context;
    log_position begin; /* 0 for a silent one, which is not logged */
    message *request;
    channel_kind channel; /* on which its client expects the reply */
    attachment *asker;    /* the Jupyter client that sent it, while that is attached */
    bool is_for_subshell; /* it waits for no other cell, and runs among the subshell_cells */
    bool stops_on_error;  /* its failure aborts what the same client has queued */
    char *set_variables;  /* code to run first, in a foreign kernel */
    int64_t timeout_ms;
    countdown deadline;
    countdown idle_wait;
    halt_reason halt;

    /* What the kernel has made of it so far. */
    recorder *recorder; /* once it runs: the context's, or in a subshell its own */
    int64_t started_ms;
    int64_t execution_count;
    bool is_taken_up; /* an interrupt before this would miss */
    bool wants_interrupt;
    bool awaits_input;
    bool is_idle;
    message *reply;
    failure failure;
} execution;

/* How the checkpoint stands to the cells that have run. */
typedef enum { COVERAGE_NO_CELLS, COVERAGE_ALL, COVERAGE_BEHIND } checkpoint_coverage;

/* What is stored of the context's variables. */
typedef struct {
    checkpoint_coverage coverage;
    int64_t generation;     /* names the checkpoint's folder; an older one is never loaded */
    int64_t saved_count;    /* the execution count in the last checkpoint */
    int64_t names_reported; /* how many of the names that it lacks a caller already knows of */
    bool fresh_seeds; /* the checkpoint came by a fork, and must not repeat its random numbers */
    bool expects_rebuild; /* a caller asked for the next one, and was told what it would lose */
    json_t *cause;        /* else why the bridge ended the last kernel, if it did, as a string */
    json_t *notice;       /* one that no caller has had yet */
} context_variables;

typedef enum {
    CONTEXT_DORMANT, /* no kernel */
    CONTEXT_STARTING,
    CONTEXT_RESTORING, /* the kernel loads the checkpoint */
    CONTEXT_IDLE,
    CONTEXT_BUSY,
    CONTEXT_KILLING, /* the kernel, for a cell that would not stop; its last output still comes */
} context_state;

typedef struct execution_queue execution_queue;
typedef struct context_saver context_saver;
typedef struct head_start head_start;

struct context {
    TAILQ_ENTRY(context) link;
    context_shared *shared;
    char id[ID_UUID_SIZE];
    const template_kernel *spec;
    char *cwd;
    json_t *env; /* over the sandbox's own variables, or NULL */
    bool is_default;
    int64_t last_activity_ms;
    int64_t execution_count;

    context_state state;      /* only state_set changes it */
    countdown state_deadline; /* it ends with the state */
    execution *running;       /* also while the kernel that died under it is being replaced */
    TAILQ_HEAD(, execution) subshell_cells;
    int failed_restores;
    kernel_client *kernel;
    head_start *head_start; /* while a better kernel is sought for the first cell, which waits */
    error *start_failure;
    json_t *restore_error;     /* what the kernel answered before we killed it, as a string */
    uint64_t oom_kills_before; /* the sandbox's count when the kernel or its last cell began */
    bool skips_checkpoint;     /* this kernel began empty, as those before it could not load it */
    char *cause_of_death;      /* of the kernel that `running` was on, with death_name */
    const char *death_name;
    log_position notice_carrier; /* the execution whose ending holds variables.notice */

    execution_queue *queue;
    recorder *recorder;
    context_variables variables;
    context_saver *saver;
    LIST_HEAD(, attachment) attachments;
};

static inline countdown_clock *context_clock(const context *ctx)
{
    return guest_clock(ctx->shared->guest);
}

static inline uint64_t context_oom_kills(const context *ctx)
{
    return shim_link_oom_kills(guest_shim(ctx->shared->guest));
}

static inline bool context_is_ready(const context *ctx)
{
    return ctx->state >= CONTEXT_IDLE;
}

static inline void context_changed(const context *ctx)
{
    ctx->shared->on_change(ctx->shared->owner);
}

/* state.c */

void state_set(context *ctx, context_state next);

/* variables.c */

context_variables variables_read(const json_t *stored);
/* Writes the context's entry. It consumes `fields`, which may be NULL and last until the next. */
void variables_store(const context *ctx, json_t *fields);
char *variables_checkpoint_path(const context *ctx);
/* Goes on as if no cell had ever run. The checkpoint stays on disk, and is never loaded again. */
void variables_leave_checkpoint(context *ctx);
/* The same, but deletes it. */
void variables_forget(context *ctx);
/* Deletes every checkpoint of a context that is about to be freed. */
void variables_delete(context *ctx);
/* True while no caller has been told of a rebuild that nobody asked for. */
bool variables_owe_notice(context *ctx);
/* A rebuild that was asked for is told by the first cell that runs. These give its words or NULL,
 * and say that this cell has ended. */
const char *variables_expected_notice(const context *ctx);
void variables_clear_expected_notice(context *ctx);

/* death.c. The first two give the name of the error. */

/* Appends what happened to the kernel, to follow "it". */
const char *death_describe(const context *ctx, const process_end *end, buffer *text);
/* Appends whole sentences, for the caller of the cell that was running. */
const char *death_explain(const context *ctx, const process_end *end, buffer *text);
/* Appends the start of a DeadlineExceeded message. */
void death_describe_deadline(const execution *e, buffer *text);

/* saver.c */

context_saver *saver_new(void);
void saver_note_cell_start(context *ctx);
void saver_note_cell_end(context *ctx, int64_t duration_ms);
/* Something other than a cell may change variables. */
void saver_note_change(context *ctx);
/* Whether a save is possible, and the checkpoint is behind or lacks the proof that is wanted. */
bool saver_is_due(const context *ctx);
/* Starts a save, unless one is needless or impossible. True while one is under way. */
bool saver_save_now(context *ctx);
/* A caller is about to ask for a save, and wants a fresh one. */
void saver_prepare(context *ctx);
void saver_take_reply(context *ctx, const message *reply);
/* The kernel is gone. */
void saver_reset(context *ctx);
/* Appends rows to a REPORT's not_kept, and returns how many more there are than it could list. */
int64_t saver_report(const context *ctx, json_t *rows);
int64_t saver_count_not_kept(const context *ctx);
/* Why the last save failed, or NULL. */
const char *saver_failure(const context *ctx);

/* attachment.c */

void attachment_free(attachment *a);
/* Between the two, its memory outlasts attachment_free. */
void attachment_ref(attachment *a);
void attachment_unref(attachment *a);
/* Consumes a message for the kernel, which waits here until one is ready. */
MUST_CHECK bool attachment_forward(attachment *a, channel_kind kind, message **msg, error *err);
size_t attachments_count(const context *ctx);
void attachments_broadcast(context *ctx, const message *msg);
/* Hands a reply to whoever sent the request, if that was not an execute_request. */
void attachments_route_reply(context *ctx, channel_kind kind, const message *reply);
void attachment_deliver(attachment *a, channel_kind kind, const message *msg,
                        const message *request);
/* Sends what waited for the kernel. */
void attachments_note_ready(context *ctx);
void attachments_note_failed_start(context *ctx);
void attachments_close(context *ctx);
/* The rest speak in the kernel's place. The first takes the reference to content. */
void attachment_answer(attachment *a, channel_kind kind, const message *request, const char *type,
                       json_t *content);
void attachment_refuse(attachment *a, channel_kind kind, const message *msg, const error *why);
/* `request` may be NULL. */
void attachments_publish_status(context *ctx, const message *request, const char *state);
void attachments_publish_stream(context *ctx, const message *request, bool is_stderr, span text);
/* With `end` NULL, the execution was aborted because an earlier one failed. */
void attachments_end_execution(execution *e, const ending *end);

/* queue.c */

execution_queue *queue_new(void);
bool queue_has_open_cells(const context *ctx);
MUST_CHECK bool queue_has_room(const context *ctx, size_t code_bytes, error *err);
void queue_add(context *ctx, const execution *submitted);
/* Whether a cell waits for nothing but a kernel. */
bool queue_may_run(const context *ctx);
/* Where that cell begins in the log, or 0. */
log_position queue_next_to_run(const context *ctx);
/* Starts that cell, if the context is idle. */
void queue_advance(context *ctx);
/* The kernel has become ready, or is gone. */
void queue_start_deadlines(context *ctx);
void queue_stop_deadlines(context *ctx);
void queue_take_interrupt_reply(context *ctx);
void queue_halt_running(context *ctx, halt_reason reason);
/* Answers the kernel's open prompt for a client that has gone. */
void queue_end_input(context *ctx);
void queue_forget_asker(context *ctx, const attachment *asker);
/* End executions for a reason of our own. None starts the next. */
void queue_fail(execution *e, const ending *end);
void queue_fail_waiting(context *ctx, const ending *end);
void queue_fail_subshell_cells(context *ctx, const ending *end);
void queue_fail_all(context *ctx, const ending *end);
void queue_fail_with_notice(context *ctx, execution *e, const char *name, const char *cause);
/* Ends the waiting cells unrun, with the notice that is owed. */
void queue_serve_notice(context *ctx);
/* Ends one that has run, as its kernel says, and goes on. */
void queue_complete(execution *e, const ending *end);

/* running.c */

/* The cell that a kernel's message is about, or NULL. */
execution *running_find(const context *ctx, channel_kind kind, const message *msg);
void running_take_message(execution *e, channel_kind kind, const message *msg);
/* kernel_client_handlers.on_text. */
void running_take_text(void *owner, bool is_stderr, span text);
/* Any iopub message shows that the cell's last one may still come. */
void running_note_iopub(execution *e);

/* head_start.c */

/* Call it just before the cell is queued. */
void head_start_consider(context *ctx, const cell *c, log_position begin);
void head_start_note_ready(context *ctx);
/* Takes the imports_reply of the context's own kernel, while ctx->head_start is set. */
void head_start_take_reply(context *ctx, const message *reply);
void head_start_cancel(context *ctx);

/* kernel_manager.c */

/* Starts the next cell, or the kernel for it, if nothing stands in the way. */
void kernel_manager_advance(context *ctx);
/* Kills the kernel, and leaves the context dormant. */
void kernel_manager_stop(context *ctx);

/* context.c. Above it are submission.c and context_list.c. */

/* `stored` is an entry of the context file: a new context gets an id, and defaults for the rest. */
context *context_new(context_shared *shared, const json_t *stored, error *err);
/* Ends its executions, and removes its checkpoint and its entry. */
void context_delete(context *ctx);
