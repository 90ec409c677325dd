#include "supervisor/kernel/pipes.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "ipc/fd_list.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A drain takes all that the largest pipe can hold, and no more from a writer that goes on. */
enum { READ_BYTES = 64 * 1024, READS_PER_DRAIN = 17 };

typedef struct {
    pipes *pipes;
    int fd;
    uv_poll_t *poll;
    buffer text; /* between reads, the start of a character */
} pipe_end;

struct pipes {
    pipe_end ends[2];
    fd_list detour; /* a pipe that is empty between reads */
    pipes_text_fn *on_text;
    void *owner;
};

pipes *pipes_new(int write_fds[2], pipes_text_fn *on_text, void *owner, error *err)
{
    pipes *p = xalloc(sizeof *p);
    *p = (pipes){{{.pipes = p, .fd = -1}, {.pipes = p, .fd = -1}}, {{-1, -1}, 2}, on_text, owner};
    bool has_detour = pipe2(p->detour.fds, O_CLOEXEC) == 0;
    for (int i = 0; i < 2; i++) {
        int fds[2];
        if (!has_detour || pipe2(fds, O_CLOEXEC) < 0) {
            error_format_errno(err, errno, "make a kernel's pipes");
            if (i > 0)
                fd_close(&write_fds[0]);
            pipes_free(p);
            return NULL;
        }
        /* Opening /dev/stdout checks this mode, and the sandbox's user is not the owner. */
        fchmod(fds[0], 0666);
        p->ends[i].fd = fds[0];
        write_fds[i] = fds[1];
    }
    return p;
}

static void stop_watching(pipe_end *end)
{
    if (end->poll)
        uv_close((uv_handle_t *)TAKE(end->poll), (uv_close_cb)free);
}

void pipes_free(pipes *p)
{
    if (!p)
        return;
    for (int i = 0; i < 2; i++) {
        stop_watching(&p->ends[i]);
        fd_close(&p->ends[i].fd);
        buffer_release(&p->ends[i].text);
    }
    fd_list_close(&p->detour);
    free(p);
}

int pipes_read_fd(const pipes *p, bool is_stderr)
{
    return p->ends[is_stderr].fd;
}

/* A kernel may share the descriptor, and so could clear O_NONBLOCK. It cannot undo splice's flag.
 * gVisor has no vmsplice, which would spare the second pipe. */
static ssize_t read_without_waiting(const pipe_end *end, char *room)
{
    const int *detour = end->pipes->detour.fds;
    ssize_t moved = splice(end->fd, NULL, detour[1], NULL, READ_BYTES, SPLICE_F_NONBLOCK);
    return moved > 0 ? read(detour[0], room, READ_BYTES) : moved;
}

/* True if there may be more. */
static bool read_once(pipe_end *end)
{
    ssize_t got = read_without_waiting(end, buffer_reserve(&end->text, READ_BYTES));
    bool has_ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    end->text.len += got > 0 ? (size_t)got : 0;
    span text = buffer_span(&end->text);
    span whole = has_ended ? text : span_head(text, utf8_whole_len(text));
    if (whole.len > 0)
        end->pipes->on_text(end->pipes->owner, end == &end->pipes->ends[1], whole);
    buffer_consume(&end->text, whole.len);
    if (has_ended)
        stop_watching(end);
    return got > 0;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    read_once(poll->data);
}

void pipes_watch(pipes *p, uv_loop_t *loop)
{
    for (pipe_end *end = p->ends; end < p->ends + 2; end++) {
        AUTO_FREE uv_poll_t *poll = xalloc(sizeof *poll);
        if (uv_poll_init(loop, poll, end->fd) < 0)
            continue;
        poll->data = end;
        uv_poll_start(poll, UV_READABLE, on_readable);
        end->poll = TAKE(poll);
    }
}

void pipes_drain(pipes *p)
{
    for (pipe_end *end = p->ends; end < p->ends + 2; end++) {
        int reads = 0;
        while (reads < READS_PER_DRAIN && read_once(end))
            reads++;
    }
}
