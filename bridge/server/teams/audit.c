#include "base/alloc.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/json_text.h"
#include "base/log.h"
#include "base/worker.h"
#include "server/teams/audit_private.h"

#include <sys/param.h>

#define HOUR_US (INT64_C(3600) * 1000 * 1000)
#define DAY_US (24 * HOUR_US)

enum {
    /* Past this, a team's file takes no repeats, so that a flood neither fills the disk nor pushes
     * anything out. */
    FULL_DAY_BYTES = 64 * MIB,
    MAX_DETAIL_BYTES = 400,
    MAX_TOLD = 100 * 1000,
};

audit *audit_new(uv_loop_t *loop, const char *state_dir, team_list *teams)
{
    audit *a = xalloc(sizeof *a);
    *a = (audit){loop, xasprintf("%s/audit", state_dir), teams, .fd = -1, .told = json_object()};
    return a;
}

void audit_share(audit *a, const audit_remote *operations, void *remote)
{
    a->operations = operations;
    a->remote = remote;
}

static bool open_file(audit *a, const team *t, int64_t now_us, error *err)
{
    if (a->fd >= 0 && a->fd_team == t && a->fd_day == now_us / DAY_US)
        return true;
    fd_close(&a->fd);
    char now[CLOCK_TEXT_SIZE];
    AUTO_FREE char *path = xasprintf("%s/%s/%.*s.jsonl", a->dir, team_name(t), AUDIT_DATE_LEN,
                                     clock_format_us(now_us, now));
    const int flags = O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC;
    a->fd = open(path, flags, 0600);
    if (a->fd < 0 && errno == ENOENT && file_make_parents(AT_FDCWD, path, 0700, NULL))
        a->fd = open(path, flags, 0600);
    if (a->fd < 0)
        return error_errno(err, errno, "open %s", path);
    a->fd_team = t;
    a->fd_day = now_us / DAY_US;
    a->fd_bytes = lseek(a->fd, 0, SEEK_END);
    /* A full disk or a power cut may have left half a line. */
    char last;
    return pread(a->fd, &last, 1, MAX(a->fd_bytes - 1, 0)) != 1 || last == '\n' ||
           file_write_all(a->fd, SPAN("\n"), err);
}

static bool is_repeat(audit *a, const team *t, const audit_entry *e, int64_t now_us)
{
    if (TAKE_VALUE(a->told_hour, now_us / HOUR_US) != now_us / HOUR_US ||
        json_object_size(a->told) >= MAX_TOLD)
        json_object_clear(a->told);
    AUTO_FREE char *kind =
        xasprintf("%s %s %s %s %d %s", team_name(t), e->action, e->key_id ?: "",
                  e->sandbox_id ?: "", e->status, e->once_an_hour && e->detail ? e->detail : "");
    return json_object_get(a->told, kind) ||
           json_object_set_new_nocheck(a->told, kind, json_true()) != 0;
}

static void add_field(buffer *line, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(line, ",\"%s\":", name);
    json_text_quote(line, span_head(span_of(value), MAX_DETAIL_BYTES));
}

static bool append(audit *a, const team *t, const audit_entry *e, error *err)
{
    int64_t now_us = a->last_us = MAX(clock_epoch_ns() / 1000, a->last_us + 1);
    if (!open_file(a, t, now_us, err))
        return false;
    bool skips_repeats = e->once_an_hour || a->fd_bytes >= FULL_DAY_BYTES;
    if (skips_repeats && is_repeat(a, t, e, now_us))
        return true;
    char now[CLOCK_TEXT_SIZE];
    AUTO_BUFFER buffer line = {0};
    buffer_printf(&line, AUDIT_LINE_START "%s\"", clock_format_us(now_us, now));
    add_field(&line, "team", team_name(t));
    add_field(&line, "keyID", e->key_id);
    add_field(&line, "action", e->action);
    add_field(&line, "sandboxID", e->sandbox_id);
    if (e->status)
        buffer_printf(&line, ",\"status\":%d", e->status);
    add_field(&line, "detail", e->detail);
    buffer_add_text(&line, skips_repeats ? ",\"repeatsOmitted\":true}\n" : "}\n");
    a->fd_bytes += (int64_t)line.len;
    if (a->operations)
        a->operations->add(a->remote, t, e, now_us, buffer_span(&line));
    return file_write_all(a->fd, buffer_span(&line), err);
}

void audit_add(audit *a, team *t, const audit_entry *entry)
{
    error err;
    bool was_failing = TAKE_VALUE(a->is_failing, !append(a, t, entry, &err));
    if (!a->is_failing)
        return;
    fd_close(&a->fd);
    if (!was_failing)
        log_error("audit_not_written", "cause", err.message);
}

/* What stays is tried again in an hour. */
static bool remove_old_files(void *data, error *err)
{
    (void)err;
    const audit *a = data;
    char oldest[CLOCK_TEXT_SIZE];
    clock_format_us(MAX(clock_epoch_ns() / 1000 / DAY_US - a->days, 0) * DAY_US, oldest);
    AUTO_DIR DIR *teams = dir_adopt(file_open_dir(AT_FDCWD, a->dir, NULL));
    for (const char *name; teams && (name = dir_next(teams));) {
        AUTO_DIR DIR *files = dir_adopt(file_open_dir(dirfd(teams), name, NULL));
        for (const char *file; files && (file = dir_next(files));) {
            if (strncmp(file, oldest, AUDIT_DATE_LEN) < 0)
                unlinkat(dirfd(files), file, 0);
        }
    }
    return true;
}

static void prune(uv_timer_t *timer)
{
    worker_run(timer->loop, remove_old_files, NULL, timer->data);
}

void audit_keep_for(audit *a, uint32_t days)
{
    a->days = days;
    uv_timer_init(a->loop, &a->pruning_timer);
    a->pruning_timer.data = a;
    uv_timer_start(&a->pruning_timer, prune, 0, HOUR_US / 1000);
}
