#include "supervisor/log/queries.h"

#include "protocol/supervisor.h"

enum { MAX_LISTED_CODE_BYTES = 2 * 1024 * 1024 };

typedef struct {
    const char *context_id; /* these two are optional */
    const char *stage;
    log_position before;
    int64_t limit;
} listing;

/* Leaves *begin alone if the request has no such field. */
static bool find_execution(history *h, const json_t *request, const char *field,
                           log_position *begin, error *err)
{
    const char *id = NULL;
    if (!json_field_string(request, field, &id, err))
        return false;
    if (id)
        *begin = history_find(h, id);
    return *begin != 0 ||
           error_set(err, ERR_NOT_FOUND, "execution %.64s was not found", id ? id : "");
}

static const char *stage_of(const history *h, log_position begin)
{
    if (!history_is_open(h, begin))
        return "ended";
    return history_has_started(h, begin) ? "running" : "queued";
}

static bool check_stage(const char *stage, error *err)
{
    return !stage || strcmp(stage, "queued") == 0 || strcmp(stage, "running") == 0 ||
           strcmp(stage, "ended") == 0 ||
           error_set(err, ERR_INVALID, "state must be queued, running or ended");
}

static json_t *newest_executions(const history *h, listing wanted)
{
    json_t *rows = json_array();
    size_t code_bytes = 0;
    log_position begin = wanted.before;
    while (json_array_size(rows) < (size_t)wanted.limit && code_bytes < MAX_LISTED_CODE_BYTES &&
           (begin = history_previous(h, begin)) != 0) {
        if (wanted.stage && strcmp(wanted.stage, stage_of(h, begin)) != 0)
            continue;
        json_t *row = history_describe(h, begin, wanted.context_id);
        code_bytes += json_string_length(json_object_get(row, "code"));
        if (row)
            json_array_insert_new(rows, 0, row);
    }
    return rows;
}

json_t *query_executions(history *h, const json_t *request, error *err)
{
    listing wanted = {.before = UINT64_MAX, .limit = SUPERVISOR_DEFAULT_LISTED};
    if (!json_field_string(request, "context_id", &wanted.context_id, err) ||
        !json_field_string(request, "state", &wanted.stage, err) ||
        !check_stage(wanted.stage, err) ||
        !json_field_integer(request, "limit", 1, SUPERVISOR_MAX_LISTED, &wanted.limit, err) ||
        !find_execution(h, request, "before", &wanted.before, err))
        return NULL;
    return json_pack("{so}", "executions", newest_executions(h, wanted));
}

bool query_read_follow(history *h, const json_t *request, follow_request *out, error *err)
{
    int64_t after = 0;
    *out = (follow_request){.is_preview = json_is_true(json_object_get(request, "preview"))};
    if (!find_execution(h, request, "execution_id", &out->begin, err) ||
        !json_field_integer(request, "after", 0, INT64_MAX, &after, err))
        return false;
    out->after = (uint64_t)after;
    return true;
}
