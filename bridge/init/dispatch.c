#include "init/dispatch.h"

#include "base/alloc.h"
#include "init/commands/process_service.h"
#include "init/files/file_service.h"
#include "init/files/transfer.h"
#include "init/files/watch_service.h"
#include "init/processes.h"
#include "init/protocol.h"
#include "ipc/spawn.h"

#include <pthread.h>

enum { STACK_SIZE = 512 * KIB };

typedef enum { MESSAGE_NONE, MESSAGE_BYTES, MESSAGE_JSON } message_kind;

typedef struct {
    const char *name;
    init_handler *handler;
    message_kind message;
    const char *fields; /* those that a MESSAGE_JSON may have, with spaces between */
    bool open_to_sandbox;
} operation;

#define PROCESS(method, function, known)                                                           \
    {                                                                                              \
        "process.Process/" method, function, MESSAGE_JSON, known, false                            \
    }
#define FILESYSTEM(method, function, known)                                                        \
    {                                                                                              \
        "filesystem.Filesystem/" method, function, MESSAGE_JSON, known, false                      \
    }
#define WATCH_FIELDS "path recursive includeEntry allowNetworkMounts"

static const operation operations[] = {
    {"spawn", .handler = processes_spawn},
    {"signal", .handler = processes_signal},
    {"activity", .handler = processes_activity},
    {"sudo", .handler = processes_sudo, .open_to_sandbox = true},
    {"download", transfer_download, .message = MESSAGE_BYTES},
    {"upload", transfer_upload, .message = MESSAGE_BYTES},
    PROCESS("Start", process_service_start, "process pty tag stdin"),
    PROCESS("Connect", process_service_connect, "process"),
    PROCESS("List", process_service_list, ""),
    PROCESS("SendInput", process_service_send_input, "process input"),
    {"process.Process/StreamInput", process_service_stream_input, .message = MESSAGE_BYTES},
    PROCESS("CloseStdin", process_service_close_stdin, "process"),
    PROCESS("Update", process_service_update, "process pty"),
    PROCESS("SendSignal", process_service_send_signal, "process signal"),
    FILESYSTEM("Stat", file_service_stat, "path"),
    FILESYSTEM("MakeDir", file_service_make_dir, "path"),
    FILESYSTEM("Move", file_service_move, "source destination"),
    FILESYSTEM("ListDir", file_service_list_dir, "path depth"),
    FILESYSTEM("Remove", file_service_remove, "path"),
    FILESYSTEM("WatchDir", watch_service_stream, WATCH_FIELDS),
    FILESYSTEM("CreateWatcher", watch_service_create, WATCH_FIELDS),
    FILESYSTEM("GetWatcherEvents", watch_service_collect, "watcherId"),
    FILESYSTEM("RemoveWatcher", watch_service_remove, "watcherId"),
};

typedef struct {
    init_call call;
    init_caller caller;
} errand;

static const operation *find_operation(const errand *e, error *err)
{
    const char *name = json_get_string(e->call.opening, "op");
    for (size_t i = 0; name && i < ARRAY_LEN(operations); i++) {
        const operation *op = &operations[i];
        if (strcmp(op->name, name) == 0 && (e->caller == INIT_CALLER_BRIDGE || op->open_to_sandbox))
            return op;
    }
    error_set(err, ERR_UNSUPPORTED, "this sandbox's init has no operation '%s'", name ? name : "");
    return NULL;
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

static bool carry_out(errand *e, error *err)
{
    init_call *call = &e->call;
    call->opening = frame_receive_json(call->socket, SPAWN_MAX_REQUEST_LEN, &call->fds, err);
    const operation *op = call->opening ? find_operation(e, err) : NULL;
    int64_t timeout_ms = json_get_integer(call->opening, "timeout_ms", 0);
    call->deadline_ms = op && op->message != MESSAGE_NONE && timeout_ms > 0
                            ? clock_monotonic_ms() + timeout_ms
                            : DEADLINE_NEVER;
    AUTO_FRAME frame message = {0};
    return op && read_message(call, op, &message, err) &&
           account_find(json_get_string(call->opening, "user"), &call->user, err) &&
           op->handler(call, err);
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
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, serve, e) != 0)
        conclude(e, &(error){ERR_BUSY, "the sandbox is at its limit of processes and threads"});
    pthread_attr_destroy(&attributes);
}
