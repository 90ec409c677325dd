#include "builder/walk.h"

#include <fnmatch.h>
#include <fts.h>
#include <string.h>

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void walker_close(FTS **walker)
{
    if (*walker)
        fts_close(*walker);
}

bool walk_is_listed(const char *const *list, const char *path)
{
    while (list && *list && fnmatch(*list, path, FNM_PATHNAME) != 0)
        list++;
    return list && *list;
}

bool walk_tree(const char *top, const walk_options *options, walk_visitor *visit, void *context,
               error *err)
{
    int flags = FTS_NOCHDIR | FTS_COMFOLLOW | FTS_PHYSICAL;
    AUTO(walker_close) FTS *walker = fts_open((char *[]){(char *)top, NULL}, flags, by_name);
    if (!walker)
        return error_errno(err, errno, "read %s", top);
    /* The top "/" has no other "/" after it. */
    size_t top_len = strcmp(top, "/") == 0 ? 0 : strlen(top);
    for (FTSENT *found; (found = fts_read(walker));) {
        int kind = found->fts_info;
        walk_entry entry = {found->fts_path, found->fts_level ? found->fts_path + top_len : "",
                            found->fts_statp};
        bool unreadable = kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS;
        if (unreadable && !options->skip_unreadable)
            return error_errno(err, found->fts_errno, "read %s", entry.path);
        if (unreadable || kind == FTS_DP || kind == FTS_DC || kind == FTS_SLNONE)
            continue;
        walk_verdict verdict =
            walk_is_listed(options->skip, entry.relative) ? WALK_SKIP : visit(context, &entry, err);
        if (verdict == WALK_FAILED)
            return false;
        if (verdict == WALK_SKIP)
            fts_set(walker, found, FTS_SKIP);
    }
    return errno == 0 || error_errno(err, errno, "read %s", top);
}
