#include "supervisor/kernel/kernel_client.h"

#include "base/alloc.h"
#include "base/json_scan.h"
#include "base/log.h"
#include "jupyter/channel_watch.h"
#include "supervisor/kernel/launch.h"

#include <fcntl.h>
#include <signal.h>

enum {
    /* Messages that libzmq takes in ahead of us: enough to batch, and few enough to be large. */
    IOPUB_QUEUE_LIMIT = 64,
    STARTUP_TEXT_BYTES = 700,
    OWN_REQUESTS_REMEMBERED = 8,
    GREETING_RETRY_MS = 20,
    /* libzmq's thread may still be reading what a foreign kernel sent before it died. */
    LAST_WORDS_MS = 50,
};

typedef enum { KERNEL_STARTING, KERNEL_READY, KERNEL_ENDING } kernel_phase;

typedef struct {
    kernel_client *client;
    channel_watch *watch; /* NULL until it is needed */
} channel_slot;

struct kernel_client {
    guest *guest;
    const template_kernel *spec;
    const kernel_client_handlers *handlers;
    void *owner;
    kernel_phase phase;
    bool was_ready;
    bool was_unreachable;
    connection_info connection;
    session *session;
    channel_slot channels[CHANNEL_HEARTBEAT];
    guest_process *process;
    pipes *pipes;
    spool *spool; /* only if native */
    buffer startup_text;
    char own_requests[OWN_REQUESTS_REMEMBERED][SESSION_ID_SIZE];
    size_t own_request_count;
    size_t passed_on_count;
    countdown wait; /* before greeting again, or for last words */
    process_end end;
};

static void on_text(void *owner, bool is_stderr, span text)
{
    kernel_client *k = owner;
    if (!k->was_ready) {
        buffer *kept = &k->startup_text;
        buffer_add(kept, text);
        buffer_consume(kept, kept->len > STARTUP_TEXT_BYTES ? kept->len - STARTUP_TEXT_BYTES : 0);
    } else if (!k->spec->forwards_descriptors) {
        k->handlers->on_text(k->owner, is_stderr, text);
    }
}

/* Whether it is only the stir that one of our own requests made. */
static bool is_own_echo(const kernel_client *k, const message *msg)
{
    if (message_is(msg, "iopub_welcome"))
        return true;
    if (message_is(msg, "stream") || !*message_parent_id(msg))
        return false;
    for (size_t i = 0; i < OWN_REQUESTS_REMEMBERED; i++) {
        if (strcmp(message_parent_id(msg), k->own_requests[i]) == 0)
            return !message_is(msg, "display_data");
    }
    return false;
}

static void greet(void *owner)
{
    kernel_client_request(owner, CHANNEL_SHELL, "kernel_info_request", NULL, NULL);
}

static void become_ready(kernel_client *k)
{
    kernel_client_flush_text(k);
    countdown_stop(&k->wait);
    k->phase = KERNEL_READY;
    k->was_ready = true;
    buffer_release(&k->startup_text);
    kernel_client_run_silently(k, k->spec->startup_code);
    k->handlers->on_ready(k->owner);
}

static void pass_on_iopub(void *owner, const message *msg)
{
    kernel_client *k = owner;
    k->handlers->on_message(k->owner, CHANNEL_IOPUB, msg);
}

static void take_iopub(void *owner, message *msg)
{
    kernel_client *k = owner;
    /* A native kernel greets its subscriber. Any other is ready once it answers where we
     * hear it. */
    if (k->phase == KERNEL_STARTING && (k->spec->native || *message_parent_id(msg)))
        become_ready(k);
    if (k->was_ready && !is_own_echo(k, msg))
        message_split(msg, pass_on_iopub, k);
    message_free(msg);
}

static void on_channel_message(void *data, message *msg)
{
    channel_slot *slot = data;
    kernel_client *k = slot->client;
    channel_kind kind = (channel_kind)(slot - k->channels);
    if (kind == CHANNEL_IOPUB) {
        if (k->spool)
            spool_acknowledge(k->spool, msg);
        take_iopub(k, msg);
        return;
    }
    if (k->phase == KERNEL_STARTING)
        countdown_start(&k->wait, guest_clock(k->guest), GREETING_RETRY_MS, greet, k);
    else if (k->was_ready)
        k->handlers->on_message(k->owner, kind, msg);
    message_free(msg);
}

