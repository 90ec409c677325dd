#include "server/sandboxes/usage.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/worker.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/private.h"

#include <math.h>
#include <sys/param.h>

enum { ANSWER_TIMEOUT_MS = 5000 };

struct usage_history {
    /* The reading that the next share of CPU is worked out from. */
    int64_t base_ms;
    int64_t base_cpu_us;
    size_t count;
    usage_sample samples[USAGE_HISTORY_LEN];
};

typedef struct {
    sandbox *sandbox;
    isolation_usage used;
    sandbox_done done;
    void *data;
} measurement;

static double cpu_percent(const sandbox *s, int64_t now_ms, int64_t cpu_us)
{
    const struct usage_history *history = s->usage;
    bool counts_on = history->count > 0 && cpu_us >= history->base_cpu_us;
    int64_t used_us = cpu_us - (counts_on ? history->base_cpu_us : 0);
    int64_t elapsed_ms = now_ms - (counts_on ? history->base_ms : s->state_since_ms);
    double available_us = (double)MAX(elapsed_ms, 1) * 1000 * s->settings.limits.cpu_count;
    return fmin(100, round((double)used_us / available_us * 100 * 100) / 100);
}

static void add_sample(sandbox *s, const isolation_usage *used, const json_t *reading)
{
    if (!s->usage)
        s->usage = xalloc(sizeof *s->usage);
    struct usage_history *history = s->usage;
    int64_t now = clock_epoch_ms();
    int64_t cpu_us = used->cpu_ns / 1000;
    usage_sample sample = {
        .epoch_ms = now,
        .memory_bytes = MAX(used->memory_bytes - used->cache_bytes, 0),
        .cache_bytes = used->cache_bytes,
        .disk_bytes = json_get_integer(reading, "disk_bytes", 0),
        .running_cells = json_get_integer(reading, "running_cells", 0),
    };
    if (history->count > 0 && history->base_ms / 1000 == now / 1000) {
        /* So short a span says nothing about the CPU. */
        sample.cpu_percent = history->samples[history->count - 1].cpu_percent;
        history->samples[history->count - 1] = sample;
        return;
    }
    sample.cpu_percent = cpu_percent(s, now, cpu_us);
    history->base_ms = now;
    history->base_cpu_us = cpu_us;
    if (history->count == USAGE_HISTORY_LEN)
        memmove(history->samples, history->samples + 1, --history->count * sizeof sample);
    history->samples[history->count++] = sample;
}

static void on_reading(void *data, json_t *reading, const error *err)
{
    AUTO_FREE measurement *m = data;
    if (!err)
        add_sample(m->sandbox, &m->used, reading);
    AUTO_JSON json_t *nothing = json_object();
    m->done(m->data, nothing, NULL);
    sandbox_unref(m->sandbox);
}

static bool measure_on_worker(void *data, error *err)
{
    measurement *m = data;
    return isolation_measure(sandbox_isolation(m->sandbox), m->sandbox->dir, &m->used, err);
}

static void ask_supervisor(void *data, const error *err)
{
    measurement *m = data;
    AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_USAGE);
    if (err)
        on_reading(m, NULL, err);
    else
        sandbox_call(m->sandbox, SANDBOX_SUPERVISOR, request, ANSWER_TIMEOUT_MS, on_reading, m);
}

void usage_measure(sandbox *s, sandbox_done done, void *data)
{
    measurement *m = xalloc(sizeof *m);
    *m = (measurement){sandbox_ref(s), .done = done, .data = data};
    worker_run(s->registry->loop, measure_on_worker, ask_supervisor, m);
}

const usage_sample *usage_samples(const sandbox *s, size_t *count)
{
    *count = s->usage ? s->usage->count : 0;
    return s->usage ? s->usage->samples : NULL;
}
