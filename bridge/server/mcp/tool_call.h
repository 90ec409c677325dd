/* One call of a tool: it finds the sandbox, makes calls there one after another, and gathers what
 * the model will see. It frees itself when it ends. */
#pragma once

#include "ipc/peer.h"
#include "server/mcp/tools.h"
#include "server/mcp/workspace.h"
#include "server/rendering/renderer.h"
#include "server/sandboxes/call.h"
#include "server/sandboxes/cell_progress.h"
#include "server/sandboxes/command_progress.h"

/* What to do with the answer to one call to the sandbox. */
typedef struct {
    sandbox_service service;
    /* Optional: FRAME_JSON and FRAME_DATA. */
    void (*on_frame)(tool_call *call, const frame *f);
    /* FRAME_END. It must take another step or finish the call, which is the default. */
    void (*on_end)(tool_call *call, const frame *f);
    /* Optional: the caller has cancelled. What this sends on call->peer is still delivered. */
    void (*on_cancel)(tool_call *call);
    /* Optional: the sandbox has slept, and its processes go on. It takes a step that follows the
     * work again, or finishes the call. Until then call->peer is NULL. */
    void (*on_wake)(tool_call *call);
} tool_step;

typedef struct {
    /* Gets the result, and owns it. Only a call that serves resources can get an error instead. */
    void (*done)(void *data, json_t *result, const error *err);
    /* The call has found its sandbox. */
    void (*on_sandbox)(void *data, const sandbox *s);
    /* Appends a URL from which the file can be downloaded until that time. */
    void (*add_link)(void *data, const sandbox *s, const char *path, int64_t expiry_s, buffer *out);
} tool_transport;

struct tool_call {
    const tool *tool;
    json_t *arguments;
    sandbox *sandbox;
    const tool_step *step;
    peer *peer; /* of that step */
    rendering *output;
    bool has_failed;     /* makes the result a tool error */
    json_t *shared_file; /* a list of one path, to be named as a resource; or NULL */
    const tool_transport *transport;
    void *data; /* the transport's */

    /* For the tool's own use. */
    buffer scratch;
    int64_t bytes_seen;
    command_progress command;
    cell_progress cell;

    /* Private. */
    renderer *renderer;
    void (*after_rendering)(tool_call *call);
    int64_t started_us;
    bool issues_handle;
    bool links_resources;
    char *saved_path;
    uv_timer_t deadline; /* during a sleep, it looks for the wake instead */
    uint64_t time_left_ms;
    unsigned boots;
    unsigned vain_attempts; /* see wake_check */
};

/* For a transport. */

/* links_resources says that the client's revision has resource links. */
tool_call *tool_call_new(uv_loop_t *loop, const tool *t, json_t *arguments, bool links_resources,
                         const tool_transport *transport, void *data);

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

/* A step that reads a file. */
void tool_call_download(tool_call *call, const tool_step *step, span path);

/* A step that writes a file. */
void tool_call_upload(tool_call *call, const tool_step *step, span path, span content);

/* Adds events to the output. While the decoder is behind, the present step is held back. `then`,
 * if not NULL, runs once they have been added, and must end the call. */
void tool_call_render(tool_call *call, span events, void (*then)(tool_call *call));

/* Ends the call with a result of its own, which it consumes. */
void tool_call_answer(tool_call *call, json_t *result);

/* Each ends the call, with the output so far. */
void tool_call_finish(tool_call *call);
void tool_call_fail(tool_call *call, const error *why);
