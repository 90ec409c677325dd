/* Starts the decoder in the sandbox, on the caller's connection: see protocol/decoder.h. */
#include "base/alloc.h"
#include "protocol/decoder.h"
#include "supervisor/call.h"
#include "supervisor/guest/guest_process.h"

#include <fcntl.h>
#include <signal.h>

typedef struct {
    peer *caller; /* paused, and kept only to say how the decoder ended */
    guest_process *process;
} decoding;

static void on_end(void *owner, const process_end *end)
{
    AUTO_FREE decoding *d = owner;
    error err = end->why;
    int signal_number = end->kind == PROCESS_SIGNALED ? end->number : 0;
    if (signal_number == SIGALRM)
        error_format(&err, ERR_TIMEOUT, "decoding it took over %d s", DECODER_TIMEOUT_S);
    else if (signal_number == SIGKILL)
        error_format(&err, ERR_TOO_LARGE, "the decoder was killed, probably for want of memory");
    else if (end->kind != PROCESS_NOT_STARTED)
        error_format(&err, ERR_INTERNAL, "the decoder failed on it");
    if (end->kind != PROCESS_EXITED || end->number != 0)
        peer_send_error(d->caller, &err);
    peer_free(d->caller);
    guest_process_free(d->process);
}

static void decode(call *c)
{
    static const peer_handlers never_called = {0};
    guest *g = call_guest(c);
    decoding *d = xalloc(sizeof *d);
    d->caller = call_take_peer(c);
    peer_set_handlers(d->caller, &never_called, d);
    peer_pause(d->caller);

    AUTO_JSON json_t *request =
        json_pack("{s:s, s:[s], s:{s:s}, s:s}", "op", "spawn", "argv", DECODER_PROGRAM, "env",
                  "HOME", "/nonexistent", "cwd", "/");
    fd_list fds = {{fcntl(peer_socket(d->caller), F_DUPFD_CLOEXEC, 0)}, 1};
    process_end end = {.kind = PROCESS_NOT_STARTED};
    d->process = guest_process_start(g, request, &fds, false, on_end, d, &end.why);
    if (!d->process)
        on_end(d, &end);
}
SUPERVISOR_OP(OP_DECODE, decode);
