/* Turns the records of one execution into E2B's events: lines of strict ASCII JSON.
 *
 * The same records always give the same lines, which is what lets a caller resume by counting. */
#pragma once

#include "supervisor/log/output_log.h"

typedef struct events events;

/* A preview is for a person: it has no data for programs, and has the state of widgets. */
events *events_new(bool is_preview);
void events_free(events *e);

/* Appends the lines, if any, for the execution's next record. Any payload is safe. */
void events_add(events *e, const log_record *record, span payload, buffer *out);

/* Appends the line of text, unescaped, that tells a reader of a RECORD_OMITTED. */
void events_explain_omission(span payload, buffer *text);
