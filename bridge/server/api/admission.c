#include "server/api/admission.h"

#include "base/clock.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* A quarter of the connections that the server takes. */
    MAX_OPEN_REQUESTS = 2048,
    /* Each is a process, outside every sandbox's limits. */
    MAX_HISTORY_READERS = 16,
    /* A short cell is over well within this. */
    LONGEST_TURN_MS = 5,
    MAX_AWAITED_SEARCHES = 256,
    RESTS_PER_VAIN_SEARCH = 4,
    NS_PER_S = 1000 * NS_PER_MS,
};

/* A second's worth may come at once. */
static bool check_rate(const team *t, error *err)
{
    int64_t rate = team_get_rules(t)->quotas[QUOTA_REQUESTS_PER_SECOND];
    if (rate == 0)
        return true;
    int64_t now_ns = clock_monotonic_ns();
    int64_t *due_ns = &team_get_activity(t)->rate_due_ns;
    int64_t next_ns = MAX(*due_ns, now_ns) + NS_PER_S / rate;
    if (next_ns > now_ns + NS_PER_S)
        return error_set(err, ERR_BUSY, "the quota %s of team %s is %" PRId64 ": try again shortly",
                         team_quota_name(QUOTA_REQUESTS_PER_SECOND), team_name(t), rate);
    *due_ns = next_ns;
    return true;
}

bool admission_enter(api_request *request, error *err)
{
    const team *t = request->key ? key_team(request->key) : NULL;
    if (!t || team_is_operator(t))
        return true;
    team_activity *activity = team_get_activity(t);
    if (activity->open_requests == MAX_OPEN_REQUESTS)
        error_format(err, ERR_BUSY, "team %s has %d requests open, which is the limit",
                     team_name(t), MAX_OPEN_REQUESTS);
    else if (check_rate(t, err))
        request->admitted_to = activity;
    if (!request->admitted_to) {
        http_add_header(request->http, "Retry-After", "1");
        return false;
    }
    activity->open_requests++;
    activity->last_request_ms = clock_monotonic_ms();
    http_set_tag(request->http, request->key);
    return true;
}

void admission_await_turn(api_request *request, void (*go)(void *request))
{
    team_activity *activity = request->admitted_to;
    if (!activity) {
        go(request);
        return;
    }
    if (!activity->request_turns)
        activity->request_turns = turns_new(
            request->api->loop, scope_config(request->scope)->host.cpu_count, LONGEST_TURN_MS);
    turn_take(activity->request_turns, &request->turn, go, request);
}

void admission_await_search(api_request *request, void (*go)(void *request))
{
    api *a = request->api;
    if (a->awaited_searches == MAX_AWAITED_SEARCHES) {
        http_add_header(request->http, "Retry-After", "1");
        api_refuse(request, ERR_BUSY, "too many signed URLs are waiting to be checked");
        return;
    }
    a->awaited_searches++;
    a->search_turns = a->search_turns ?: turns_new(a->loop, 1, LONGEST_TURN_MS);
    turn_take(a->search_turns, &request->turn, go, request);
}

int64_t admission_begin_search(api_request *request)
{
    request->api->awaited_searches--;
    turn_give_up(&request->turn);
    return clock_monotonic_ns();
}

void admission_note_vain_search(const api *a, int64_t began_ns)
{
    turns_rest(a->search_turns,
               (uint64_t)(clock_monotonic_ns() - began_ns) * RESTS_PER_VAIN_SEARCH);
}

bool admission_add_history_reader(api_request *request, error *err)
{
    team_activity *activity = team_get_activity(key_team(request->key));
    if (activity->history_readers == MAX_HISTORY_READERS) {
        http_add_header(request->http, "Retry-After", "1");
        return error_set(err, ERR_BUSY,
                         "%d requests are reading hibernated sandboxes, which is the limit",
                         MAX_HISTORY_READERS);
    }
    activity->history_readers++;
    request->reads_history = true;
    return true;
}

void admission_leave(api_request *request)
{
    turn_give_up(&request->turn);
    if (request->admitted_to)
        request->admitted_to->open_requests--;
    if (request->reads_history)
        team_get_activity(key_team(request->key))->history_readers--;
}
