/* The state that the files of this folder share. Nothing outside it includes this header. */
#pragma once

#include "supervisor/context/attachment.h"
#include "supervisor/context/context_file.h"
#include "supervisor/context/roster.h"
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
} context_commons;

/* Why a running cell is being stopped. A later one in this list overrides an earlier one. */
typedef enum { HALT_NONE, HALT_ABANDONED, HALT_HIBERNATING, HALT_DEADLINE } halt_reason;

typedef struct execution {
    TAILQ_ENTRY(execution) link;
    context *context;
    log_position begin; /* 0 for a silent one, which is not logged */
    message *request;
    attachment *asker;   /* the Jupyter client that sent it, while that is attached */
    bool stops_on_error; /* its failure aborts what the same client has queued */
    char *set_variables; /* code to run first, in a foreign kernel */
    int64_t timeout_ms;
    countdown deadline;
    halt_reason halt;

    /* What the kernel has made of it so far. */
    int64_t started_ms;
    int64_t execution_count;
    bool is_taken_up; /* an interrupt before this would miss */
    bool wants_interrupt;
    bool awaits_input;
    bool is_idle;
    message *reply;
    failure failure;
} execution;

typedef struct {
    TAILQ_HEAD(, execution) waiting;
    size_t waiting_count;
    size_t waiting_bytes;
    execution *running; /* also while the kernel that died under it is being replaced */
    countdown patience; /* with a running cell that will not stop */
    countdown idle_wait;
    countdown cooling; /* no cell starts while an interrupt may be on its way */
    size_t unanswered_interrupts;
    countdown next_interrupt; /* for a kernel that misses some */
} execution_queue;

/* How the checkpoint stands to the cells that have run. */
typedef enum { COVERAGE_NO_CELLS, COVERAGE_ALL, COVERAGE_BEHIND } checkpoint_coverage;

/* What is stored of the context's variables. */
typedef struct {
    checkpoint_coverage coverage;
    int64_t generation;     /* names the checkpoint's folder; an older one is never loaded */
    int64_t saved_count;    /* the execution count in the last checkpoint */
    int64_t names_reported; /* how many of the names that it lacks a caller already knows of */
    bool expects_rebuild;   /* a caller asked for the next one, and was told what it would lose */
    json_t *cause;          /* else why the bridge ended the last kernel, if it did, as a string */
    json_t *notice;         /* an account that no caller has had yet */
} context_memory;

typedef struct {
    uint64_t cells_started;
    uint64_t cells_covered; /* by the save that is under way */
    int64_t behind_since_ms;
    int64_t began_ms;
    countdown timer;
    char request_id[SESSION_ID_SIZE]; /* empty unless a save is under way */
    countdown reply_deadline;
    bool is_background;
    bool was_asked_to_verify; /* the save that is under way, or else the last */
    bool is_unverified;       /* no process has loaded the checkpoint that this kernel wrote */
    bool may_drift;           /* threads or tasks were alive at the last save */
    json_t *not_kept;         /* live variables that the last save left out */
    int64_t not_kept_total;
    json_t *failure; /* why the last save failed, as a string */
} context_saver;

typedef enum { PHASE_DORMANT, PHASE_STARTING, PHASE_RESTORING, PHASE_READY } context_phase;

struct context {
    TAILQ_ENTRY(context) link;
    context_commons *commons;
    char id[ID_UUID_SIZE];
    const template_kernel *spec;
    char *cwd;
    bool is_default;
    int64_t last_activity_ms;
    int64_t execution_count;

    context_phase phase;
    int failed_restores;
    kernel_client *kernel;
    countdown start_deadline;
    error *start_failure;
    json_t *restore_error;     /* what the kernel answered before we killed it, as a string */
    uint64_t oom_kills_before; /* the sandbox's count when the kernel or its last cell began */
    bool is_replacing;         /* we have killed the kernel, for a cell that would not stop */
    bool skips_checkpoint;     /* this kernel began empty, as those before it could not load it */
    char *cause_of_death;      /* of the kernel that queue.running was on, with death_name */
    const char *death_name;
    log_position notice_carrier; /* the execution whose ending holds memory.notice */

    execution_queue queue;
    recorder *recorder;
    context_memory memory;
    context_saver saver;
    LIST_HEAD(, attachment) attachments;
};

