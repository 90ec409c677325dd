#include "sandbox/realm_pool.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "sandbox/isolation/realm.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/queue.h>

#define KEEPER_LOG "keepers.log"

enum { MAX_LOG_BYTES = 16 * 1024 * 1024, AWAIT_INTERVAL_US = 5000 };

struct pooled_realm {
    LIST_ENTRY(pooled_realm) link;
    realm_pool *pool;
    template *version;
    realm *realm; /* NULL until needed */
    unsigned users;
};

struct realm_pool {
    LIST_HEAD(, pooled_realm) entries;
    int log_fd;
    bool with_zygotes;
};

realm_pool *realm_pool_new(const char *state_dir, bool with_zygotes, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" KEEPER_LOG, state_dir);
    AUTO_FD int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    /* Keepers inherit the lock with the log, so it is held until the last of them has ended. */
    if (fd < 0 || flock(fd, LOCK_SH) < 0 ||
        (lseek(fd, 0, SEEK_END) > MAX_LOG_BYTES && ftruncate(fd, 0) < 0)) {
        error_errno(err, errno, "open %s", path);
        return NULL;
    }
    realm_pool *pool = xalloc(sizeof *pool);
    *pool = (realm_pool){.log_fd = TAKE_FD(fd), .with_zygotes = with_zygotes};
    return pool;
}

static void end_realm(pooled_realm *entry)
{
    if (entry->realm)
        realm_free(TAKE(entry->realm));
}

void realm_pool_release_keepers(realm_pool *pool)
{
    for (pooled_realm *entry = LIST_FIRST(&pool->entries); entry; entry = LIST_NEXT(entry, link))
        end_realm(entry);
    fd_close(&pool->log_fd);
}

bool realm_pool_await_keepers(const char *state_dir, int timeout_ms)
{
    AUTO_FREE char *path = xasprintf("%s/" KEEPER_LOG, state_dir);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (clock_monotonic_ms() > deadline_ms)
            return false;
        usleep(AWAIT_INTERVAL_US);
    }
    return true;
}

static bool is_current(const pooled_realm *entry)
{
    char dir[PATH_MAX];
    return template_current_dir(template_name(entry->version), dir, sizeof dir, NULL) &&
           strcmp(dir, template_dir(entry->version)) == 0;
}

static void drop_if_obsolete(pooled_realm *entry)
{
    if (entry->users > 0 || is_current(entry))
        return;
    LIST_REMOVE(entry, link);
    end_realm(entry);
    template_free(entry->version);
    free(entry);
}

static pooled_realm *use_known(const realm_pool *pool, const char *dir)
{
    for (pooled_realm *entry = LIST_FIRST(&pool->entries); entry; entry = LIST_NEXT(entry, link)) {
        if (strcmp(template_dir(entry->version), dir) == 0) {
            entry->users++;
            return entry;
        }
    }
    return NULL;
}

/* Consumes version, which may be NULL. */
static pooled_realm *use(realm_pool *pool, template *version)
{
    pooled_realm *known = version ? use_known(pool, template_dir(version)) : NULL;
    if (!version || known) {
        template_free(version);
        return known;
    }
    for (pooled_realm *old = LIST_FIRST(&pool->entries), *next; old; old = next) {
        next = LIST_NEXT(old, link);
        drop_if_obsolete(old);
    }
    pooled_realm *entry = xalloc(sizeof *entry);
    *entry = (pooled_realm){.pool = pool, .version = version, .users = 1};
    LIST_INSERT_HEAD(&pool->entries, entry, link);
    return entry;
}

pooled_realm *realm_pool_get_version(realm_pool *pool, const char *dir, error *err)
{
    pooled_realm *known = use_known(pool, dir);
    return known ? known : use(pool, template_open_dir(dir, err));
}

pooled_realm *realm_pool_get(realm_pool *pool, const char *name, error *err)
{
    char dir[PATH_MAX];
    bool named = template_current_dir(name, dir, sizeof dir, NULL);
    pooled_realm *known = named ? use_known(pool, dir) : NULL;
    return known ? known : use(pool, template_open(name, err));
}

void pooled_realm_release(pooled_realm *entry)
{
    if (!entry)
        return;
    entry->users--;
    drop_if_obsolete(entry);
}

const template *pooled_realm_template(const pooled_realm *entry)
{
    return entry->version;
}

bool pooled_realm_warm(pooled_realm *entry, error *err)
{
    if (entry->realm)
        return true;
    const realm_pool *pool = entry->pool;
    entry->realm = realm_new(template_dir(entry->version), pool->with_zygotes, pool->log_fd, err);
    if (entry->realm)
        log_info("keeper_started", "template", template_name(entry->version), "version",
                 template_version(entry->version));
    return entry->realm != NULL;
}

int pooled_realm_launch(pooled_realm *entry, error *err)
{
    if (entry->realm) {
        error why = {0};
        int socket = realm_launch(entry->realm, &why);
        if (socket >= 0)
            return socket;
        if (why.code != ERR_UNAVAILABLE) {
            *err = why;
            return -1;
        }
        log_warning("keeper_lost", "template", template_name(entry->version));
        end_realm(entry);
    }
    return pooled_realm_warm(entry, err) ? realm_launch(entry->realm, err) : -1;
}