static bool open_channel(kernel_client *k, channel_kind kind, error *err)
{
    channel_slot *slot = &k->channels[kind];
    if (slot->watch)
        return true;
    transport *t = guest_transport(k->guest, err);
    channel_options options = {.identity = "cellbridge",
                               .queue_limit = kind == CHANNEL_IOPUB ? IOPUB_QUEUE_LIMIT : 0};
    channel *ch = t ? channel_connect(t, k->session, &k->connection, kind, &options, err) : NULL;
    if (!ch)
        return false;
    slot->client = k;
    slot->watch = channel_watch_new(guest_loop(k->guest), &ch, on_channel_message, slot);
    return true;
}

static void close_channels(kernel_client *k)
{
    for (size_t i = 0; i < ARRAY_LEN(k->channels); i++)
        channel_watch_free(TAKE(k->channels[i].watch));
}

static void report_exit(void *owner)
{
    kernel_client *k = owner;
    close_channels(k);
    if (k->spool)
        spool_recover(k->spool, take_iopub, k);
    pipes_drain(k->pipes);
    process_end end = k->end;
    k->handlers->on_exit(k->owner, &end);
}

static void begin_ending(kernel_client *k, const process_end *end, int64_t wait_ms)
{
    k->phase = KERNEL_ENDING;
    k->end = *end;
    guest_process_free(TAKE(k->process));
    countdown_start(&k->wait, guest_clock(k->guest), wait_ms, report_exit, k);
}

static void on_process_end(void *owner, const process_end *end)
{
    kernel_client *k = owner;
    begin_ending(k, end, k->spool || !k->was_ready ? 0 : LAST_WORDS_MS);
}

void kernel_client_kill(kernel_client *k)
{
    if (k->phase != KERNEL_ENDING)
        begin_ending(k, &(process_end){.kind = PROCESS_SIGNALED, .number = SIGKILL}, LAST_WORDS_MS);
}

static bool spawn(kernel_client *k, const kernel_client_options *options, error *err)
{
    AUTO_FD_LIST fd_list fds = {{fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), -1, -1}, 3};
    if (fds.fds[0] < 0)
        return error_errno(err, errno, "give the kernel an empty input");
    k->pipes = pipes_new(&fds.fds[1], on_text, k, err);
    if (!k->pipes)
        return false;
    if (k->spec->native) {
        k->spool = spool_new(err);
        if (!k->spool || !launch_add_bridged_fds(&k->connection, k->pipes, k->spool, &fds, err))
            return false;
    }
    AUTO_JSON json_t *request =
        launch_request(k->guest, k->spec, &k->connection, options->name, options->cwd);
    json_object_update(json_object_get(request, "env"), options->env);
    k->process = *options->branch.text
                     ? guest_process_start_from_branch(k->guest, request, &fds, &options->branch,
                                                       on_process_end, k, err)
                     : guest_process_start(k->guest, request, &fds, k->spec->from_zygote,
                                           on_process_end, k, err);
    return k->process != NULL;
}

/* The process comes first: it takes longest, and the rest overlaps with it. */
static bool start(kernel_client *k, const kernel_client_options *options, error *err)
{
    if (!launch_pick_connection(k->spec, &k->connection, err) || !spawn(k, options, err))
        return false;
    k->session = session_new(k->connection.key);
    if (!open_channel(k, CHANNEL_IOPUB, err) || !open_channel(k, CHANNEL_SHELL, err))
        return false;
    if (k->spec->native)
        return true;
    pipes_watch(k->pipes, guest_loop(k->guest));
    greet(k);
    /* Some of these kernels prompt even when told not to, and would then wait for ever. */
    return open_channel(k, CHANNEL_STDIN, err);
}

kernel_client *kernel_client_new(guest *g, const kernel_client_options *options,
                                 const kernel_client_handlers *handlers, void *owner, error *err)
{
    kernel_client *k = xalloc(sizeof *k);
    *k = (kernel_client){.guest = g, .spec = options->spec, .handlers = handlers, .owner = owner};
    if (start(k, options, err))
        return k;
    kernel_client_free(k);
    return NULL;
}

