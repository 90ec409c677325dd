/* The executions of a sandbox: how each begins and ends in the output log, and an index of the
 * latest. An execution is known by the position of its first record. */
#pragma once

#include "base/id.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "supervisor/log/output_log.h"

typedef struct history history;

enum { HISTORY_INDEXED_EXECUTIONS = 10000 };

/* Stored at the start of a RECORD_BEGIN. */
typedef struct {
    char id[ID_UUID_SIZE];
    char context_id[ID_UUID_SIZE];
    char language[38];
} execution_head;

typedef enum { VARIABLES_KEPT, VARIABLES_RESTORED, VARIABLES_LOST } variables_fate;

typedef struct {
    const char *error_name; /* NULL if the cell succeeded */
    span error_value;
    span traceback;
    variables_fate variables;
    int64_t restored_to;    /* for VARIABLES_RESTORED: the execution count of the checkpoint */
    const json_t *not_kept; /* optional */
    int64_t not_kept_total; /* more than that list holds, if it was cut */
    const char *notice;     /* optional: what became of the variables, if no error says it */
    int64_t execution_count;
    int64_t duration_ms;
    json_slice files; /* optional */
    bool files_incomplete;
} ending;

/* Indexes the log, which is borrowed, and ends the executions that an earlier process left open
 * with that error. `cause` is a sentence, or NULL if nobody knows. */
history *history_new(output_log *log, const char *error_name, const char *cause);

/* The same, but leaves them open. */
history *history_open(output_log *log);

output_log *history_log(const history *h);

/* Where the RECORD_HELD records of earlier processes begin: past the end if there are none. */
log_position history_first_held(const history *h);

/* head->id must be a UUID. Fails if the disk has been full for so long that memory is too. */
MUST_CHECK bool history_begin(history *h, const execution_head *head, span code,
                              log_position *begin, error *err);

/* Writes the one ending of an execution, and publishes it. */
void history_end(history *h, log_position begin, const ending *end);

/* 0 if it is not among the indexed ones. */
log_position history_find(history *h, const char *execution_id);

/* The latest indexed execution that begins before `position`, or 0. */
log_position history_previous(const history *h, log_position position);

void history_mark_started(history *h, log_position begin);
bool history_has_started(const history *h, log_position begin);
bool history_is_open(const history *h, log_position begin);

/* Whether the ending has been sent to any caller. */
void history_mark_told(history *h, log_position begin);
bool history_was_told(const history *h, log_position begin);

/* Splits the payload of a RECORD_BEGIN. */
MUST_CHECK bool history_parse_begin(span payload, execution_head *head, span *code);

/* A new EXECUTION object as in protocol/supervisor.h. NULL if it is not of
 * that context, unless context_id is NULL, or has left the log. */
json_t *history_describe(const history *h, log_position begin, const char *context_id);
