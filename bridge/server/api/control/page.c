#include "server/api/control/page.h"

#include <inttypes.h>

enum { MAX_LIMIT = 10000 };

bool page_open(page *p, const api_request *request, int64_t default_limit, error *err)
{
    *p = (page){.limit = default_limit};
    if (!api_query_integer(request, "limit", 1, MAX_LIMIT, &p->limit, err))
        return false;
    if (!api_query_integer(request, "nextToken", 1, INT64_MAX, &p->after_us, NULL))
        return error_set(err, ERR_INVALID, "nextToken is not one that X-Next-Token gave");
    p->rows = json_array();
    return true;
}

bool page_wants(page *p, int64_t created_us)
{
    if (p->after_us > 0 && (p->ascending ? created_us <= p->after_us : created_us >= p->after_us))
        return false;
    p->has_more = (int64_t)json_array_size(p->rows) == p->limit;
    if (!p->has_more)
        p->last_us = created_us;
    return !p->has_more;
}

void page_reply(page *p, api_request *request)
{
    if (p->has_more) {
        char token[32];
        snprintf(token, sizeof token, "%" PRId64, p->last_us);
        http_add_header(request->http, "X-Next-Token", token);
    }
    api_reply(request, 200, TAKE(p->rows));
}
