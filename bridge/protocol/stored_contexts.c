#include "protocol/stored_contexts.h"

#include "base/file.h"
#include "base/id.h"
#include "protocol/supervisor.h"

enum { MAX_FILE_BYTES = 256 * 1024 * 1024 };

void stored_contexts_apply(json_t *entries, json_t *change)
{
    const char *id = json_get_string(change, "id");
    if (id && json_is_true(json_object_get(change, "removed")))
        json_object_del(entries, id);
    else if (id)
        json_object_set(entries, id, change);
}

json_t *stored_contexts_read(int dir_fd, stored_contexts_state *state, error *err)
{
    AUTO_BUFFER buffer text = {0};
    /* A supervisor could put a link or a pipe of its sandbox's in the file's place. */
    AUTO_FD int fd =
        openat(dir_fd, SUPERVISOR_CONTEXTS_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT && !error_errno(err, errno, "open " SUPERVISOR_CONTEXTS_FILE)
               : !file_read_all(fd, MAX_FILE_BYTES, &text, err))
        return NULL;
    AUTO_JSON json_t *entries = json_object();
    bool is_torn = false;
    for (span rest = buffer_span(&text); rest.len > 0;) {
        const char *newline = memchr(rest.data, '\n', rest.len);
        span line = newline ? span_head(rest, (size_t)(newline - rest.data)) : rest;
        rest = span_after(rest, line.len + 1);
        AUTO_JSON json_t *change = json_parse_object(line, NULL);
        is_torn = is_torn || !change || !newline;
        if (json_get_integer(change, "version", 0) > STORED_CONTEXTS_VERSION) {
            error_format(err, ERR_UNSUPPORTED,
                         SUPERVISOR_CONTEXTS_FILE " was written by a newer cellbridge");
            return NULL;
        }
        stored_contexts_apply(entries, change);
    }
    if (state)
        *state = (stored_contexts_state){text.len, is_torn};
    return TAKE(entries);
}

json_t *stored_contexts_not_kept(const char *dir, error *err)
{
    AUTO_FD int dir_fd = file_open_dir(AT_FDCWD, dir, err);
    AUTO_JSON json_t *entries = dir_fd < 0 ? NULL : stored_contexts_read(dir_fd, NULL, err);
    json_t *rows = entries ? json_array() : NULL;
    const char *id;
    json_t *entry;
    json_object_foreach (entries, id, entry)
        json_array_extend(rows, json_object_get(entry, "not_kept"));
    return rows;
}

/* Appends the entries that `change` says it has changed. */
static bool amend(const char *dir, bool (*change)(json_t *entry), error *err)
{
    stored_contexts_state state;
    AUTO_FD int dir_fd = file_open_dir(AT_FDCWD, dir, err);
    AUTO_JSON json_t *entries = dir_fd < 0 ? NULL : stored_contexts_read(dir_fd, &state, err);
    if (!entries)
        return false;
    AUTO_BUFFER buffer lines = {0};
    const char *id;
    json_t *entry;
    json_object_foreach (entries, id, entry) {
        if (!change(entry))
            continue;
        json_write(&lines, entry);
        buffer_add_text(&lines, "\n");
    }
    if (lines.len == 0 || state.is_torn)
        return true;
    AUTO_FD int fd = openat(dir_fd, SUPERVISOR_CONTEXTS_FILE,
                            O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 ? file_write_all(fd, buffer_span(&lines), err)
                   : error_errno(err, errno, "open " SUPERVISOR_CONTEXTS_FILE);
}

/* A restore that ends just as its sandbox is paused for copying stores the entry once more. */
static bool is_just_rebuilt(const json_t *entry)
{
    return json_is_true(json_object_get(json_object_get(entry, "notice"), "expected")) &&
           strcmp(json_get_string(entry, "variables") ?: "", "saved") == 0;
}

static bool expect_rebuild(json_t *entry)
{
    if (json_object_del(entry, "not_kept") < 0 && !is_just_rebuilt(entry))
        return false;
    json_object_del(entry, "cause");
    json_object_set_new(entry, "expects_rebuild", json_true());
    return true;
}

bool stored_contexts_expect_rebuild(const char *dir, error *err)
{
    return amend(dir, expect_rebuild, err);
}

static bool expect_no_rebuild(json_t *entry)
{
    return json_object_set_new(entry, "expects_rebuild", json_false()) == 0;
}

bool stored_contexts_expect_no_rebuild(const char *dir, error *err)
{
    return amend(dir, expect_no_rebuild, err);
}

static bool want_fresh_seeds(json_t *entry)
{
    return json_object_set_new(entry, "fresh_seeds", json_true()) == 0;
}

bool stored_contexts_want_fresh_seeds(const char *dir, error *err)
{
    return amend(dir, want_fresh_seeds, err);
}

static void add_loss(json_t *entry, const char *cause)
{
    json_object_set_new(entry, "expects_rebuild", json_false());
    if (strcmp(json_get_string(entry, "variables") ?: "none", "none") != 0)
        json_object_set_new(entry, "cause", json_string(cause));
    else
        json_object_set_new(entry, "notice", json_pack("{ss}", "text", cause));
}

static bool is_default_python(const json_t *entry)
{
    return json_is_true(json_object_get(entry, "default")) &&
           strcmp(json_get_string(entry, "language") ?: "", "python") == 0;
}

bool stored_contexts_tell_of_loss(const char *dir, const char *cause, error *err)
{
    AUTO_FD int dir_fd = file_open_dir(AT_FDCWD, dir, err);
    AUTO_JSON json_t *entries = dir_fd < 0 ? NULL : stored_contexts_read(dir_fd, NULL, err);
    if (!entries)
        return false;
    bool has_default = false;
    const char *id;
    json_t *entry;
    json_object_foreach (entries, id, entry)
        has_default = has_default || is_default_python(entry);
    char new_id[ID_UUID_SIZE];
    if (!has_default)
        json_object_set_new(entries, "",
                            json_pack("{ss ss ss sb}", "id", id_uuid(new_id), "language", "python",
                                      "cwd", GUEST_HOME, "default", true));
    AUTO_BUFFER buffer lines = {0};
    buffer_printf(&lines, "{\"version\":%d}\n", STORED_CONTEXTS_VERSION);
    json_object_foreach (entries, id, entry) {
        add_loss(entry, cause);
        json_write(&lines, entry);
        buffer_add_text(&lines, "\n");
    }
    return file_replace(dir_fd, SUPERVISOR_CONTEXTS_FILE, buffer_span(&lines), 0600, err);
}
