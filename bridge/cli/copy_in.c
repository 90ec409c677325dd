/* The half of copy.h that sends. */
#include "cli/copy.h"

#include "base/alloc.h"
#include "base/json.h"
#include "cli/upload.h"
#include "command/terminal.h"

#include <fts.h>
#include <sys/stat.h>

static bool make_folder(const copier *c, const char *remote, error *err)
{
    error failure = {0};
    AUTO_JSON json_t *made = copy_call(c, "MakeDir", remote, &failure);
    if (made || failure.code == ERR_CONFLICT)
        return true;
    *err = failure;
    return false;
}

static void note_sent(const copier *c, const char *local)
{
    if (!c->baseline)
        return;
    content_hash content = content_hash_of_file(local);
    baseline_put(c->baseline, local, &content);
}

static bool send_entry(upload_batch *batch, const copier *c, const FTSENT *entry,
                       const char *remote, error *err)
{
    struct stat target;
    if (entry->fts_info == FTS_DP)
        return true;
    if (entry->fts_info == FTS_D)
        return make_folder(c, remote, err);
    if (entry->fts_errno)
        return error_errno(err, entry->fts_errno, "read %s", entry->fts_path);
    if (stat(entry->fts_path, &target) == 0 && S_ISREG(target.st_mode)) {
        note_sent(c, entry->fts_path);
        return upload_batch_add(batch, c, entry->fts_path, remote, err);
    }
    terminal_say("Left out %s: it is not a file or a real folder", entry->fts_path);
    return true;
}

static bool send_folder(const copier *c, const char *local, const char *remote, error *err)
{
    AUTO_FREE char *root = xasprintf("%s/.", local);
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return error_errno(err, errno, "open %s", local);
    AUTO_UPLOAD_BATCH upload_batch batch = {0};
    bool sent = true;
    for (const FTSENT *entry; sent && (entry = fts_read(walk));) {
        AUTO_FREE char *target = xasprintf("%s%s", remote, entry->fts_path + strlen(root));
        sent = send_entry(&batch, c, entry, target, err);
    }
    fts_close(walk);
    return sent && upload_batch_flush(&batch, c, err);
}

static bool names_folder(const copier *c, const char *remote)
{
    if (remote[strlen(remote) - 1] == '/')
        return true;
    error ignored = {0};
    AUTO_JSON json_t *found = copy_call(c, "Stat", remote, &ignored);
    return copy_entry_is_folder(json_object_get(found, "entry"));
}

bool copy_in(const copier *c, const char *local, const char *remote, error *err)
{
    if (strcmp(local, "-") == 0)
        return upload_file(c, local, remote, err);
    struct stat status;
    if (stat(local, &status) != 0)
        return error_errno(err, errno, "open %s", local);
    AUTO_FREE char *target =
        names_folder(c, remote) ? copy_path_within(remote, local) : xstrdup(remote);
    if (S_ISREG(status.st_mode))
        note_sent(c, local);
    return S_ISDIR(status.st_mode) ? send_folder(c, local, target, err)
                                   : upload_file(c, local, target, err);
}
