#include "cli/jupyter/notebook_files.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "cli/upload.h"
#include "command/terminal.h"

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

typedef struct {
    const copier *copier;
    int64_t since_ns;
    bool sandbox_is_new;
    upload_batch batch;
    json_t *batched; /* hashes by path, for the baseline once the batch has arrived */
} uploader;

static void uploader_release(uploader *u)
{
    upload_batch_release(&u->batch);
    json_decref(u->batched);
}

static bool hash_piece(void *state, span bytes, error *err)
{
    (void)err;
    crypto_generichash_update(state, (const uint8_t *)bytes.data, bytes.len);
    return true;
}

/* Leaves *out alone if there is no such file. */
static bool hash_remote(const copier *c, const char *path, content_hash *out, error *err)
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES);
    AUTO_FREE char *route = copy_content_route(path);
    client_request request = {"GET", route, c->sandbox, .on_data = hash_piece, .data = &state};
    if (!client_send(c->bridge, &request, err))
        return err->code == ERR_NOT_FOUND;
    *out = content_hash_finish(&state);
    return true;
}

bool notebook_files_is_as_uploaded(const copier *c, const char *path)
{
    content_hash there = {0};
    return access(path, F_OK) == 0 && hash_remote(c, path, &there, &(error){0}) &&
           baseline_has(c->baseline, path, &there);
}

static bool move_aside(const copier *c, const char *path, error *err)
{
    for (unsigned n = 1;; n++) {
        AUTO_FREE char *name = baseline_conflict_name(path, n);
        AUTO_JSON json_t *taken = copy_call(c, "Stat", name, err);
        if (!taken && err->code != ERR_NOT_FOUND)
            return false;
        /* It must not replace a local file either, when it is downloaded. */
        if (!taken && lstat(name, &(struct stat){0}) != 0) {
            terminal_say("Uploading your %s. The sandbox's is kept there as %s", path, name);
            return copy_move(c, path, name, err);
        }
    }
}

static bool upload_if_edited(uploader *u, const char *path, error *err)
{
    const copier *c = u->copier;
    content_hash here = content_hash_of_file(path);
    content_hash there = {0};
    if (baseline_has(c->baseline, path, &here))
        return true;
    if (!u->sandbox_is_new && !hash_remote(c, path, &there, err))
        return false;
    bool is_there = *there.hex && strcmp(here.hex, there.hex) == 0;
    bool was_edited_there = *there.hex && !is_there && !baseline_has(c->baseline, path, &there);
    if (was_edited_there && !move_aside(c, path, err))
        return false;
    if (!is_there && !upload_batch_add(&u->batch, c, path, path, err))
        return false;
    json_object_set_new_nocheck(u->batched, path, json_string(here.hex));
    return true;
}

static bool flush(uploader *u, error *err)
{
    if (!upload_batch_flush(&u->batch, u->copier, err))
        return false;
    const char *path;
    json_t *hex;
    json_object_foreach (u->batched, path, hex) {
        content_hash sent;
        snprintf(sent.hex, sizeof sent.hex, "%s", json_string_value(hex));
        baseline_put(u->copier->baseline, path, &sent);
    }
    json_object_clear(u->batched);
    return true;
}

static bool upload_trees(uploader *u, char *const *roots, error *err)
{
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return error_errno(err, errno, "open %s", roots[0]);
    bool sent = true;
    for (FTSENT *entry; sent && (entry = fts_read(walk));) {
        if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.') {
            fts_set(walk, entry, FTS_SKIP);
            baseline_withhold(u->copier->baseline, entry->fts_path);
        } else if (entry->fts_info == FTS_DNR) {
            sent = error_errno(err, entry->fts_errno, "read %s", entry->fts_path);
        } else if (entry->fts_info == FTS_D && entry->fts_level == FTS_ROOTLEVEL) {
            /* A hidden folder that is named is not withheld. */
            baseline_put(u->copier->baseline, entry->fts_path, &(content_hash){0});
        } else if (is_file_changed_since(entry->fts_path, u->since_ns)) {
            sent = upload_if_edited(u, entry->fts_path, err);
        }
    }
    fts_close(walk);
    return sent && flush(u, err);
}

/* One kernelspec serves many notebooks, so a pattern may well match nothing. */
static bool upload_matches(uploader *u, const char *pattern, error *err)
{
    glob_t found = {0};
    bool sent = glob(pattern, 0, NULL, &found) != 0 || upload_trees(u, found.gl_pathv, err);
    globfree(&found);
    return sent || error_wrap(err, "upload %s", pattern);
}

/* The likes of .git and .env beside a notebook are not an earlier run's results. */
static void withhold_hidden(baseline *b)
{
    glob_t found = {0};
    glob(".[!.]*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        baseline_withhold(b, found.gl_pathv[i]);
    globfree(&found);
}

bool notebook_files_upload(const copier *c, const cli_args *args, int64_t since_ns, error *err)
{
    withhold_hidden(c->baseline);
    bool sandbox_is_new = since_ns == 0 && !cli_flag(args, "sandbox");
    AUTO(uploader_release) uploader u = {c, since_ns, sandbox_is_new, .batched = json_object()};
    for (const char *const *pattern = cli_values(args, "upload"); *pattern; pattern++) {
        if (!upload_matches(&u, *pattern, err))
            return false;
    }
    AUTO_FREE char *more = xstrdup(getenv("CELLBRIDGE_UPLOAD") ?: "");
    for (char *rest = more, *pattern; (pattern = strsep(&rest, ":"));) {
        if (!upload_matches(&u, pattern, err))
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
