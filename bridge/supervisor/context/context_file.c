#include "supervisor/context/context_file.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "protocol/stored_contexts.h"
#include "protocol/supervisor.h"

enum {
    REWRITE_AFTER_BYTES = 256 * 1024,
    /* Late enough that a new sandbox's first cell does not compete with it. */
    SYNC_DELAY_MS = 100,
};

struct context_file {
    int dir_fd;
    int fd; /* for appending; -1 until needed */
    json_t *entries;
    size_t file_bytes;
    size_t rewrite_at_bytes;
    bool is_stale; /* the file lacks a change or ends in mid-line, so appending will not do */
    uv_timer_t sync_timer;
};

typedef struct {
    uv_work_t work;
    int fd;
} sync_job;

static void add_line(buffer *out, const json_t *value)
{
    json_write(out, value);
    buffer_add_text(out, "\n");
}

static void add_version(buffer *out)
{
    buffer_printf(out, "{\"version\":%d}\n", STORED_CONTEXTS_VERSION);
}

context_file *context_file_open(uv_loop_t *loop, int dir_fd, error *err)
{
    stored_contexts_state state;
    json_t *entries = stored_contexts_read(dir_fd, &state, err);
    if (!entries)
        return NULL;
    context_file *f = xalloc(sizeof *f);
    *f = (context_file){.dir_fd = dir_fd,
                        .fd = -1,
                        .entries = entries,
                        .file_bytes = state.bytes,
                        .rewrite_at_bytes = REWRITE_AFTER_BYTES,
                        .is_stale = state.is_torn};
    uv_timer_init(loop, &f->sync_timer);
    f->sync_timer.data = f;
    return f;
}

const json_t *context_file_entries(const context_file *f)
{
    return f->entries;
}

bool context_file_lacks_changes(const context_file *f)
{
    return f->is_stale;
}

/* This blocks for a sync, once in about a thousand changes. */
static bool rewrite(context_file *f, error *err)
{
    AUTO_BUFFER buffer text = {0};
    add_version(&text);
    const char *id;
    json_t *entry;
    json_object_foreach (f->entries, id, entry)
        add_line(&text, entry);
    fd_close(&f->fd);
    if (!file_replace(f->dir_fd, SUPERVISOR_CONTEXTS_FILE, buffer_span(&text), 0600, err))
        return false;
    f->file_bytes = text.len;
    f->rewrite_at_bytes = 2 * text.len + REWRITE_AFTER_BYTES;
    f->is_stale = false;
    return true;
}

static void run_sync(uv_work_t *work)
{
    fsync(((sync_job *)work)->fd);
}

static void on_synced(uv_work_t *work, int status)
{
    (void)status;
    fd_close(&((sync_job *)work)->fd);
    free(work);
}

static void on_sync_due(uv_timer_t *timer)
{
    const context_file *f = timer->data;
    sync_job *job = xalloc(sizeof *job);
    job->fd = fcntl(f->fd, F_DUPFD_CLOEXEC, 0);
    uv_queue_work(timer->loop, &job->work, run_sync, on_synced);
}

static bool append(context_file *f, const json_t *change, error *err)
{
    if (f->fd < 0)
        f->fd = openat(f->dir_fd, SUPERVISOR_CONTEXTS_FILE,
                       O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (f->fd < 0)
        return error_errno(err, errno, "open " SUPERVISOR_CONTEXTS_FILE);
    AUTO_BUFFER buffer text = {0};
    if (f->file_bytes == 0)
        add_version(&text);
    add_line(&text, change);
    f->file_bytes += text.len;
    if (!uv_is_active((uv_handle_t *)&f->sync_timer))
        uv_timer_start(&f->sync_timer, on_sync_due, SYNC_DELAY_MS, 0);
    return file_write_all(f->fd, buffer_span(&text), err);
}

/* Taking the last newline away needs no space, and tells the next reader of the gap. */
static void mark_as_torn(const context_file *f)
{
    AUTO_FD int fd = openat(f->dir_fd, SUPERVISOR_CONTEXTS_FILE, O_RDWR | O_CLOEXEC);
    off_t last = lseek(fd, -1, SEEK_END);
    char byte = '\0';
    if (last > 0 && read(fd, &byte, 1) == 1 && byte == '\n' && ftruncate(fd, last) < 0)
        log_warning("contexts_not_written", "cause", strerror(errno));
}

void context_file_put(context_file *f, json_t *entry)
{
    AUTO_JSON json_t *change = entry;
    stored_contexts_apply(f->entries, change);
    error err;
    bool must_rewrite = f->is_stale || f->file_bytes > f->rewrite_at_bytes;
    if (must_rewrite ? rewrite(f, &err) : append(f, change, &err))
        return;
    if (TAKE_VALUE(f->is_stale, true))
        return;
    log_warning("contexts_not_written", "cause", err.message);
    mark_as_torn(f);
}

void context_file_remove(context_file *f, const char *id)
{
    context_file_put(f, json_pack("{ss sb}", "id", id, "removed", true));
}

bool context_file_sync(context_file *f, error *err)
{
    uv_timer_stop(&f->sync_timer);
    if (f->is_stale)
        return rewrite(f, err);
    return f->fd < 0 || fsync(f->fd) == 0 ||
           error_errno(err, errno, "sync " SUPERVISOR_CONTEXTS_FILE);
}
