/* E2B's filters for the list of sandboxes, as a query gives them. */
#pragma once

#include "server/http/http.h"

typedef struct {
    unsigned states; /* a bit for each sandbox_state; 0 if none was named */
    json_t *metadata;
    const char *origin; /* a template or snapshot, borrowed from the query; or NULL */
    int64_t started_after_us;
    bool ascending;
} filter;

/* Passes over the query's fields for paging. Release the filter either way. */
MUST_CHECK bool filter_parse(filter *f, const http_field *queries, error *err);
void filter_release(filter *f);