static inline countdown_clock *context_clock(const context *ctx)
{
    return guest_clock(ctx->commons->guest);
}

static inline uint64_t context_oom_kills(const context *ctx)
{
    return shim_link_oom_kills(guest_shim(ctx->commons->guest));
}

static inline void context_changed(const context *ctx)
{
    ctx->commons->on_change(ctx->commons->owner);
}

/* context.c */

/* `stored` is an entry of the context file: a new context gets an id, and defaults for the rest. */
context *context_new(context_commons *commons, const json_t *stored, error *err);
void context_store(const context *ctx);
/* Stores it with these fields as well, which this consumes. The next context_store drops them. */
void context_store_with(const context *ctx, json_t *fields);
/* Ends its executions, and removes its checkpoint and its entry. */
void context_delete(context *ctx);
char *context_checkpoint_path(const context *ctx);
/* Goes on as if no cell had ever run. The checkpoint stays on disk, and is never loaded again. */
void context_leave_checkpoint(context *ctx);
/* The same, but deletes it. */
void context_forget_variables(context *ctx);

/* recovery.c: starting a kernel, and what follows its death. */

/* Kills the kernel, and leaves the context dormant. */
void recovery_drop_kernel(context *ctx);
void recovery_take_reply(context *ctx, span content);
/* True while no caller has been told of a rebuild that nobody asked for. */
bool recovery_owes_notice(context *ctx);
/* Ends the waiting cells unrun, with that notice. */
void recovery_serve_notice(context *ctx);
/* A rebuild that was asked for is told by the first cell that runs. These give its words or NULL,
 * add it to an ending, and say that this cell has ended. */
const char *recovery_expected_notice(const context *ctx);
void recovery_add_expected_notice(const context *ctx, ending *end);
void recovery_clear_expected_notice(context *ctx);

/* death.c. Both give the name of the error. */

/* Appends what happened to the kernel, to follow "it". */
const char *death_describe(const context *ctx, const process_end *end, buffer *text);
/* Appends whole sentences, for the caller of the cell that was running. */
const char *death_explain(const context *ctx, const process_end *end, buffer *text);

/* dispatch.c: kernel_client_handlers.on_message and on_text. */

bool dispatch_is_child(const message *msg, const message *request);
void dispatch_message(void *owner, channel_kind kind, const message *msg);
void dispatch_text(void *owner, bool is_stderr, span text);

/* submission.c */

MUST_CHECK bool submission_from_client(context *ctx, attachment *asker, const message *request,
                                       error *err);

/* queue.c */

void queue_init(execution_queue *q);
MUST_CHECK bool queue_has_room(const context *ctx, size_t code_bytes, error *err);
void queue_add(context *ctx, execution *e);
/* Starts the next cell, or the kernel, if nothing stands in the way. */
void queue_advance(context *ctx);
/* The kernel has become ready, or is gone. */
void queue_start_deadlines(context *ctx);
void queue_stop_deadlines(context *ctx);
void queue_take_interrupt_reply(context *ctx);
void queue_halt_running(context *ctx, halt_reason reason);
void queue_forget_asker(context *ctx, const attachment *asker);
/* End executions for a reason of our own. Neither starts the next. */
void queue_fail(execution *e, const ending *end);
void queue_fail_waiting(context *ctx, const ending *end);
void queue_fail_all(context *ctx, const ending *end);
/* Ends the running one as its kernel says, and goes on. */
void queue_complete(context *ctx, const ending *end);

/* running.c: the kernel's messages about the running cell. */

void running_take_message(execution *e, channel_kind kind, const message *msg);
/* Any iopub message shows that the cell's last one may still come. */
void running_note_iopub(execution *e);
/* Appends the start of a DeadlineExceeded message. */
void running_describe_deadline(const execution *e, buffer *text);

/* saver.c: when checkpoints are taken. */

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

/* attachment.c */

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

/* stand_in.c: what we tell Jupyter clients where no kernel will. */

/* `request` may be NULL. */
void stand_in_status(context *ctx, const message *request, const char *state);
void stand_in_stream(context *ctx, const message *request, bool is_stderr, span text);
/* Takes the reference to content. */
void stand_in_reply(context *ctx, attachment *asker, channel_kind kind, const message *request,
                    const char *type, json_t *content);
/* With `end` NULL, the execution was aborted because an earlier one failed. */
void stand_in_end_execution(execution *e, const ending *end);
