#include "cli/jupyter/notebook_files.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/upload.h"

#include <fts.h>
#include <glob.h>
#include <libgen.h>
#include <sys/stat.h>

static bool is_file_changed_since(const char *path, int64_t since_ns)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_ctim.tv_sec * 1000 * NS_PER_MS + status.st_ctim.tv_nsec >= since_ns;
}

static bool upload_trees(const copier *c, char *const *roots, int64_t since_ns, error *err)
{
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return error_errno(err, errno, "open %s", roots[0]);
    AUTO_UPLOAD_BATCH upload_batch batch = {0};
    bool sent = true;
    for (FTSENT *entry; sent && (entry = fts_read(walk));) {
        if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DNR)
            sent = error_errno(err, entry->fts_errno, "read %s", entry->fts_path);
        else if (is_file_changed_since(entry->fts_path, since_ns))
            sent = upload_batch_add(&batch, c, entry->fts_path, entry->fts_path, err);
    }
    fts_close(walk);
    return sent && upload_batch_flush(&batch, c, err);
}

/* One kernelspec serves many notebooks, so a pattern may well match nothing. */
static bool upload_matches(const copier *c, const char *pattern, int64_t since_ns, error *err)
{
    glob_t found = {0};
    bool sent =
        glob(pattern, 0, NULL, &found) != 0 || upload_trees(c, found.gl_pathv, since_ns, err);
    globfree(&found);
    return sent || error_wrap(err, "upload %s", pattern);
}

bool notebook_files_upload(const copier *c, const cli_args *args, int64_t since_ns, error *err)
{
    for (const char *const *pattern = cli_values(args, "upload"); *pattern; pattern++) {
        if (!upload_matches(c, *pattern, since_ns, err))
            return false;
    }
    AUTO_FREE char *more = xstrdup(getenv("CELLBRIDGE_UPLOAD") ?: "");
    for (char *rest = more, *pattern; (pattern = strsep(&rest, ":"));) {
        if (!upload_matches(c, pattern, since_ns, err))
            return false;
    }
    return true;
}

bool notebook_files_download(const copier *c, const cli_args *args, error *err)
{
    bool fetched = true;
    for (const char *const *path = cli_values(args, "download"); *path; path++) {
        AUTO_FREE char *copy = xstrdup(*path);
        AUTO_FREE char *folder = xasprintf("%s/", dirname(copy));
        error failure = {0};
        if (!copy_out(c, *path, folder, &failure) && failure.code != ERR_NOT_FOUND)
            fetched = error_set(err, failure.code, "download %s: %s", *path, failure.message);
    }
    return fetched;
}
