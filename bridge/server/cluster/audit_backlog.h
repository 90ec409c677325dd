/* The audit's rows that the database is not known to have, oldest first. */
#pragma once

#include "base/json.h"

typedef struct audit_backlog audit_backlog;

audit_backlog *audit_backlog_new(void);

/* Consumes the row. If the backlog is full, the row is dropped, and the first such is logged. */
void audit_backlog_add(audit_backlog *b, json_t *row);
bool audit_backlog_is_empty(const audit_backlog *b);

/* The oldest rows, as a new array. They stay in the backlog until audit_backlog_drop_batch. */
json_t *audit_backlog_take_batch(audit_backlog *b);
/* Whether the batch that was last taken may have left some rows out. */
bool audit_backlog_batch_is_partial(const audit_backlog *b);
void audit_backlog_drop_batch(audit_backlog *b);
