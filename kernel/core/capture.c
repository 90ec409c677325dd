#include "core/capture.h"

#include "base/alloc.h"
#include "jupyter/spool.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

typedef struct {
    int read_fd;
    int write_fd;    /* keeps the pipe from hanging up when a cell closes its descriptor */
    int original_fd; /* -1 when bridged */
} captured_stream;

struct capture {
    int epoll_fd;
    captured_stream streams[STREAM_COUNT];
};

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static bool adopt_pipe(captured_stream *s, stream_kind stream)
{
    s->read_fd = stream == STREAM_STDOUT ? BRIDGED_STDOUT_READ_FD : BRIDGED_STDERR_READ_FD;
    s->write_fd = duplicate(stream_fd(stream));
    return s->write_fd >= 0;
}

static bool make_pipe(captured_stream *s, stream_kind stream)
{
    int ends[2];
    s->original_fd = duplicate(stream_fd(stream));
    if (s->original_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return false;
    s->read_fd = ends[0];
    s->write_fd = ends[1];
    return dup2(s->write_fd, stream_fd(stream)) >= 0;
}

capture *capture_new(bool bridged, error *err)
{
    /* As `python -u` does: what a native library holds back would come out of order, and would be
     * lost in a crash. */
    fflush(stdout);
    setvbuf(stdout, NULL, _IONBF, 0);

    capture *c = xalloc(sizeof *c);
    c->streams[STREAM_STDOUT] = c->streams[STREAM_STDERR] = (captured_stream){-1, -1, -1};
    c->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        captured_stream *s = &c->streams[stream];
        struct epoll_event readable = {.events = EPOLLIN, .data.u32 = (uint32_t)stream};
        if (c->epoll_fd < 0 || !(bridged ? adopt_pipe : make_pipe)(s, stream) ||
            epoll_ctl(c->epoll_fd, EPOLL_CTL_ADD, s->read_fd, &readable) < 0) {
            error_errno(err, errno, "capture descriptor %d", stream_fd(stream));
            capture_free(c);
            return NULL;
        }
    }
    return c;
}

void capture_free(capture *c)
{
    if (!c)
        return;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        captured_stream *s = &c->streams[stream];
        if (s->original_fd >= 0)
            dup2(s->original_fd, stream_fd(stream));
        fd_close(&s->original_fd);
        fd_close(&s->read_fd);
        fd_close(&s->write_fd);
    }
    fd_close(&c->epoll_fd);
    free(c);
}

void capture_repair(const capture *c)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int write_fd = c->streams[stream].write_fd;
        int flags = fcntl(stream_fd(stream), F_GETFL);
        if (flags < 0)
            dup2(write_fd, stream_fd(stream));
        if (flags < 0 || flags & O_NONBLOCK)
            fcntl(write_fd, F_SETFL, 0);
    }
}

int capture_ready_fd(const capture *c)
{
    return c->epoll_fd;
}

int capture_log_fd(const capture *c)
{
    return c->streams[STREAM_STDERR].original_fd;
}

size_t capture_pending(const capture *c, captured_bytes pending[STREAM_COUNT])
{
    /* This runs before every write, and epoll answers an empty list faster than poll does.
     * The C library's wrapper would add a third to that, for thread cancellation. */
    struct epoll_event ready[STREAM_COUNT];
    long ready_count = syscall(SYS_epoll_pwait, c->epoll_fd, ready, STREAM_COUNT, 0, NULL, 0);
    size_t count = 0;
    for (long i = 0; i < ready_count; i++) {
        stream_kind stream = ready[i].data.u32;
        int fd = c->streams[stream].read_fd;
        int len = 0;
        if (ioctl(fd, FIONREAD, &len) == 0 && len > 0)
            pending[count++] = (captured_bytes){stream, fd, (size_t)len};
    }
    return count;
}