void kernel_client_free(kernel_client *k)
{
    if (!k)
        return;
    guest_process_free(k->process);
    countdown_stop(&k->wait);
    close_channels(k);
    session_free(k->session);
    spool_free(k->spool);
    pipes_free(k->pipes);
    buffer_release(&k->startup_text);
    free(k);
}

void kernel_client_replace(kernel_client **k, kernel_client **successor)
{
    (*successor)->handlers = (*k)->handlers;
    (*successor)->owner = (*k)->owner;
    kernel_client_free(*k);
    *k = TAKE(*successor);
}

size_t kernel_client_sent_count(const kernel_client *k)
{
    return k->own_request_count + k->passed_on_count;
}

static channel *sender(kernel_client *k, channel_kind kind, error *err)
{
    return open_channel(k, kind, err) ? channel_watch_sender(k->channels[kind].watch) : NULL;
}

/* Two clients may send the same bytes, and a kernel would drop the second as a replay. */
static void number_metadata(kernel_client *k, span metadata, buffer *out)
{
    json_scan scan = json_scan_begin(metadata);
    span members = json_scan_enter(&scan, '{') ? scan.rest : SPAN("}");
    json_slice key;
    buffer_printf(out, "{\"cellbridge_turn\":%zu%s", ++k->passed_on_count,
                  scan.at_first && json_scan_next_member(&scan, &key) ? "," : "");
    buffer_add(out, members);
}

bool kernel_client_send(kernel_client *k, channel_kind kind, const message *msg, error *err)
{
    message_parts parts = *message_get_parts(msg);
    AUTO_BUFFER buffer metadata = {0};
    number_metadata(k, parts.metadata, &metadata);
    parts.metadata = buffer_span(&metadata);
    parts.route_count = 0;
    channel *ch = sender(k, kind, err);
    return ch && channel_send(ch, &parts, err);
}

bool kernel_client_request(kernel_client *k, channel_kind kind, const char *type,
                           const json_t *content, char id[SESSION_ID_SIZE])
{
    AUTO_BUFFER buffer text = {0};
    if (content)
        json_write(&text, content);
    char *own_id = k->own_requests[k->own_request_count++ % OWN_REQUESTS_REMEMBERED];
    error err;
    channel *ch = sender(k, kind, &err);
    if (!ch || !channel_send_new(ch, type, &(message_parts){.content = buffer_span(&text)}, own_id,
                                 &err)) {
        /* Once, as a kernel can make us send as often as it likes. */
        if (!TAKE_VALUE(k->was_unreachable, true))
            log_warning("kernel_not_reached", "request", type, "cause", err.message);
        return false;
    }
    if (id)
        memcpy(id, own_id, SESSION_ID_SIZE);
    return true;
}

void kernel_client_run_silently(kernel_client *k, const char *code)
{
    if (!code)
        return;
    AUTO_JSON json_t *content =
        json_pack("{ss sb sb s{} sb sb}", "code", code, "silent", true, "store_history", false,
                  "user_expressions", "allow_stdin", false, "stop_on_error", false);
    kernel_client_request(k, CHANNEL_SHELL, "execute_request", content, NULL);
}

void kernel_client_open_stdin(kernel_client *k)
{
    error err;
    if (!open_channel(k, CHANNEL_STDIN, &err))
        log_warning("kernel_not_reached", "request", "stdin", "cause", err.message);
}

void kernel_client_flush_text(kernel_client *k)
{
    if (!k->spec->native)
        pipes_drain(k->pipes);
}

bool kernel_client_interrupt(kernel_client *k)
{
    if (k->phase != KERNEL_READY)
        return false;
    if (k->spec->native || k->spec->interrupt_by_message)
        return kernel_client_request(k, CHANNEL_CONTROL, "interrupt_request", NULL, NULL);
    guest_process_signal_group(k->process, SIGINT);
    return false;
}

span kernel_client_startup_text(const kernel_client *k)
{
    return buffer_span(&k->startup_text);
}
