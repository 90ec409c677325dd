/* Which versions are in use. A holder has a link to its version, and the version has a link in
 * holders/ to each folder that holders were made in, so that nothing grows with their number. */
#include "templates/pin.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "templates/template.h"

#include <libgen.h>
#include <sodium.h>
#include <sys/stat.h>

static const char PIN_NAME[] = "template-pin";

static bool ensure_link(const char *target, const char *path, error *err)
{
    return symlink(target, path) == 0 || errno == EEXIST || error_errno(err, errno, "pin %s", path);
}

bool template_pin(const template *t, const char *holder, error *err)
{
    /* A store that is another user's, or read-only, can be served all the same. */
    if (access(template_dir(t), W_OK) < 0)
        return true;
    AUTO_FREE char *copy = xstrdup(holder);
    const char *parent = dirname(copy);
    unsigned char hash[crypto_generichash_BYTES_MIN];
    char name[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)parent, strlen(parent), NULL, 0);
    sodium_bin2hex(name, sizeof name, hash, sizeof hash);

    AUTO_FREE char *holders = xasprintf("%s/holders", template_dir(t));
    AUTO_FREE char *to_parent = xasprintf("%s/%s", holders, name);
    AUTO_FREE char *to_version = xasprintf("%s/%s", holder, PIN_NAME);
    /* The store may have been moved. */
    if (access(to_version, F_OK) < 0)
        unlink(to_version);
    return file_make_dirs(AT_FDCWD, holders, 0755, err) && ensure_link(parent, to_parent, err) &&
           ensure_link(template_dir(t), to_version, err);
}

typedef bool entry_test(const char *path, const struct stat *version);

static bool any_entry(const char *path, entry_test *passes, const struct stat *version)
{
    AUTO_DIR DIR *dir = opendir(path);
    if (!dir)
        return errno != ENOENT;
    for (const char *name; (name = dir_next(dir));) {
        AUTO_FREE char *child = xasprintf("%s/%s", path, name);
        if (*name != '.' && passes(child, version))
            return true;
    }
    return false;
}

static bool is_holder(const char *path, const struct stat *version)
{
    AUTO_FREE char *link = xasprintf("%s/%s", path, PIN_NAME);
    struct stat target;
    if (stat(link, &target) < 0)
        return errno != ENOENT && errno != ENOTDIR;
    return target.st_dev == version->st_dev && target.st_ino == version->st_ino;
}

static bool has_holder(const char *path, const struct stat *version)
{
    return any_entry(path, is_holder, version);
}

bool pin_exists(const char *version_dir)
{
    AUTO_FREE char *holders = xasprintf("%s/holders", version_dir);
    struct stat version;
    return stat(version_dir, &version) < 0 || any_entry(holders, has_holder, &version);
}
