#include "cli/baseline.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "command/terminal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

enum { READ_BYTES = 64 * 1024 };

struct baseline {
    json_t *files; /* by key_of: a hash, or false for what was withheld */
    struct timespec began;
};

content_hash content_hash_finish(crypto_generichash_state *state)
{
    uint8_t bytes[crypto_generichash_BYTES];
    content_hash hash;
    crypto_generichash_final(state, bytes, sizeof bytes);
    sodium_bin2hex(hash.hex, sizeof hash.hex, bytes, sizeof bytes);
    return hash;
}

content_hash content_hash_of_file(const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES);
    uint8_t piece[READ_BYTES];
    ssize_t len = -1;
    while (fd >= 0 && (len = read(fd, piece, sizeof piece)) > 0)
        crypto_generichash_update(&state, piece, (size_t)len);
    return len < 0 ? (content_hash){0} : content_hash_finish(&state);
}

baseline *baseline_new(void)
{
    baseline *b = xalloc(sizeof *b);
    b->files = json_object();
    /* The clock that file times come from. */
    clock_gettime(CLOCK_REALTIME_COARSE, &b->began);
    return b;
}

void baseline_free(baseline *b)
{
    if (b)
        json_decref(b->files);
    free(b);
}

/* One spelling for all the paths of a file, as long as its folder exists. */
static char *key_of(const char *local)
{
    const char *name = basename(local);
    AUTO_FREE char *folder = xasprintf("%.*s.", (int)(name - local), local);
    AUTO_FREE char *real = realpath(folder, NULL);
    return xasprintf("%s/%s", real ?: folder, name);
}

static const json_t *find(const baseline *b, const char *local)
{
    AUTO_FREE char *key = key_of(local);
    return json_object_get(b->files, key);
}

static void put(baseline *b, const char *local, json_t *value)
{
    AUTO_FREE char *key = key_of(local);
    json_object_set_new_nocheck(b->files, key, value);
}

void baseline_put(baseline *b, const char *local, const content_hash *sent)
{
    put(b, local, json_string(sent->hex));
}

bool baseline_has(const baseline *b, const char *local, const content_hash *content)
{
    const char *noted = json_string_value(find(b, local));
    return noted && *noted && strcmp(noted, content->hex) == 0;
}

void baseline_withhold(baseline *b, const char *local)
{
    if (!find(b, local))
        put(b, local, json_false());
}

bool baseline_is_withheld(const baseline *b, const char *local)
{
    return json_is_false(find(b, local));
}

char *baseline_conflict_name(const char *path, unsigned n)
{
    const char *name = basename(path);
    const char *dot = strrchr(name, '.');
    const char *extension = dot && dot != name ? dot : "";
    return xasprintf("%.*s.sandbox-%u%s", (int)(strlen(path) - strlen(extension)), path, n,
                     extension);
}

char *baseline_place_beside(const char *local)
{
    for (unsigned n = 1;; n++) {
        AUTO_FREE char *name = baseline_conflict_name(local, n);
        if (lstat(name, &(struct stat){0}) != 0) {
            terminal_say("Kept your %s. The sandbox's is saved as %s", local, name);
            return TAKE(name);
        }
    }
}

/* A file that never went in is an earlier run's result, unless it has changed during this one. */
static bool may_replace(const baseline *b, const char *local, const content_hash *here)
{
    struct stat status;
    if (lstat(local, &status) != 0)
        return errno == ENOENT;
    return S_ISREG(status.st_mode) && (find(b, local) ? baseline_has(b, local, here)
                                                      : clock_is_earlier(status.st_ctim, b->began));
}

bool baseline_merge(const baseline *b, const char *draft, const char *local, error *err)
{
    content_hash there = content_hash_of_file(draft);
    bool is_new = !baseline_has(b, local, &there);
    content_hash here = is_new ? content_hash_of_file(local) : there;
    if (*there.hex && strcmp(here.hex, there.hex) == 0) {
        unlink(draft);
        return true;
    }
    AUTO_FREE char *target =
        may_replace(b, local, &here) ? xstrdup(local) : baseline_place_beside(local);
    return rename(draft, target) == 0 || error_errno(err, errno, "create %s", target);
}
