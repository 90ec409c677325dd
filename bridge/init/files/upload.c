#include "init/files/transfer.h"

#include "init/files/draft.h"
#include "init/files/file_path.h"
#include "init/files/gunzip.h"
#include "init/files/multipart.h"

#include <inttypes.h>

enum { BATCH_SIZE = 64, MAX_FILES = 100000 };

/* The body flows through gunzip and form, where there are any, into the last draft. */
typedef struct {
    const init_call *call;
    json_t *metadata; /* NULL if there is none */
    gunzip *gunzip;
    multipart *form;
    draft *drafts[BATCH_SIZE];
    size_t draft_count;
    json_t *written;
    uint64_t received_len;
    uint64_t disk_mb;
    bool is_watched; /* Linux does not enforce disk_mb */
} upload;

static void free_drafts(upload *u)
{
    while (u->draft_count > 0)
        draft_free(u->drafts[--u->draft_count]);
}

static void upload_release(upload *u)
{
    free_drafts(u);
    gunzip_free(u->gunzip);
    multipart_free(u->form);
    json_decref(u->written);
}

static bool commit_drafts(upload *u, error *err)
{
    bool committed = draft_commit(u->drafts, u->draft_count, err);
    free_drafts(u);
    return committed;
}

static bool begin_file(upload *u, span given_path, error *err)
{
    if (given_path.len == 0)
        return error_set(err, ERR_INVALID,
                         "give the file's path as ?path=, or as a part's filename");
    if (json_array_size(u->written) == MAX_FILES)
        return error_set(err, ERR_TOO_LARGE, "one upload can have at most %d files", MAX_FILES);
    if (u->draft_count == BATCH_SIZE && !commit_drafts(u, err))
        return false;
    AUTO_FREE char *path = file_path_resolve(&u->call->user, given_path, err);
    draft *d = path ? draft_open(path, &u->call->user, u->metadata, err) : NULL;
    if (!d)
        return false;
    u->drafts[u->draft_count++] = d;
    json_array_append_new(u->written, json_pack("{s:o,s:o,s:s,s:O*}", "name",
                                                file_path_to_json(file_path_name(path)), "path",
                                                file_path_to_json(path), "type", "file", "metadata",
                                                u->metadata));
    if (u->is_watched)
        draft_keep_reserve(d);
    if (json_is_false(json_object_get(u->call->opening, "overwrite")))
        draft_forbid_replacing(d);
    int64_t mode = json_get_integer(u->call->opening, "mode", -1);
    return (!json_is_true(json_object_get(u->call->opening, "executable")) ||
            draft_make_executable(d, err)) &&
           (mode < 0 || draft_limit_mode(d, (mode_t)mode, err));
}

static bool on_part(void *data, const char *name, const char *filename, error *err)
{
    upload *u = data;
    if (strcmp(name, "file") != 0)
        return error_set(err, ERR_INVALID, "the form has a part named '%s', not 'file'", name);
    if (u->call->message.len == 0)
        return begin_file(u, span_of(filename ? filename : ""), err);
    if (json_array_size(u->written) > 0)
        return error_set(err, ERR_INVALID, "several files cannot be uploaded to one ?path=");
    return begin_file(u, u->call->message, err);
}

static bool on_content(void *data, span bytes, error *err)
{
    upload *u = data;
    /* The supervisor's watch on the disk cannot see a draft. */
    u->received_len += bytes.len;
    if (u->is_watched && u->disk_mb > 0 && u->received_len > u->disk_mb * MIB)
        return error_set(err, ERR_NO_SPACE,
                         "the upload is larger than the sandbox's disk, of %" PRIu64 " MiB",
                         u->disk_mb);
    if (draft_write(u->drafts[u->draft_count - 1], bytes, err))
        return true;
    if (err->code == ERR_NO_SPACE && u->disk_mb > 0)
        return error_wrap(err, "in a sandbox with a disk of %" PRIu64 " MiB", u->disk_mb);
    return false;
}

static bool on_plain_body(void *data, span bytes, error *err)
{
    upload *u = data;
    return u->form ? multipart_feed(u->form, bytes, err) : on_content(u, bytes, err);
}

static bool set_up(upload *u, error *err)
{
    static const multipart_handlers handlers = {on_part, on_content};
    const json_t *options = u->call->opening;
    u->disk_mb = (uint64_t)json_get_integer(options, "disk_mb", 0);
    u->is_watched = json_is_true(json_object_get(options, "watched"));
    json_t *metadata = json_object_get(options, "metadata");
    u->metadata = json_object_size(metadata) > 0 ? metadata : NULL;
    if (json_is_true(json_object_get(options, "gzip")))
        u->gunzip = gunzip_new(on_plain_body, u);
    const char *form_type = json_get_string(options, "form_type");
    if (!form_type)
        return begin_file(u, u->call->message, err);
    u->form = multipart_new(form_type, &handlers, u, err);
    return u->form != NULL;
}

static bool receive(upload *u, init_call *call, error *err)
{
    AUTO_FRAME frame piece = {0};
    do {
        if (!init_call_read_body(call, &piece, err) ||
            !(u->gunzip ? gunzip_feed(u->gunzip, piece.payload, err)
                        : on_plain_body(u, piece.payload, err)))
            return false;
    } while (piece.payload.len > 0);
    return (!u->gunzip || gunzip_finish(u->gunzip, err)) &&
           (!u->form || multipart_finish(u->form, err));
}

bool transfer_upload(init_call *call, error *err)
{
    AUTO(upload_release) upload u = {.call = call, .written = json_array()};
    if (!set_up(&u, err) || !receive(&u, call, err) || !commit_drafts(&u, err))
        return false;
    call->result = TAKE(u.written);
    return true;
}
