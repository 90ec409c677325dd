/* What the reports of usage and from the audit record share. */
#pragma once

#include "server/api/api.h"

/* The last second of the year 9999. */
#define REPORT_LAST_S INT64_C(253402300799)

typedef struct {
    scope *scope;    /* whose it is: ?team=, else the caller's */
    bool is_of_all;  /* the operator named no team */
    int64_t start_s; /* since the epoch; the end is not included */
    int64_t end_s;
    team_activity *counted_in;
} report;

/* ERR_BUSY if the team has too many under way. report_close follows even a failure. */
MUST_CHECK bool report_open(report *r, const api_request *request, error *err);
void report_close(report *r);

/* Reads ?start= and ?end=. */
MUST_CHECK bool report_read_times(report *r, const api_request *request, error *err);
