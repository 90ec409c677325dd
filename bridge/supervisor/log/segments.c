#include "supervisor/log/segments.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "protocol/supervisor.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define FOLDER SUPERVISOR_OUTPUT_FOLDER

enum { NAME_DIGITS = 16, PATH_SIZE = sizeof FOLDER + NAME_DIGITS + 1, MAX_SEGMENTS = 4096 };

typedef struct {
    log_position start;
    log_position end;
} segment;

struct segments {
    int dir_fd;
    log_limits limits;
    segment *files; /* oldest first */
    size_t count;
    int write_fd; /* of the last file, if this process made it */
    int read_fd;
    log_position read_fd_start;
};

static char *path_of(log_position start, char path[PATH_SIZE])
{
    snprintf(path, PATH_SIZE, FOLDER "/%016" PRIx64, start);
    return path;
}

static void add_file(segments *s, segment file)
{
    s->files = xrealloc(s->files, (s->count + 1) * sizeof file);
    s->files[s->count++] = file;
}

static void find_files(segments *s)
{
    struct dirent **entries = NULL;
    int count = scandirat(s->dir_fd, FOLDER, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        log_position start = strtoull(entries[i]->d_name, NULL, 16);
        char path[PATH_SIZE];
        struct stat status;
        if (start >= segments_end(s) && fstatat(s->dir_fd, path_of(start, path), &status, 0) == 0)
            add_file(s, (segment){start, start + (uint64_t)status.st_size});
        free(entries[i]);
    }
    free(entries);
}

segments *segments_open(int dir_fd, log_limits limits)
{
    segments *s = xalloc(sizeof *s);
    *s = (segments){.dir_fd = dir_fd, .limits = limits, .write_fd = -1, .read_fd = -1};
    find_files(s);
    return s;
}

log_position segments_start(const segments *s)
{
    return s->count ? s->files[0].start : SEGMENTS_FIRST_POSITION;
}

log_position segments_end(const segments *s)
{
    return s->count ? s->files[s->count - 1].end : SEGMENTS_FIRST_POSITION;
}

/* The first file that ends after `position`, or NULL. */
static const segment *file_from(const segments *s, log_position position)
{
    size_t low = 0;
    for (size_t high = s->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (s->files[middle].end > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low < s->count ? &s->files[low] : NULL;
}

log_position segments_boundary(const segments *s, log_position position)
{
    const segment *file = file_from(s, position);
    if (!file)
        return position;
    return position < file->start ? file->start : file->end;
}

static bool oldest_must_go(const segments *s, log_position wanted_from)
{
    uint64_t total = segments_end(s) - segments_start(s);
    if (s->count < 2)
        return false;
    if (total > s->limits.max_bytes || s->count > MAX_SEGMENTS)
        return true;
    return total > s->limits.kept_bytes && s->files[0].end <= wanted_from;
}

static void trim(segments *s, log_position wanted_from)
{
    while (oldest_must_go(s, wanted_from)) {
        char path[PATH_SIZE];
        unlinkat(s->dir_fd, path_of(s->files[0].start, path), 0);
        fd_close(&s->read_fd);
        memmove(s->files, s->files + 1, --s->count * sizeof *s->files);
    }
}

static bool begin_file(segments *s, error *err)
{
    log_position start = segments_end(s);
    char path[PATH_SIZE];
    fd_close(&s->write_fd);
    if (!file_make_dirs(s->dir_fd, FOLDER, 0700, err))
        return false;
    s->write_fd = openat(s->dir_fd, path_of(start, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (s->write_fd < 0)
        return error_errno(err, errno, "create %s", path);
    if (s->count == 0 || s->files[s->count - 1].start != start)
        add_file(s, (segment){start, start});
    return true;
}

static uint64_t last_file_len(const segments *s)
{
    return segments_end(s) - s->files[s->count - 1].start;
}

bool segments_append(segments *s, span records, span rest, log_position wanted_from, error *err)
{
    bool is_full = s->write_fd >= 0 && last_file_len(s) >= s->limits.segment_bytes;
    if ((is_full && !disk_check_room(s->dir_fd, s->limits.segment_bytes, err)) ||
        ((is_full || s->write_fd < 0) && !begin_file(s, err)))
        return false;
    if (!file_write_all(s->write_fd, records, err) || !file_write_all(s->write_fd, rest, err)) {
        /* The next attempt starts with the same bytes, and so writes over what got through. */
        lseek(s->write_fd, (off_t)last_file_len(s), SEEK_SET);
        return false;
    }
    s->files[s->count - 1].end += records.len + rest.len;
    trim(s, wanted_from);
    return true;
}

void segments_read(segments *s, log_position position, size_t len, buffer *out)
{
    const segment *file = file_from(s, position);
    if (!file || position < file->start)
        return;
    if (s->read_fd < 0 || s->read_fd_start != file->start) {
        char path[PATH_SIZE];
        fd_close(&s->read_fd);
        s->read_fd = openat(s->dir_fd, path_of(file->start, path), O_RDONLY | O_CLOEXEC);
        s->read_fd_start = file->start;
    }
    len = len < file->end - position ? len : file->end - position;
    ssize_t got = pread(s->read_fd, buffer_reserve(out, len), len, (off_t)(position - file->start));
    out->len += got > 0 ? (size_t)got : 0;
}
