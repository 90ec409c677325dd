/* The CPU, memory and disk that sandboxes use. */
#include "server/sandboxes/usage.h"

#include "server/api/control/view.h"
#include "server/sandboxes/batch.h"

enum { MEASURED_AT_ONCE = 32 };

static json_t *view_sample(const sandbox *s, const usage_sample *sample)
{
    const sandbox_limits *limits = &sandbox_get_settings(s)->limits;
    return json_pack(
        "{so sI si sf sI sI sI sI sI sI}", "timestamp", view_time(sample->epoch_ms * 1000),
        "timestampUnix", (json_int_t)(sample->epoch_ms / 1000), "cpuCount", limits->cpu_count,
        "cpuUsedPct", sample->cpu_percent, "memUsed", (json_int_t)sample->memory_bytes, "memCache",
        (json_int_t)sample->cache_bytes, "memTotal", limits->memory_mb * (json_int_t)MIB,
        "diskUsed", (json_int_t)sample->disk_bytes, "diskTotal", limits->disk_mb * (json_int_t)MIB,
        "runningCells", (json_int_t)sample->running_cells);
}

static void reply_with_history(void *data, json_t *result, const error *unused)
{
    (void)result;
    (void)unused;
    api_request *request = data;
    int64_t start_s = 0;
    int64_t end_s = INT64_MAX;
    error err;
    if (!api_query_integer(request, "start", 0, INT64_MAX, &start_s, &err) ||
        !api_query_integer(request, "end", 0, INT64_MAX, &end_s, &err)) {
        api_fail(request, &err);
        return;
    }
    size_t count;
    const usage_sample *samples = usage_samples(request->sandbox, &count);
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++) {
        int64_t taken_s = samples[i].epoch_ms / 1000;
        if (taken_s >= start_s && taken_s <= end_s)
            json_array_append_new(rows, view_sample(request->sandbox, &samples[i]));
    }
    api_reply_figures(request, rows);
}

static void measure_one(api_request *request)
{
    usage_measure(request->sandbox, reply_with_history, request);
}

static void reply_with_latest(void *data, const batch *measured)
{
    json_t *latest = json_object();
    for (size_t i = 0; i < batch_count(measured); i++) {
        const sandbox *s = batch_sandbox(measured, i);
        size_t count;
        const usage_sample *samples = usage_samples(s, &count);
        if (count > 0)
            json_object_set_new(latest, sandbox_id(s), view_sample(s, &samples[count - 1]));
    }
    api_reply_figures(data, json_pack("{so}", "sandboxes", latest));
}

static void measure_many(api_request *request)
{
    const char *ids = http_query(request->http, "sandbox_ids");
    batch *b = batch_new(MEASURED_AT_ONCE);
    for (sandbox *s = NULL; (s = scope_next(request->scope, s));) {
        if (sandbox_has_supervisor(s) && (!ids || strstr(ids, sandbox_id(s))))
            batch_add(b, s);
    }
    batch_run(b, usage_measure, reply_with_latest, request);
}

static const api_route routes[] = {
    {"GET", "/sandboxes/{sandbox}/metrics", .handler = measure_one},
    {"GET", "/sandboxes/metrics", .handler = measure_many},
};

API_SURFACE(routes);
