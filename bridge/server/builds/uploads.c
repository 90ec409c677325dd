#include "server/builds/uploads.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "base/id.h"

#include <sys/queue.h>

enum {
    LIFETIME_MS = 2 * 3600 * 1000,
    MAX_HASH_LEN = 128,
    MAX_PER_TEAM = 5000,
    MAX_GIB = 4,
    MAX_GIB_PER_TEAM = 16,
    ID_SIZE = 17,
    SECRET_SIZE = 65,
};

struct upload {
    LIST_ENTRY(upload) link;
    upload_list *list;
    scope *owner;
    char hash[MAX_HASH_LEN + 1];
    char id[ID_SIZE];
    char secret[SECRET_SIZE];
    char *path;
    uint64_t len;
    uint64_t drafts_len;
    unsigned draft_count;
    int64_t used_ms;
};

struct upload_draft {
    upload *upload;
    char *path;
    int fd;
    uint64_t len;
};

struct upload_list {
    LIST_HEAD(, upload) uploads;
    char *dir;
};

upload_list *upload_list_new(const char *state_dir)
{
    upload_list *list = xalloc(sizeof *list);
    list->dir = xasprintf("%s/uploads", state_dir);
    file_remove_tree(AT_FDCWD, list->dir, NULL);
    return list;
}

static int64_t megabytes(uint64_t len)
{
    return (int64_t)((len + MIB - 1) / MIB);
}

/* Consumes path, which may be NULL. */
static void remove_file(scope *owner, char *path, uint64_t len)
{
    if (!path)
        return;
    unlink(path);
    free(path);
    scope_release_disk(owner, megabytes(len));
}

void upload_list_expire(upload_list *list, const scope *owner)
{
    for (upload *u = LIST_FIRST(&list->uploads), *next; u; u = next) {
        next = LIST_NEXT(u, link);
        bool is_due = u->owner == owner || clock_monotonic_ms() - u->used_ms > LIFETIME_MS ||
                      team_is_deleted(scope_team(u->owner));
        if (!is_due || u->draft_count > 0)
            continue;
        LIST_REMOVE(u, link);
        remove_file(u->owner, u->path, u->len);
        free(u);
    }
}

upload *upload_find(upload_list *list, const scope *owner, const char *hash)
{
    upload *u = LIST_FIRST(&list->uploads);
    while (u && (u->owner != owner || strcmp(u->hash, hash) != 0))
        u = LIST_NEXT(u, link);
    if (u)
        u->used_ms = clock_monotonic_ms();
    return u;
}

upload *upload_find_by_id(const upload_list *list, const char *text)
{
    upload *u = LIST_FIRST(&list->uploads);
    while (u && !span_starts_with(span_of(text), u->id))
        u = LIST_NEXT(u, link);
    return u;
}

typedef struct {
    size_t count;
    uint64_t bytes;
} holdings;

static holdings holdings_of(const upload_list *list, const scope *owner)
{
    holdings sum = {0};
    for (const upload *u = LIST_FIRST(&list->uploads); u; u = LIST_NEXT(u, link)) {
        sum.count += u->owner == owner;
        sum.bytes += u->owner == owner ? u->len + u->drafts_len : 0;
    }
    return sum;
}

static bool check_new(const upload_list *list, const scope *owner, const char *hash, error *err)
{
    if (strlen(hash) > MAX_HASH_LEN)
        return error_set(err, ERR_INVALID, "a files hash has at most %d bytes", MAX_HASH_LEN);
    return holdings_of(list, owner).count < MAX_PER_TEAM ||
           error_set(err, ERR_BUSY, "a team can have %d uploads; each is kept for two hours",
                     MAX_PER_TEAM);
}

upload *upload_reserve(upload_list *list, scope *owner, const char *hash, error *err)
{
    upload *u = upload_find(list, owner, hash);
    if (u || !check_new(list, owner, hash, err))
        return u;
    u = xalloc(sizeof *u);
    *u = (upload){.list = list, .owner = owner, .used_ms = clock_monotonic_ms()};
    snprintf(u->hash, sizeof u->hash, "%s", hash);
    id_random_hex(u->id, sizeof u->id);
    id_random_hex(u->secret, sizeof u->secret);
    LIST_INSERT_HEAD(&list->uploads, u, link);
    return u;
}

const char *upload_id(const upload *u)
{
    return u->id;
}

scope *upload_owner(const upload *u)
{
    return u->owner;
}

const char *upload_secret(const upload *u)
{
    return u->secret;
}

const char *upload_path(const upload *u)
{
    return u->path;
}

static bool check_room(const upload *u, uint64_t len, error *err)
{
    if (len > MAX_GIB * GIB)
        return error_set(err, ERR_TOO_LARGE, "an upload can have at most %d GiB", MAX_GIB);
    if (holdings_of(u->list, u->owner).bytes + len > MAX_GIB_PER_TEAM * GIB)
        return error_set(err, ERR_BUSY,
                         "a team's uploads can have %d GiB together; each is kept for two hours",
                         MAX_GIB_PER_TEAM);
    return true;
}

upload_draft *upload_draft_new(upload *u, uint64_t len, error *err)
{
    if (!check_room(u, len, err) || !file_make_dirs(AT_FDCWD, u->list->dir, 0700, err) ||
        !scope_reserve_disk(u->owner, megabytes(len), err))
        return NULL;
    char name[33];
    upload_draft *draft = xalloc(sizeof *draft);
    *draft = (upload_draft){u, xasprintf("%s/%s", u->list->dir, id_random_hex(name, sizeof name)),
                            .len = len};
    u->drafts_len += len;
    u->draft_count++;
    draft->fd = open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft->fd >= 0 ? disk_check_room(draft->fd, len, err)
                       : error_errno(err, errno, "store the upload"))
        return draft;
    upload_draft_end(draft, false);
    return NULL;
}

bool upload_draft_write(upload_draft *draft, span bytes, error *err)
{
    return disk_check_room(draft->fd, bytes.len, err) && file_write_all(draft->fd, bytes, err);
}

void upload_draft_end(upload_draft *draft, bool is_whole)
{
    upload *u = draft->upload;
    u->drafts_len -= draft->len;
    u->draft_count--;
    if (is_whole) {
        remove_file(u->owner, u->path, u->len);
        u->path = TAKE(draft->path);
        u->len = draft->len;
        u->used_ms = clock_monotonic_ms();
    }
    fd_close(&draft->fd);
    remove_file(u->owner, draft->path, draft->len);
    free(draft);
}
