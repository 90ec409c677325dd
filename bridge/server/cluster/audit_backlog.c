#include "server/cluster/audit_backlog.h"

#include "base/alloc.h"
#include "base/log.h"

#include <sys/param.h>

/* A row can take 3 KiB, and a batch must fit in a frame and in a statement's time. */
enum { ROWS_PER_BATCH = 2000, MAX_ROWS = 100 * 1000 };

struct audit_backlog {
    json_t *rows;
    size_t batch_len;
    bool is_dropping;
};

audit_backlog *audit_backlog_new(void)
{
    audit_backlog *b = xalloc(sizeof *b);
    b->rows = json_array();
    return b;
}

void audit_backlog_add(audit_backlog *b, json_t *row)
{
    bool is_full = json_array_size(b->rows) >= MAX_ROWS;
    if (!TAKE_VALUE(b->is_dropping, is_full) && is_full)
        log_error("audit_not_shared", "cause", "too many entries are waiting for the database");
    if (is_full)
        json_decref(row);
    else
        json_array_append_new(b->rows, row);
}

bool audit_backlog_is_empty(const audit_backlog *b)
{
    return json_array_size(b->rows) == 0;
}

static json_t *slice(const json_t *array, size_t first, size_t end)
{
    json_t *part = json_array();
    for (size_t i = first; i < end; i++)
        json_array_append(part, json_array_get(array, i));
    return part;
}

json_t *audit_backlog_take_batch(audit_backlog *b)
{
    b->batch_len = MIN(json_array_size(b->rows), ROWS_PER_BATCH);
    return slice(b->rows, 0, b->batch_len);
}

bool audit_backlog_batch_is_partial(const audit_backlog *b)
{
    return b->batch_len == ROWS_PER_BATCH;
}

void audit_backlog_drop_batch(audit_backlog *b)
{
    json_t *rest = slice(b->rows, b->batch_len, json_array_size(b->rows));
    json_decref(TAKE_VALUE(b->rows, rest));
}
