/* One call of a tool: it finds the sandbox, makes calls there one after another, and gathers what
 * the model will see. It frees itself when it ends. */
#pragma once

#include "ipc/peer.h"
#include "server/mcp/tools.h"
#include "server/mcp/transcript.h"
#include "server/mcp/workspace.h"
#include "server/sandboxes/call.h"

/* What to do with the answer to one call to the sandbox. */
typedef struct {
    sandbox_service service;
    /* Optional: FRAME_JSON and FRAME_DATA. */
    void (*on_frame)(tool_call *call, const frame *f);
    /* FRAME_END. It must take another step or finish the call, which is the default. */
    void (*on_end)(tool_call *call, const frame *f);
    /* Optional: the caller has cancelled. What this sends on call->peer is still delivered. */
    void (*on_cancel)(tool_call *call);
} tool_step;

/* Gets the result of a tools/call, and owns it. */
typedef void (*tool_call_done)(void *data, json_t *result);

struct tool_call {
    json_t *arguments;
    sandbox *sandbox;
    peer *peer; /* of the present step */
    transcript output;
    bool has_failed; /* makes the result a tool error */

    /* Optional, for a transport: the sandbox has been found, and the tool is about to run. */
    void (*on_start)(void *data, const sandbox *s);

    /* For the tool's own use. */
    buffer scratch;
    int64_t bytes_seen;

    /* Private. */
    const tool *tool;
    const tool_step *step;
    int64_t started_us;
    char *saved_path;
    uv_timer_t deadline;
    tool_call_done done;
    void *data;
};

/* For a transport. */

tool_call *tool_call_new(uv_loop_t *loop, const tool *t, json_t *arguments, tool_call_done done,
                         void *data);

/* `done` fires once, perhaps before this returns, and the call must not be used after it. */
void tool_call_start(tool_call *call, scope *sc, workspace where);

/* Interrupts the work. `done` will not fire, and the call must not be used again. */
void tool_call_cancel(tool_call *call);

/* For a tool. */

/* An argument with its length, or the fallback. */
span tool_call_text(const tool_call *call, const char *name, const char *fallback);
int64_t tool_call_timeout_ms(const tool_call *call);

/* Sends request, which it consumes. False if the call has ended instead. */
bool tool_call_step(tool_call *call, const tool_step *step, json_t *request);

/* A step that calls one of init's RPC methods with `message`, which it consumes. */
void tool_call_ask_init(tool_call *call, const tool_step *step, const char *method,
                        json_t *message);

/* The same on the side, with no interest in the answer. */
void tool_call_tell_init(tool_call *call, const char *method, json_t *message);

/* A step that writes a file. */
void tool_call_upload(tool_call *call, const tool_step *step, span path, span content);

/* Each ends the call, with the output so far. */
void tool_call_finish(tool_call *call);
void tool_call_fail(tool_call *call, const error *why);
