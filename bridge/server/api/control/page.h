/* One page of a list that is ordered by time of creation. The token for the next page is the time
 * of this one's last row, so paging repeats and skips nothing while the list changes. */
#pragma once

#include "server/api/api.h"

enum { PAGE_DEFAULT_LIMIT = 100 };

typedef struct {
    int64_t limit;
    int64_t after_us; /* 0 on the first page */
    bool ascending;
    json_t *rows;
    int64_t last_us;
    bool has_more;
} page;

/* Reads ?limit= and ?nextToken=. After a success, page_reply must follow. */
MUST_CHECK bool page_open(page *p, const api_request *request, int64_t default_limit, error *err);

/* For each item in order: whether it belongs on this page. If so, add its row. */
bool page_wants(page *p, int64_t created_us);

void page_reply(page *p, api_request *request);
