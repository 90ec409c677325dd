#include "supervisor/guest/guest_process.h"

#include "base/alloc.h"
#include "ipc/peer.h"

#include <signal.h>

enum { MAX_ANSWER_BYTES = 8 * 1024, ORPHAN_WAIT_MS = 120 * 1000 };

struct guest_process {
    guest *guest;
    process_end_fn *on_end; /* NULL once the owner has let go */
    void *owner;
    peer *call;
    /* Kept while the zygote is being asked, so that init can be asked instead. */
    json_t *request;
    fd_list fds;
    int64_t pid; /* inside the sandbox; 0 until it is known */
    int pidfd;
    uv_poll_t *exit_poll; /* only if the call broke off before the process ended */
    countdown orphan_wait;
};

static void drop_request(guest_process *p)
{
    json_decref(TAKE(p->request));
    fd_list_close(&p->fds);
}

static void close_exit_poll(guest_process *p)
{
    if (p->exit_poll)
        uv_close((uv_handle_t *)TAKE(p->exit_poll), (uv_close_cb)free);
}

static void destroy(void *owner)
{
    guest_process *p = owner;
    if (p->pidfd >= 0)
        process_signal(p->pidfd, SIGKILL);
    guest_process_signal_group(p, SIGKILL);
    countdown_stop(&p->orphan_wait);
    close_exit_poll(p);
    fd_close(&p->pidfd);
    peer_free(p->call);
    drop_request(p);
    free(p);
}

static void report(guest_process *p, const process_end *end)
{
    peer_free(TAKE(p->call));
    close_exit_poll(p);
    drop_request(p);
    if (p->on_end)
        p->on_end(p->owner, end);
    else
        destroy(p);
}

static void on_started(guest_process *p, frame *f)
{
    AUTO_JSON json_t *answer = frame_json(f, NULL);
    int64_t pid = json_get_integer(answer, "pid", 0);
    if (p->pid || pid < 2)
        return;
    p->pid = pid;
    p->pidfd = f->fds.count > 0 ? TAKE_FD(f->fds.fds[0]) : -1;
    drop_request(p);
    if (!p->on_end)
        destroy(p);
}

static process_end read_result(const frame *f)
{
    AUTO_JSON json_t *result = frame_json(f, NULL);
    int64_t signal_number = json_get_integer(result, "signal", 0);
    int64_t exit_code = json_get_integer(result, "exit_code", -1);
    if (signal_number > 0 && signal_number < NSIG)
        return (process_end){.kind = PROCESS_SIGNALED, .number = (int)signal_number};
    if (exit_code >= 0 && exit_code <= UINT8_MAX)
        return (process_end){.kind = PROCESS_EXITED, .number = (int)exit_code};
    return (process_end){.kind = PROCESS_VANISHED};
}

static void on_frame(void *owner, frame *f)
{
    guest_process *p = owner;
    process_end end = {.kind = PROCESS_NOT_STARTED};
    switch (f->kind) {
    case FRAME_JSON:
        on_started(p, f);
        return;
    case FRAME_ERROR:
        frame_error(f, &end.why);
        break;
    case FRAME_DATA: /* a callee that sends these could go on for ever */
    case FRAME_END:
        end = read_result(f);
        break;
    }
    report(p, &end);
}

static void on_pidfd_ready(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    report(poll->data, &(process_end){.kind = PROCESS_VANISHED});
}

static bool watch_pidfd(guest_process *p)
{
    AUTO_FREE uv_poll_t *poll = xalloc(sizeof *poll);
    if (p->pidfd < 0 || uv_poll_init(guest_loop(p->guest), poll, p->pidfd) < 0)
        return false;
    poll->data = p;
    uv_poll_start(poll, UV_READABLE, on_pidfd_ready);
    p->exit_poll = TAKE(poll);
    return true;
}

static bool ask_init(guest_process *p, error *err);

static void on_close(void *owner, const error *why)
{
    guest_process *p = owner;
    peer_free(TAKE(p->call));
    process_end end = {.kind = p->pid ? PROCESS_VANISHED : PROCESS_NOT_STARTED, .why = *why};
    bool goes_on = p->pid ? watch_pidfd(p) : p->request && p->on_end && ask_init(p, &end.why);
    if (!goes_on)
        report(p, &end);
}

static bool ask(guest_process *p, int connection, error *err)
{
    static const peer_handlers handlers = {.on_frame = on_frame,
                                           .on_close = on_close,
                                           .max_frame_len = MAX_ANSWER_BYTES,
                                           .accepts_fds = true};
    if (connection < 0)
        return false;
    p->call = peer_new(guest_loop(p->guest), connection, &handlers, p);
    if (peer_send_fds(p->call, FRAME_JSON, p->request, &p->fds, err))
        return true;
    peer_free(TAKE(p->call));
    return false;
}

static bool ask_init(guest_process *p, error *err)
{
    bool asked = ask(p, guest_connect_init(err), err);
    drop_request(p);
    return asked;
}

static guest_process *process_new(guest *g, json_t *request, fd_list *fds, process_end_fn *on_end,
                                  void *owner)
{
    guest_process *p = xalloc(sizeof *p);
    *p = (guest_process){.guest = g,
                         .on_end = on_end,
                         .owner = owner,
                         .request = json_incref(request),
                         .fds = *fds,
                         .pidfd = -1};
    fds->count = 0;
    return p;
}

guest_process *guest_process_start_from_branch(guest *g, json_t *request, fd_list *fds,
                                               const branch_key *key, process_end_fn *on_end,
                                               void *owner, error *err)
{
    guest_process *p = process_new(g, request, fds, on_end, owner);
    bool asked = ask(p, shim_link_fork_branch(guest_shim(g), key), err);
    drop_request(p);
    if (asked)
        return p;
    destroy(p);
    error_format(err, ERR_UNAVAILABLE, "the zygote's branches cannot be reached");
    return NULL;
}

guest_process *guest_process_start(guest *g, json_t *request, fd_list *fds, bool from_zygote,
                                   process_end_fn *on_end, void *owner, error *err)
{
    guest_process *p = process_new(g, request, fds, on_end, owner);
    if ((from_zygote && ask(p, shim_link_fork_kernel(guest_shim(g)), err)) || ask_init(p, err))
        return p;
    destroy(p);
    return NULL;
}

void guest_process_free(guest_process *p)
{
    if (!p)
        return;
    p->on_end = NULL;
    if (p->call && !p->pid)
        countdown_start(&p->orphan_wait, guest_clock(p->guest), ORPHAN_WAIT_MS, destroy, p);
    else
        destroy(p);
}

void guest_process_signal_group(const guest_process *p, int signal_number)
{
    if (p->pid)
        guest_signal_group(p->pid, signal_number);
}
