/* GET /usage: what teams have used, by period. */
#include "base/alloc.h"
#include "base/clock.h"
#include "server/api/control/view.h"
#include "server/api/teams/report.h"

#include <sys/param.h>
#include <time.h>

typedef enum { PERIOD_WHOLE, PERIOD_HOUR, PERIOD_DAY, PERIOD_MONTH, PERIOD_COUNT } period;

typedef struct {
    api_request *request;
    report report;
    period period;
    json_t *rows;
    scope *team; /* whose hours are being read */
    bool has_row;
    int64_t row_start_s, row_end_s;
    ledger_amount row;
} usage_report;

static void release(void *state)
{
    AUTO_FREE usage_report *u = state;
    report_close(&u->report);
    json_decref(u->rows);
}

static void end_row(usage_report *u)
{
    if (!TAKE_VALUE(u->has_row, false))
        return;
    const int64_t *figures = u->row.figures;
    json_array_append_new(
        u->rows, json_pack("{ss so so sf sf sf sI sI sI}", "team", team_name(scope_team(u->team)),
                           "start", view_time(u->row_start_s * 1000 * 1000), "end",
                           view_time(u->row_end_s * 1000 * 1000), "sandboxSeconds",
                           (double)figures[LEDGER_SANDBOX_MS] / 1e3, "cpuSeconds",
                           (double)figures[LEDGER_CPU_US] / 1e6, "memoryMBSeconds",
                           (double)figures[LEDGER_MEMORY_MB_MS] / 1e3, "diskBytes",
                           (json_int_t)figures[LEDGER_DISK_BYTES], "bytesOut",
                           (json_int_t)figures[LEDGER_BYTES_OUT], "cells",
                           (json_int_t)figures[LEDGER_CELLS]));
}

static int64_t whole_hours(int64_t seconds)
{
    return (seconds + LEDGER_HOUR_S - 1) / LEDGER_HOUR_S * LEDGER_HOUR_S;
}

static void begin_row(usage_report *u, int64_t hour_s)
{
    struct tm date;
    gmtime_r(&(time_t){hour_s}, &date);
    date.tm_hour = u->period == PERIOD_HOUR ? date.tm_hour : 0;
    date.tm_mday = u->period == PERIOD_MONTH ? 1 : date.tm_mday;
    u->row_start_s = MAX(timegm(&date), u->report.start_s);
    ++*(u->period == PERIOD_HOUR  ? &date.tm_hour
        : u->period == PERIOD_DAY ? &date.tm_mday
                                  : &date.tm_mon);
    u->row_end_s = MIN(timegm(&date), u->report.end_s);
    if (u->period == PERIOD_WHOLE) {
        u->row_start_s = u->report.start_s ?: hour_s;
        u->row_end_s = u->report.end_s;
    }
    u->row = (ledger_amount){0};
    u->has_row = true;
}

static void add_hour(void *data, int64_t hour_s, const ledger_amount *amount)
{
    usage_report *u = data;
    if (hour_s >= u->row_end_s)
        end_row(u);
    if (!u->has_row)
        begin_row(u, hour_s);
    ledger_combine(&u->row, amount);
}

static void read_next_team(void *data, const error *err);

static void read_hours(void *data, const error *err)
{
    usage_report *u = data;
    if (err)
        api_fail(u->request, err);
    else
        ledger_read(u->request->api->ledger, scope_team(u->team), u->report.start_s,
                    u->report.end_s, add_hour, read_next_team, u);
}

static bool reaches_now(const usage_report *u)
{
    return u->report.end_s > clock_epoch_ms() / 1000;
}

static void read_next_team(void *data, const error *err)
{
    usage_report *u = data;
    end_row(u);
    u->team = u->report.is_of_all ? scope_next_team(u->report.scope, u->team)
              : u->team           ? NULL
                                  : u->report.scope;
    if (err) {
        api_fail(u->request, err);
    } else if (!u->team) {
        api_reply_figures(u->request, TAKE(u->rows));
    } else if (reaches_now(u)) {
        scope_measure_disk(u->team, read_hours, u);
    } else {
        read_hours(u, NULL);
    }
}

static bool read_period(const char *name, period *out, error *err)
{
    static const char *const names[PERIOD_COUNT] = {"", "hour", "day", "month"};
    for (*out = 0; *out < PERIOD_COUNT; ++*out) {
        if (strcmp(name ?: "", names[*out]) == 0)
            return true;
    }
    return error_set(err, ERR_INVALID, "period must be hour, day or month");
}

static void show(api_request *request)
{
    usage_report *u = xalloc(sizeof *u);
    *u = (usage_report){request, .rows = json_array()};
    request->state = u;
    request->release_state = release;
    error err;
    if (!report_open(&u->report, request, &err) || !report_read_times(&u->report, request, &err) ||
        !read_period(http_query(request->http, "period"), &u->period, &err)) {
        api_fail(request, &err);
        return;
    }
    u->report.start_s -= u->report.start_s % LEDGER_HOUR_S;
    u->report.end_s = whole_hours(MIN(u->report.end_s, clock_epoch_ms() / 1000 + 1));
    scope_read_meters(u->report.scope, NULL, read_next_team, u);
}

static const api_route routes[] = {{"GET", "/usage", .handler = show}};

API_SURFACE(routes);
