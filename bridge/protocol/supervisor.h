/* The calls that a supervisor answers.
 *
 * A call is one connection to SUPERVISOR_SOCKET in the sandbox's folder. The caller sends
 * FRAME_JSON {"op": NAME, ...}; "->" below is the result in FRAME_END. Any call may end with
 * FRAME_ERROR instead. A field marked "?" may be absent or null. Times are milliseconds since the
 * Unix epoch. docs/reference/executions.md describes the events. */
#pragma once

#define SUPERVISOR_SOCKET "supervisor.sock"
#define SUPERVISOR_LOG "supervisor.log"

enum { SUPERVISOR_MAX_CODE_BYTES = 16 * 1024 * 1024 };
/* Escaping can make text three times as long. */
enum { SUPERVISOR_MAX_REQUEST_BYTES = 4 * SUPERVISOR_MAX_CODE_BYTES };
enum { SUPERVISOR_DEFAULT_LISTED = 100, SUPERVISOR_MAX_LISTED = 1000 };

/* A fork or snapshot copies this file, after a `pause` call. */
#define SUPERVISOR_CONTEXTS_FILE "contexts.jsonl"
/* The output log. The name carries the version of its format. */
#define SUPERVISOR_OUTPUT_FOLDER "executions.v1"

/* Inside the sandbox. */
#define GUEST_HOME "/home/user"
#define GUEST_CHECKPOINTS "/var/lib/cellbridge/checkpoints"

/* The sandbox as a whole. */

/* {limits: {cpu_count, memory_mb, max_processes, disk_mb}, env?, checkpoints?: true, fresh_seeds?}
 * -> {woke?, lost_memory?}, once the sandbox is whole. Only on the stream from isolation_start.
 * A supervisor that was saved with the sandbox's memory resumes, and says `woke`. A new one gives
 * the contexts back from their checkpoints; `lost_memory` is why, if there were processes. */
#define OP_START "start"

/* {certificate, env} -> {}. Has the sandbox's programs trust that authority, and gives new
 * processes and Python's kernels those variables. `start` takes a `certificate` too. */
#define OP_TRUST "trust"

/* {} -> FRAME_JSON {state: "running" | "paused", cells}; the connection then stays open until the
 * supervisor exits. */
#define OP_WATCH "watch"

/* {} -> {}. The supervisor then exits, which ends the sandbox. It saves nothing,
 * and drops the other calls without an ending. */
#define OP_STOP "stop"

/* {} -> REPORT, once every context that is between cells is saved, and its checkpoint verified.
 * Fails if a save does. Not for a paused sandbox.
 * REPORT = {not_kept: [{context_id?, name, reason}]}; `name` is null where the reason is not about
 * one variable. */
#define OP_CHECKPOINT "checkpoint"

/* {for_copying?, briefly?} -> REPORT. Takes a checkpoint, and gets ready to be frozen: deadlines
 * stand still, and cells that arrive wait. Pausing twice is harmless. With for_copying it saves as
 * `checkpoint` does, or answers {needs_thaw: true} if it is paused and has something to save. It is
 * called off, as is `hibernate`, if the caller leaves first. With `briefly` it waits only a moment
 * for the checkpoint, which then goes on when the sandbox does. */
#define OP_PAUSE "pause"

/* {} -> {} */
#define OP_RESUME "resume"

/* {cause?, ends_more?} -> REPORT. Interrupts running cells, saves as `checkpoint` does, and exits
 * as for `stop`. A cause, in whole sentences, says that no caller asked for this: the next cell of
 * each context that has variables is refused with it. With ends_more, processes or shared memory
 * are lost too, so the default contexts tell of it whether or not they have variables. */
#define OP_HIBERNATE "hibernate"

/* {} -> {busy: bool, connections, last_activity, running: [EXECUTION], cells}. `cells` is how many
 * this supervisor has begun. */
#define OP_ACTIVITY "activity"

/* {} -> {disk_bytes, running_cells} */
#define OP_USAGE "usage"

/* Contexts. ERR_NOT_FOUND for an unknown context_id.
 * CONTEXT = {id, language, cwd, default, state: "dormant" | "starting" | "idle" | "busy",
 * execution_count, connections, last_activity}. A dormant context has no kernel yet; its first use
 * starts one. */

/* {} -> {contexts: [CONTEXT]}, in order of creation. */
#define OP_CONTEXT_LIST "context_list"

/* {context_id?, language?} -> CONTEXT. Without an id: the language's default context. */
#define OP_CONTEXT_GET "context_get"

/* {language?, cwd?, env?} -> CONTEXT, once its kernel is ready. */
#define OP_CONTEXT_CREATE "context_create"

/* {context_id} -> CONTEXT, once the new kernel is ready. Clears variables and the checkpoint. */
#define OP_CONTEXT_RESTART "context_restart"

/* {context_id} -> {} */
#define OP_CONTEXT_INTERRUPT "context_interrupt"

/* {context_id} -> {} */
#define OP_CONTEXT_DELETE "context_delete"

/* {context_id} -> FRAME_DATA..., which together are an .ipynb file; then {}. */
#define OP_NOTEBOOK "notebook"

/* Executions. Events travel in FRAME_DATA as lines of ASCII JSON; a frame may end in mid-line,
 * and the first may be empty.
 * FRAME_ERROR comes only before the first of them.
 * EXECUTION = {id, context_id, language, state: "queued" | "running" | "ok" | "error", code,
 * code_truncated, execution_count?, submitted_at, duration_ms?, error_name?}. */

/* {code, context_id?, language?, env_vars?, timeout_ms?, detach?, execution_id?, table_data?,
 * table_files?} -> FRAME_DATA...; then {}. An execution_id that is known is followed, and not run
 * again. After the {}, the connection takes another call. Closing the connection leaves the cell
 * running, for the server may have been killed. To say that the caller has left, send FRAME_JSON
 * {"op": OP_ABANDON} and then close; that interrupts the cell unless it is detached. */
#define OP_EXECUTE "execute"
#define OP_ABANDON "abandon"

/* {execution_id, after?, attends?, preview?} -> as `execute`, leaving out the first `after` events.
 * A caller that `attends` may abandon the cell. */
#define OP_FOLLOW "follow"

/* {context_id?, state?: "queued" | "running" | "ended", limit?: 100, before?: execution id} ->
 * {executions: [EXECUTION]}: the newest `limit` of them, oldest first. */
#define OP_EXECUTIONS "executions"

/* For a sandbox that has no supervisor, the supervisor's program runs under this name, with the
 * sandbox's folder read-only. It answers one of OP_CONTEXT_LIST, OP_EXECUTIONS, OP_FOLLOW and
 * OP_NOTEBOOK, which also takes `display_names` by language. After the last event so far of an
 * execution that was saved in mid-run, it closes the connection. */
#define READER_PROGRAM "cellbridge-history"
/* In its environment: the id that it is to run as. */
#define READER_UID_VARIABLE "READER_UID"
enum { READER_FD_CONNECTION = 3, READER_FD_FOLDER, READER_FD_COUNT };

/* The calls for Jupyter clients and for rendering are in jupyter_link.h and decoder.h. */
