#include "init/dispatch.h"

#include "base/alloc.h"
#include "init/commands/process_service.h"
#include "init/desktop.h"
#include "init/dial.h"
#include "init/files/file_service.h"
#include "init/files/transfer.h"
#include "init/files/watch_service.h"
#include "init/listeners.h"
#include "init/processes.h"
#include "init/trust.h"
#include "ipc/spawn.h"
#include "protocol/init.h"
#include "protocol/sandbox_variables.h"

/* Listing and watching recurse once per folder, and a path has room for 2,048 of them. */
enum { STACK_SIZE = MIB };

typedef enum { MESSAGE_NONE, MESSAGE_BYTES, MESSAGE_JSON } message_kind;

typedef struct {
    const char *name;
    init_handler *handler;
    const char *fields; /* those that a MESSAGE_JSON may have, with spaces between */
    message_kind message;
    bool open_to_sandbox;
    /* Runs on the main thread when no other can be had, so that a fork storm can be stopped. */
    bool is_brief;
} operation;

#define PROCESS(method) "process.Process/" method
#define FILESYSTEM(method) "filesystem.Filesystem/" method
#define TAKES(known) .message = MESSAGE_JSON, .fields = (known)
#define TAKES_WATCH TAKES("path recursive includeEntry allowNetworkMounts")

static const operation operations[] = {
    {"spawn", .handler = processes_spawn},
    {"signal", processes_signal, .is_brief = true},
    {"activity", processes_activity, .is_brief = true},
    {"environment", processes_environment, .is_brief = true},
    {"trust", .handler = trust_authority},
    {"sudo", processes_sudo, .open_to_sandbox = true},
    {"dial", dial_port, .is_brief = true},
    {"ports", listeners_list, .is_brief = true},
    {"dial_stream", desktop_dial_stream, .is_brief = true},
    {"desktop", desktop_pass_on, .open_to_sandbox = true},
    {"download", transfer_download, .message = MESSAGE_BYTES},
    {"upload", transfer_upload, .message = MESSAGE_BYTES},
    {PROCESS("Start"), process_service_start, TAKES("process pty tag stdin")},
    {PROCESS("Connect"), process_service_connect, TAKES("process")},
    {PROCESS("List"), process_service_list, TAKES(""), .is_brief = true},
    {PROCESS("SendInput"), process_service_send_input, TAKES("process input")},
    {PROCESS("StreamInput"), process_service_stream_input, .message = MESSAGE_BYTES},
    {PROCESS("CloseStdin"), process_service_close_stdin, TAKES("process")},
    {PROCESS("Update"), process_service_update, TAKES("process pty")},
    {PROCESS("SendSignal"), process_service_send_signal, TAKES("process signal"), .is_brief = true},
    {FILESYSTEM("Stat"), file_service_stat, TAKES("path")},
    {FILESYSTEM("MakeDir"), file_service_make_dir, TAKES("path")},
    {FILESYSTEM("SetMode"), file_service_set_mode, TAKES("path mode")},
    {FILESYSTEM("MakeLink"), file_service_make_link, TAKES("path text")},
    {FILESYSTEM("Move"), file_service_move, TAKES("source destination")},
    {FILESYSTEM("ListDir"), file_service_list_dir, TAKES("path depth")},
    {FILESYSTEM("Remove"), file_service_remove, TAKES("path")},
    {FILESYSTEM("WatchDir"), watch_service_stream, TAKES_WATCH},
    {FILESYSTEM("CreateWatcher"), watch_service_create, TAKES_WATCH},
    {FILESYSTEM("GetWatcherEvents"), watch_service_collect, TAKES("watcherId")},
    {FILESYSTEM("RemoveWatcher"), watch_service_remove, TAKES("watcherId")},
};

static const error no_thread = {ERR_BUSY, "the sandbox is at its limit of processes and threads"};

typedef struct {
    init_call call;
    init_caller caller;
    bool on_main_thread;
} errand;

static const operation *find_operation(const errand *e, error *err)
{
    const char *name = json_get_string(e->call.opening, "op");
    for (size_t i = 0; name && i < ARRAY_LEN(operations); i++) {
        const operation *op = &operations[i];
        if (strcmp(op->name, name) != 0 ||
            (e->caller == INIT_CALLER_SANDBOX && !op->open_to_sandbox))
            continue;
        if (!e->on_main_thread || op->is_brief)
            return op;
        *err = no_thread;
        return NULL;
    }
    error_set(err, ERR_UNSUPPORTED, "this sandbox's init has no operation '%s'", name ? name : "");
    return NULL;
}

static int64_t deadline_of(const json_t *opening)
{
    int64_t timeout_ms = json_get_integer(opening, "timeout_ms", 0);
    return timeout_ms > 0 && timeout_ms <= INIT_MAX_TIMEOUT_MS ? clock_monotonic_ms() + timeout_ms
                                                               : DEADLINE_NEVER;
}

static bool read_message(init_call *call, const operation *op, frame *f, error *err)
{
    if (op->message == MESSAGE_NONE)
        return true;
    if (!frame_receive(call->socket, INIT_MAX_MESSAGE_LEN, f, err))
        return false;
    call->message = f->payload;
    if (op->message == MESSAGE_BYTES)
        return true;
    call->request = json_parse_object(f->payload, err);
    return call->request && init_call_check_fields(call->request, op->fields, err);
}

/* The template's user is the default for the calls that come from the server. */
static const char *user_of(const init_call *call, const operation *op)
{
    const char *named = json_get_string(call->opening, "user");
    bool has_default = op->message != MESSAGE_NONE && !(named && *named) && geteuid() == 0;
    return has_default ? getenv(SANDBOX_VARIABLE_USER) : named;
}

static bool carry_out(errand *e, error *err)
{
    init_call *call = &e->call;
    call->opening = frame_receive_json(call->socket, SPAWN_MAX_REQUEST_LEN, &call->fds, err);
    const operation *op = call->opening ? find_operation(e, err) : NULL;
    call->deadline_ms = deadline_of(call->opening);
    AUTO_FRAME frame message = {0};
    return op && read_message(call, op, &message, err) &&
           account_find(user_of(call, op), &call->user, err) && op->handler(call, err);
}

static void conclude(errand *e, const error *failure)
{
    init_call *call = &e->call;
    init_call_finish(call, failure);
    fd_close(&call->socket);
    fd_list_close(&call->fds);
    json_decref(call->opening);
    json_decref(call->request);
    json_decref(call->result);
    buffer_release(&call->text);
    free(e);
}

static void *serve(void *argument)
{
    error err = {0};
    conclude(argument, carry_out(argument, &err) ? NULL : &err);
    return NULL;
}

void init_dispatch(const init_state *state, int socket, init_caller caller)
{
    errand *e = xalloc(sizeof *e);
    *e = (errand){.call = {.state = state, .socket = socket}, .caller = caller};
    if (init_call_start_thread(serve, e, STACK_SIZE))
        return;
    /* The main thread waits for the bridge to speak, but never for the sandbox. */
    e->on_main_thread = true;
    if (caller == INIT_CALLER_BRIDGE)
        serve(e);
    else
        conclude(e, &no_thread);
}
