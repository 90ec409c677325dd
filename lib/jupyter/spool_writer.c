/* Records are appended, and the spool starts over whenever all of them are acknowledged. So an
 * ordinary kernel only ever touches its first page. */
#include "jupyter/spool_writer.h"

#include "base/alloc.h"
#include "jupyter/spool.h"
#include "jupyter/spool_format.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { RECORD_MAX_LEN = SPOOL_SIZE / 2 };

struct spool_writer {
    int fd;
    spool_header *shared;
    bool has_reader;
    uint64_t sequence; /* of the last message */
    size_t record_start;
    size_t body_start;
    void (*send_all)(void *data);
    void *data;
};

static int make_unread_spool(error *err)
{
    spool *own = spool_new(err);
    if (!own)
        return -1;
    int fd = fcntl(spool_fd(own), F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        error_errno(err, errno, "keep an output spool");
    spool_free(own);
    return fd;
}

spool_writer *spool_writer_new(int fd, error *err)
{
    AUTO_FD int owned = fd >= 0 ? fd : make_unread_spool(err);
    if (owned < 0)
        return NULL;
    spool_header *shared = mmap(NULL, SPOOL_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, owned, 0);
    if (shared == MAP_FAILED) {
        error_errno(err, errno, "map the output spool");
        return NULL;
    }
    if (shared->version != SPOOL_VERSION) {
        error_set(err, ERR_UNSUPPORTED, "the output spool has version %u; this kernel writes %d",
                  shared->version, SPOOL_VERSION);
        munmap(shared, SPOOL_SIZE);
        return NULL;
    }
    madvise(shared, SPOOL_SIZE, MADV_DONTFORK);
    spool_writer *w = xalloc(sizeof *w);
    *w = (spool_writer){.fd = TAKE_FD(owned), .shared = shared, .has_reader = fd >= 0};
    return w;
}

void spool_writer_free(spool_writer *w)
{
    if (!w)
        return;
    munmap(w->shared, SPOOL_SIZE);
    fd_close(&w->fd);
    free(w);
}

void spool_writer_before_waiting(spool_writer *w, void (*send_all)(void *data), void *data)
{
    w->send_all = send_all;
    w->data = data;
}

static bool all_acknowledged(const spool_writer *w)
{
    return w->shared->acknowledged >= w->sequence;
}

void spool_writer_await(spool_writer *w)
{
    if (w->send_all)
        w->send_all(w->data);
    while (!all_acknowledged(w)) {
        w->shared->writer_waits = 1;
        if (!all_acknowledged(w))
            syscall(SYS_futex, &w->shared->writer_waits, FUTEX_WAIT, 1, NULL, NULL, 0);
    }
}

static uint64_t take_number(spool_writer *w)
{
    return w->has_reader ? ++w->sequence : 0;
}

static char *address(const spool_writer *w, size_t offset)
{
    return (char *)w->shared + offset;
}

static size_t end(const spool_writer *w)
{
    return (size_t)atomic_load_explicit(&w->shared->end, memory_order_relaxed);
}

/* Bytes count only once `end` has passed them. */
static void commit(spool_writer *w, size_t offset)
{
    atomic_store_explicit(&w->shared->end, (int64_t)offset, memory_order_release);
}

static size_t put(spool_writer *w, size_t offset, span bytes)
{
    if (bytes.len)
        memcpy(address(w, offset), bytes.data, bytes.len);
    return offset + bytes.len;
}

/* Writes all but the body of a record, where `body_room` more bytes fit. */
static void start_record(spool_writer *w, spool_record head, span name, span parent,
                         size_t body_room)
{
    if (sizeof head + name.len + parent.len + body_room > SPOOL_SIZE - end(w))
        spool_writer_await(w);
    if (all_acknowledged(w))
        commit(w, sizeof *w->shared);
    head.sequence = w->sequence + 1;
    head.name_len = (uint32_t)name.len;
    head.parent_len = (uint32_t)parent.len;
    w->record_start = end(w);
    size_t name_start = put(w, w->record_start, (span){(const char *)&head, sizeof head});
    w->body_start = put(w, put(w, name_start, name), parent);
}

uint64_t spool_writer_add(spool_writer *w, const char *type, const message_parts *parts,
                          bool *stored)
{
    span content = parts->content;
    *stored = w->has_reader && parts->buffer_count == 0 &&
              strlen(type) + parts->parent.len + content.len <= RECORD_MAX_LEN;
    if (*stored) {
        start_record(w, (spool_record){.body_len = (uint32_t)content.len}, span_of(type),
                     parts->parent, content.len);
        commit(w, put(w, w->body_start, content));
    }
    return take_number(w);
}

void spool_writer_open_text(spool_writer *w, const char *stream, span parent)
{
    start_record(w, (spool_record){.is_text = true, .body_len = SPOOL_BODY_OPEN}, span_of(stream),
                 parent, SPOOL_TEXT_MAX_LEN);
    commit(w, w->body_start);
}

span spool_writer_text(const spool_writer *w)
{
    return (span){address(w, w->body_start), end(w) - w->body_start};
}

static size_t fitting_len(const spool_writer *w, size_t wanted)
{
    size_t room = SPOOL_TEXT_MAX_LEN - spool_writer_text(w).len;
    return wanted < room ? wanted : room;
}

size_t spool_writer_add_text(spool_writer *w, span text)
{
    size_t len = fitting_len(w, text.len);
    commit(w, put(w, end(w), span_head(text, len)));
    return len;
}

size_t spool_writer_add_from_pipe(spool_writer *w, int pipe_fd, size_t max_len)
{
    /* Linux itself advances the offset that it is given, before the call returns. After a read
     * and a separate commit, a kill between the two would lose the bytes. */
    ssize_t len = splice(pipe_fd, NULL, w->fd, (loff_t *)&w->shared->end, fitting_len(w, max_len),
                         SPLICE_F_NONBLOCK);
    return len > 0 ? (size_t)len : 0;
}

uint64_t spool_writer_close_text(spool_writer *w, size_t len)
{
    commit(w, len ? w->body_start + len : w->record_start);
    if (len == 0)
        return 0;
    uint32_t body_len = (uint32_t)len;
    memcpy(address(w, w->record_start + offsetof(spool_record, body_len)), &body_len,
           sizeof body_len);
    return take_number(w);
}
