#include "sandbox/stored_contexts.h"

#include "base/file.h"
#include "supervisor/protocol.h"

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
    error why;
    if (!file_read(dir_fd, SUPERVISOR_CONTEXTS_FILE, MAX_FILE_BYTES, &text, &why) &&
        why.code != ERR_NOT_FOUND) {
        error_format(err, why.code, "%s", why.message);
        return NULL;
    }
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
