#include "server/sandboxes/quota.h"

#include "base/clock.h"
#include "server/sandboxes/meter.h"

#include <inttypes.h>
#include <sys/param.h>

enum { USUAL_SANDBOX_COUNT = 4, LEAST_DEFAULT_MEMORY_MB = 512, LEAST_DEFAULT_DISK_MB = 256 };

static uint32_t fit(uint32_t usual, int64_t quota, int64_t shares, int64_t least)
{
    int64_t share = MAX(quota / (shares ?: USUAL_SANDBOX_COUNT), MIN(least, quota));
    return quota > 0 && share < usual ? (uint32_t)share : usual;
}

void quota_fit_defaults(const scope *owner, sandbox_limits *defaults)
{
    const int64_t *quotas = team_get_rules(owner->team)->quotas;
    int64_t running = quotas[QUOTA_SANDBOXES];
    defaults->cpu_count = fit(defaults->cpu_count, quotas[QUOTA_CPUS], running, 1);
    defaults->memory_mb =
        fit(defaults->memory_mb, quotas[QUOTA_MEMORY_MB], running, LEAST_DEFAULT_MEMORY_MB);
    defaults->disk_mb = fit(defaults->disk_mb, quotas[QUOTA_DISK_MB],
                            quotas[QUOTA_STORED_SANDBOXES] ?: running, LEAST_DEFAULT_DISK_MB);
}

static bool runs(const sandbox *s)
{
    const operation *op = STAILQ_FIRST(&s->operations);
    return s->state == SANDBOX_RUNNING || (op && op->claims_running);
}

void quota_add_use(const sandbox *s, int64_t used[QUOTA_COUNT])
{
    const sandbox_limits *limits = &s->settings.limits;
    if (s->state == SANDBOX_KILLED || sandbox_has_moved(s))
        return;
    used[QUOTA_STORED_SANDBOXES]++;
    used[QUOTA_DISK_MB] += limits->disk_mb;
    used[QUOTA_SANDBOXES] += runs(s);
    used[QUOTA_CPUS] += runs(s) ? limits->cpu_count : 0;
    if (runs(s) || (s->state == SANDBOX_PAUSED && !s->is_parked))
        used[QUOTA_MEMORY_MB] += limits->memory_mb;
}

static void count_use(const scope *sc, const sandbox *except, int64_t used[QUOTA_COUNT])
{
    memset(used, 0, QUOTA_COUNT * sizeof *used);
    /* A sandbox that is to run is held to the other nodes' use by the database itself. */
    const operation *op = except ? STAILQ_FIRST(&except->operations) : NULL;
    bool is_starting = except && (except->state == SANDBOX_RUNNING || (op && op->is_admitted));
    if (sc->elsewhere_until_ms > clock_monotonic_ms() && !is_starting)
        memcpy(used, sc->used_elsewhere, QUOTA_COUNT * sizeof *used);
    used[QUOTA_DISK_MB] += sc->other_disk_mb;
    const sandbox *s;
    LIST_FOREACH (s, &sc->sandboxes, owner_link) {
        if (s != except)
            quota_add_use(s, used);
    }
    /* A fork's limit leaves out the files that it began with. */
    used[QUOTA_DISK_MB] = MAX(used[QUOTA_DISK_MB], sc->measured_disk_bytes / (int64_t)MIB);
}

void scope_quota_use(const scope *sc, int64_t used[QUOTA_COUNT])
{
    count_use(sc, NULL, used);
}

bool quota_refuse(const scope *owner, team_quota q, int64_t used, int64_t more, error *err)
{
    static const char *const advice[QUOTA_COUNT] = {
        [QUOTA_SANDBOXES] = "pause or kill a running sandbox",
        [QUOTA_STORED_SANDBOXES] = "kill a sandbox",
        [QUOTA_MEMORY_MB] = "hibernate or kill a sandbox, or ask for less memoryMB",
        [QUOTA_CPUS] = "pause or kill a running sandbox, or ask for a lower cpuCount",
        [QUOTA_DISK_MB] = "delete a sandbox, snapshot or volume, or ask for a smaller one",
    };
    return error_set(err, ERR_BUSY,
                     "the quota %s of team %s is %" PRId64 ", with %" PRId64
                     " in use, and this needs %" PRId64 " more: %s",
                     team_quota_name(q), team_name(owner->team),
                     team_get_rules(owner->team)->quotas[q], used, more, advice[q]);
}

static bool check(scope *owner, const sandbox *except, const int64_t more[QUOTA_COUNT], error *err)
{
    const char *name = team_name(owner->team);
    if (team_is_deleted(owner->team))
        return error_set(err, ERR_CONFLICT, "team %s has been deleted", name);
    const int64_t *quotas = team_get_rules(owner->team)->quotas;
    int64_t used[QUOTA_COUNT];
    bool is_counted = false;
    for (team_quota q = 0; q < QUOTA_COUNT; q++) {
        if (more[q] == 0 || quotas[q] == 0)
            continue;
        if (!TAKE_VALUE(is_counted, true))
            count_use(owner, except, used);
        if (used[q] + more[q] <= quotas[q])
            continue;
        /* The measurement may be what refuses, and out of date. */
        if (q == QUOTA_DISK_MB)
            meter_measure_disk_soon(owner);
        return quota_refuse(owner, q, used[q], more[q], err);
    }
    return true;
}

bool quota_check_new(const sandbox *s, error *err)
{
    for (size_t i = 0; i < json_array_size(s->settings.mounts); i++) {
        if (json_object_get(json_array_get(s->settings.mounts, i), "hostPath") &&
            !scope_require_operator(s->owner, "mount a folder of the host; use a volume", err))
            return false;
    }
    int64_t more[QUOTA_COUNT] = {0};
    quota_add_use(s, more);
    return check(s->owner, s, more, err);
}

bool quota_check_disk(scope *owner, int64_t more_mb, const sandbox *draft, error *err)
{
    return check(owner, draft, (int64_t[QUOTA_COUNT]){[QUOTA_DISK_MB] = more_mb}, err);
}

bool scope_reserve_disk(scope *sc, int64_t size_mb, error *err)
{
    if (!quota_check_disk(sc, size_mb, NULL, err))
        return false;
    sc->other_disk_mb += size_mb;
    return true;
}

void scope_release_disk(scope *sc, int64_t size_mb)
{
    sc->other_disk_mb -= size_mb;
}

bool quota_claim_running(operation *op, error *err)
{
    const sandbox *s = op->sandbox;
    bool has_memory = s->state == SANDBOX_PAUSED && !s->is_parked;
    const int64_t more[QUOTA_COUNT] = {
        [QUOTA_SANDBOXES] = 1,
        [QUOTA_CPUS] = s->settings.limits.cpu_count,
        [QUOTA_MEMORY_MB] = has_memory ? 0 : s->settings.limits.memory_mb,
    };
    return op->claims_running = s->state == SANDBOX_RUNNING || check(s->owner, s, more, err);
}

bool quota_check_unparking(const sandbox *s, error *err)
{
    const int64_t more[QUOTA_COUNT] = {[QUOTA_MEMORY_MB] = s->settings.limits.memory_mb};
    return check(s->owner, s, more, err);
}
