/* The half of copy.h that sends. */
#include "cli/copy.h"

#include "base/alloc.h"
#include "base/json.h"
#include "cli/upload.h"
#include "command/terminal.h"

#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

/* What the sandbox gives a folder unasked. */
enum { USUAL_FOLDER_MODE = 0755 };

/* An upload would write through a link, which an earlier copy may have brought from elsewhere. */
static bool clear_links(const copier *c, const char *local, const char *remote, error *err)
{
    AUTO_BUFFER buffer listing = {0};
    json_scan entries;
    if (!copy_list(c, remote, &listing, &entries, err))
        return false;
    for (json_slice text; json_scan_next_item(&entries) && json_scan_value(&entries, &text);) {
        AUTO_JSON json_t *entry = json_parse_object(text.text, NULL);
        AUTO_FREE char *name = copy_unescape(json_get_string(entry, "name"));
        if (!json_object_get(entry, "isSymlink") || !copy_is_plain_name(name))
            continue;
        AUTO_FREE char *source = copy_path_within(local, name);
        AUTO_FREE char *link = copy_path_within(remote, name);
        struct stat status;
        if (lstat(source, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode))
            return error_set(err, ERR_CONFLICT, "%s is a link, so nothing was written in it", link);
        AUTO_JSON json_t *removed = copy_call(c, "Remove", link, err);
        if (!removed)
            return false;
    }
    return true;
}

/* Notes in fts_number whether it is new. */
static bool make_folder(const copier *c, FTSENT *entry, const char *remote, error *err)
{
    error failure = {0};
    AUTO_JSON json_t *made = copy_call(c, "MakeDir", remote, &failure);
    entry->fts_number = made != NULL;
    if (made)
        return true;
    if (failure.code == ERR_CONFLICT)
        return !c->is_exact || clear_links(c, entry->fts_path, remote, err);
    *err = failure;
    return false;
}

/* A new folder gets its mode last, since that may forbid writing in it. */
static bool finish_folder(upload_batch *batch, const copier *c, const FTSENT *entry,
                          const char *remote, error *err)
{
    mode_t mode = entry->fts_statp->st_mode & ACCESSPERMS;
    if (!entry->fts_number || !c->is_exact || mode == USUAL_FOLDER_MODE)
        return true;
    if ((mode & S_IRWXU) != S_IRWXU && !upload_batch_flush(batch, c, err))
        return false;
    AUTO_JSON json_t *set =
        copy_call_with(c, "SetMode", remote, json_pack("{s:i}", "mode", mode), err);
    return set != NULL;
}

static bool send_link(const copier *c, const char *local, const char *remote, error *err)
{
    char target[PATH_MAX] = {0};
    if (readlink(local, target, sizeof target - 1) < 0)
        return error_errno(err, errno, "read %s", local);
    AUTO_FREE char *text = copy_escape(target);
    AUTO_JSON json_t *made =
        copy_call_with(c, "MakeLink", remote, json_pack("{s:s}", "text", text), err);
    return made != NULL;
}

static void note_sent(const copier *c, const char *local)
{
    if (!c->baseline)
        return;
    content_hash content = content_hash_of_file(local);
    baseline_put(c->baseline, local, &content);
}

static bool send_entry(upload_batch *batch, const copier *c, FTSENT *entry, const char *remote,
                       error *err)
{
    struct stat target;
    if (entry->fts_info == FTS_DP)
        return finish_folder(batch, c, entry, remote, err);
    if (entry->fts_info == FTS_D)
        return make_folder(c, entry, remote, err);
    if (entry->fts_errno)
        return error_errno(err, entry->fts_errno, "read %s", entry->fts_path);
    if (c->is_exact && S_ISLNK(entry->fts_statp->st_mode))
        return send_link(c, entry->fts_path, remote, err);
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
    for (FTSENT *entry; sent && (entry = fts_read(walk));) {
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
