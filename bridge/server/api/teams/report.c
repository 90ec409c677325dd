#include "server/api/teams/report.h"

/* Each holds a worker, or the store. */
enum { MAX_PER_TEAM = 4 };

bool report_open(report *r, const api_request *request, error *err)
{
    const char *name = http_query(request->http, "team");
    *r = (report){name ? scope_find_team(request->scope, name, err) : request->scope,
                  .is_of_all = !name && team_is_operator(scope_team(request->scope)),
                  .end_s = REPORT_LAST_S};
    if (!r->scope)
        return false;
    team_activity *activity = request->admitted_to;
    if (activity && activity->reports == MAX_PER_TEAM)
        return error_set(err, ERR_BUSY, "%d of the team's reports are under way; try again later",
                         MAX_PER_TEAM);
    if (activity)
        activity->reports++;
    r->counted_in = activity;
    return true;
}

bool report_read_times(report *r, const api_request *request, error *err)
{
    return api_query_integer(request, "start", 0, REPORT_LAST_S, &r->start_s, err) &&
           api_query_integer(request, "end", r->start_s, REPORT_LAST_S, &r->end_s, err);
}

void report_close(report *r)
{
    if (r->counted_in)
        r->counted_in->reports--;
}
