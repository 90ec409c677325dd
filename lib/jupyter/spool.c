#include "jupyter/spool.h"

#include "base/alloc.h"
#include "jupyter/session.h"
#include "jupyter/spool_format.h"
#include "jupyter/stream_content.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct spool {
    int fd;
    spool_header *shared;
    uint64_t acknowledged; /* the kernel can overwrite the shared copy */
};

spool *spool_new(error *err)
{
    AUTO_FD int fd = memfd_create("cellbridge-spool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Unsealed, the kernel could shrink it and so kill us with SIGBUS. */
    if (fd < 0 || ftruncate(fd, SPOOL_SIZE) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
        error_errno(err, errno, "make an output spool");
        return NULL;
    }
    spool_header *shared = mmap(NULL, SPOOL_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED) {
        error_errno(err, errno, "map an output spool");
        return NULL;
    }
    shared->version = SPOOL_VERSION;
    shared->end = sizeof *shared;
    spool *s = xalloc(sizeof *s);
    *s = (spool){.fd = TAKE_FD(fd), .shared = shared};
    return s;
}

void spool_free(spool *s)
{
    if (!s)
        return;
    munmap(s->shared, SPOOL_SIZE);
    fd_close(&s->fd);
    free(s);
}

int spool_fd(const spool *s)
{
    return s->fd;
}

void spool_acknowledge(spool *s, const message *msg)
{
    if (message_sequence(msg) <= s->acknowledged)
        return;
    s->acknowledged = message_sequence(msg);
    s->shared->acknowledged = s->acknowledged;
    if (atomic_exchange(&s->shared->writer_waits, 0))
        syscall(SYS_futex, &s->shared->writer_waits, FUTEX_WAKE, 1, NULL, NULL, 0);
}

typedef struct {
    spool_record head;
    span name;
    span parent;
    span body;
} record_view;

static bool take_record(span *rest, record_view *record)
{
    span head;
    if (!span_take(rest, sizeof record->head, &head))
        return false;
    memcpy(&record->head, head.data, head.len);
    uint32_t body_len = record->head.body_len;
    return span_take(rest, record->head.name_len, &record->name) &&
           span_take(rest, record->head.parent_len, &record->parent) &&
           span_take(rest, body_len == SPOOL_BODY_OPEN ? rest->len : body_len, &record->body);
}

static message *rebuild(session *author, const record_view *record)
{
    if (record->body.len == 0)
        return NULL;
    AUTO_FREE char *name = xstrndup(record->name.data, record->name.len);
    AUTO_BUFFER buffer header = {0};
    AUTO_BUFFER buffer stream = {0};
    session_write_header(author, record->head.is_text ? "stream" : name, record->head.sequence,
                         &header, NULL);
    if (record->head.is_text)
        stream_content_write(&stream, name, record->body);
    message_parts parts = {
        .header = buffer_span(&header),
        .parent = record->parent,
        .content = record->head.is_text ? buffer_span(&stream) : record->body,
    };
    return message_new(&parts, NULL);
}

void spool_recover(spool *s, spool_message_fn *on_message, void *data)
{
    int64_t end = s->shared->end;
    if (end <= (int64_t)sizeof *s->shared || end > SPOOL_SIZE)
        return;
    /* A process of the sandbox may still have it mapped, so only a copy holds still. */
    AUTO_BUFFER buffer copy = {0};
    buffer_append(&copy, s->shared + 1, (size_t)end - sizeof *s->shared);
    uint64_t acknowledged = s->acknowledged;
    session *author = session_new("");
    record_view record;
    for (span rest = buffer_span(&copy); take_record(&rest, &record);) {
        message *msg = record.head.sequence > acknowledged ? rebuild(author, &record) : NULL;
        if (msg)
            on_message(data, msg);
    }
    session_free(author);
}
