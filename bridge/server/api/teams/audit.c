/* Reading the audit record: whole, or one sandbox's part of it as E2B's logs. */
#include "base/alloc.h"
#include "server/api/control/page.h"
#include "server/api/teams/report.h"

#include <sys/param.h>

enum { DEFAULT_LOG_LIMIT = 1000, MAX_LOG_LIMIT = 10000, US_PER_S = 1000 * 1000 };

typedef struct {
    api_request *request;
    report report;
    audit_query query;
    audit_found on_found;
    page page;
} audit_report;

static void release(void *state)
{
    AUTO_FREE audit_report *a = state;
    report_close(&a->report);
    json_decref(a->page.rows);
}

static audit_report *open_report(api_request *request, audit_found on_found, error *err)
{
    audit_report *a = xalloc(sizeof *a);
    *a = (audit_report){request, .on_found = on_found};
    request->state = a;
    request->release_state = release;
    if (!report_open(&a->report, request, err))
        return NULL;
    a->query.team = a->report.is_of_all ? NULL : scope_team(a->report.scope);
    a->query.last_us = REPORT_LAST_S * US_PER_S;
    return a;
}

static void search(void *data, const error *err)
{
    (void)err;
    audit_report *a = data;
    audit_search(a->request->api->audit, &a->query, a->on_found, a);
}

/* Refused connections reach the record when the meters are read. */
static void update_and_search(audit_report *a)
{
    scope_read_meters(a->report.scope, a->query.sandbox_id, search, a);
}

static void reply_with_page(void *data, json_t *entries, const error *err)
{
    audit_report *a = data;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (page_wants(&a->page, audit_time_us(json_array_get(entries, i))))
            json_array_append(a->page.rows, json_array_get(entries, i));
    }
    if (err)
        api_fail(a->request, err);
    else
        page_reply(&a->page, a->request);
}

static void list(api_request *request)
{
    error err;
    audit_report *a = open_report(request, reply_with_page, &err);
    if (!a || !report_read_times(&a->report, request, &err) ||
        !page_open(&a->page, request, PAGE_DEFAULT_LIMIT, &err)) {
        api_fail(request, &err);
        return;
    }
    a->query.sandbox_id = http_query(request->http, "sandboxID");
    a->query.key_id = http_query(request->http, "keyID");
    a->query.action = http_query(request->http, "action");
    a->query.first_us = a->report.start_s * US_PER_S;
    a->query.last_us = MAX(MIN(a->report.end_s * US_PER_S, a->page.after_us ?: INT64_MAX) - 1, 0);
    a->query.limit = (size_t)a->page.limit + 1;
    update_and_search(a);
}

static json_t *view_log_entry(json_t *entry)
{
    const char *detail = json_get_string(entry, "detail");
    json_t *fields = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (entry, name, value) {
        if (strcmp(name, "timestamp") != 0)
            json_object_set_new(fields, name,
                                json_is_string(value) ? json_incref(value)
                                : json_is_true(value)
                                    ? json_string("true")
                                    : json_sprintf("%lld", json_integer_value(value)));
    }
    return json_pack("{sO ss so so}", "timestamp", json_object_get(entry, "timestamp"), "level",
                     audit_is_failure(entry) ? "warn" : "info", "message",
                     json_sprintf("%s%s%s", json_get_string(entry, "action") ?: "",
                                  detail ? ": " : "", detail ?: ""),
                     "fields", fields);
}

static bool is_first_version(const api_request *request)
{
    return !span_starts_with(span_of(request->route->pattern), "/v2/");
}

static void reply_with_logs(api_request *request, const json_t *entries)
{
    json_t *structured = json_array();
    AUTO_JSON json_t *lines = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *view = view_log_entry(json_array_get(entries, i));
        json_array_append_new(lines,
                              json_pack("{sO sO}", "timestamp", json_object_get(view, "timestamp"),
                                        "line", json_object_get(view, "message")));
        json_array_append_new(structured, view);
    }
    api_reply(request, 200,
              is_first_version(request)
                  ? json_pack("{sO so}", "logs", lines, "logEntries", structured)
                  : json_pack("{so}", "logs", structured));
}

static void on_any_sought(void *data, json_t *entries, const error *err)
{
    const audit_report *a = data;
    if (err)
        api_fail(a->request, err);
    else if (json_array_size(entries) > 0)
        reply_with_logs(a->request, NULL);
    else
        api_refuse(a->request, ERR_NOT_FOUND, "sandbox %.100s was not found", a->query.sandbox_id);
}

/* A sandbox that was killed is known for as long as the record has any word of it. */
static void on_logs_found(void *data, json_t *entries, const error *err)
{
    audit_report *a = data;
    if (err) {
        api_fail(a->request, err);
    } else if (json_array_size(entries) > 0 ||
               scope_find(a->report.scope, a->query.sandbox_id, NULL)) {
        reply_with_logs(a->request, entries);
    } else {
        a->query = (audit_query){a->query.team, a->query.sandbox_id,
                                 .last_us = REPORT_LAST_S * US_PER_S, .limit = 1};
        audit_search(a->request->api->audit, &a->query, on_any_sought, a);
    }
}

static bool read_log_query(const api_request *request, audit_query *query, error *err)
{
    const char *direction = http_query(request->http, "direction") ?: "forward";
    const char *level = http_query(request->http, "level") ?: "info";
    int64_t from_ms = -1;
    int64_t limit = DEFAULT_LOG_LIMIT;
    if (!api_query_integer(request, is_first_version(request) ? "start" : "cursor", 0,
                           REPORT_LAST_S * 1000, &from_ms, err) ||
        !api_query_integer(request, "limit", 0, MAX_LOG_LIMIT, &limit, err))
        return false;
    query->oldest_first = strcmp(direction, "forward") == 0;
    if (!query->oldest_first && strcmp(direction, "backward") != 0)
        return error_set(err, ERR_INVALID, "direction must be forward or backward");
    query->failures_only = strcmp(level, "warn") == 0;
    /* No entry has the level "error". */
    query->limit = strcmp(level, "error") == 0 ? 0 : (size_t)limit;
    if (from_ms >= 0 && query->oldest_first)
        query->first_us = from_ms * 1000;
    else if (from_ms >= 0)
        query->last_us = from_ms * 1000 + 999;
    query->sandbox_id = http_param(request->http, "id");
    query->text = http_query(request->http, "search");
    return http_list_has("debug,info,warn,error", level) ||
           error_set(err, ERR_INVALID, "level must be debug, info, warn or error");
}

static void show_logs(api_request *request)
{
    error err;
    audit_report *a = open_report(request, on_logs_found, &err);
    if (a && read_log_query(request, &a->query, &err))
        update_and_search(a);
    else
        api_fail(request, &err);
}

static const api_route routes[] = {
    {"GET", "/audit", .handler = list},
    {"GET", "/sandboxes/{id}/logs", .handler = show_logs},
    {"GET", "/v2/sandboxes/{id}/logs", .handler = show_logs},
};

API_SURFACE(routes);
