/* Writes one context's output to the log, within the limits, marking what it leaves out.
 *
 * Output that comes while no execution is open is held for the next one. It is logged
 * meanwhile as RECORD_HELD, from which a later process can recall it. */
#pragma once

#include "supervisor/log/failure.h"
#include "supervisor/log/output_log.h"

typedef struct recorder recorder;

enum {
    RECORDER_MAX_EXECUTION_BYTES = 256 * 1024 * 1024,
    RECORDER_MAX_HELD_BYTES = 1024 * 1024,
    RECORDER_MAX_TEXT_BYTES = 64 * 1024, /* of one record, and so of one event */
};

recorder *recorder_new(output_log *log, const char *context_id, size_t max_execution_bytes);
void recorder_free(recorder *r);

/* With an execution of 0, nothing is open. */
void recorder_open(recorder *r, log_position execution);
/* Call before the execution's ending is written. */
void recorder_close(recorder *r);

/* Logs all that is held once more: with an exact count of what was left out, and clear
 * of trimming. */
void recorder_log_held_anew(recorder *r);

/* Takes the RECORD_HELD records of earlier processes in order, and ignores other contexts'. */
void recorder_recall(recorder *r, const log_record *record, span payload);

void recorder_add_count(recorder *r, int64_t execution_count);

/* kind is RECORD_STDOUT or RECORD_STDERR. */
void recorder_add_text(recorder *r, record_kind kind, span text);

/* Shows an error that did not end a cell, as a script would: on standard error. */
void recorder_add_failure(recorder *r, const failure *f);

/* Takes the content of any iopub message, and ignores those that are not output. */
void recorder_add_message(recorder *r, const char *type, span content);
