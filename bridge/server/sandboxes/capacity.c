#include "server/sandboxes/capacity.h"

#include "server/sandboxes/headroom.h"
#include "server/sandboxes/quota.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    DEFAULT_CPU_COUNT = 4,
    DEFAULT_MEMORY_MB = 4096,
    DEFAULT_MAX_PROCESSES = 2048,
    DEFAULT_DISK_MB = 10 * 1024,
    /* Limits overcommit: an idle sandbox needs about this much. */
    MEMORY_PER_PLACE_MB = 8,
    /* Its watch, a spare connection, and a share for the requests under way. */
    DESCRIPTORS_PER_PLACE = 3,
    OWN_DESCRIPTORS = 256,
    THREADS_PER_PLACE = 24,
    /* One place in this many is kept free of parked sandboxes. */
    SPARE_PLACE_SHARE = 20,
};

/* With less than `least` free the host is full. It is short well before that: below an eighth of
 * the whole, held between the other two. */
typedef struct {
    const char *name;
    headroom (*read)(void);
    uint64_t least;
    uint64_t smallest_reserve;
    uint64_t largest_reserve;
} resource;

static const resource resources[] = {
    {"memory", headroom_of_memory, 128 * MIB, 256 * MIB, 8 * GIB},
    {"processes", headroom_of_processes, 64, 128, 8192},
};

static uint64_t soft_limit(int which)
{
    struct rlimit limit;
    return getrlimit(which, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

uint32_t capacity_places(const registry_config *config)
{
    uint64_t places =
        config->max_sandboxes ?: config->host.memory_bytes / MIB / MEMORY_PER_PLACE_MB;
    uint64_t descriptors = MAX(soft_limit(RLIMIT_NOFILE), OWN_DESCRIPTORS) - OWN_DESCRIPTORS;
    places = MIN(places, descriptors / DESCRIPTORS_PER_PLACE);
    /* Only an ordinary user's sandboxes all count against the bridge's own limit. */
    if (!config->host.separate_uids)
        places = MIN(places, soft_limit(RLIMIT_NPROC) / THREADS_PER_PLACE);
    return (uint32_t)MAX(places, 1);
}

static bool is_short_of(const resource *kind, headroom room)
{
    uint64_t reserve = MIN(MAX(room.total / 8, kind->smallest_reserve), kind->largest_reserve);
    return room.free < MIN(reserve, room.total / 2);
}

bool capacity_check_room(const registry *r, bool *is_short, error *err)
{
    *is_short = false;
    if (r->counts.places_taken >= r->counts.places)
        return error_set(err, ERR_BUSY,
                         "the host is full: %" PRIu32 " sandboxes are running or paused, which is "
                         "the limit (serve --max-sandboxes, and ulimit -n and -u); kill or "
                         "hibernate some",
                         r->counts.places_taken);
    for (const resource *each = resources; each < resources + ARRAY_LEN(resources); each++) {
        headroom room = each->read();
        *is_short = *is_short || is_short_of(each, room);
        if (room.free < MIN(each->least, room.total / 4))
            return error_set(err, ERR_BUSY,
                             "the host is full: it is out of %s; kill or hibernate some sandboxes",
                             each->name);
    }
    return true;
}

const char *capacity_shortage(const registry *r, uint32_t waiting, uint32_t *to_free)
{
    uint32_t places = r->counts.places;
    uint32_t needed = r->counts.places_taken + waiting + places / SPARE_PLACE_SHARE;
    *to_free = needed > places ? needed - places : 0;
    for (const resource *each = resources; each < resources + ARRAY_LEN(resources); each++) {
        if (is_short_of(each, each->read())) {
            /* Hibernating first takes more of both, and what it frees is known only afterwards. */
            *to_free = 1;
            return each->name;
        }
    }
    return *to_free > 0 ? "places for sandboxes" : NULL;
}

void capacity_occupy(sandbox *s)
{
    s->registry->counts.places_taken += !s->holds_place;
    s->holds_place = true;
}

void capacity_leave(sandbox *s)
{
    s->registry->counts.places_taken -= s->holds_place;
    s->holds_place = false;
}

bool capacity_take_slot(sandbox *s, error *err)
{
    registry *r = s->registry;
    if (!s->registry->config->host.separate_uids)
        return true;
    /* Starting where the id points spreads the bridges of one host over different slots. */
    uint32_t start = (uint32_t)strtoul(s->id + SANDBOX_ID_SIZE - 7, NULL, 16);
    for (uint32_t i = 0; i < IDENTITY_SLOT_COUNT - 1; i++) {
        uint32_t slot = 1 + (start + i) % (IDENTITY_SLOT_COUNT - 1);
        if (!r->slot_taken[slot]) {
            r->slot_taken[slot] = true;
            s->uid_slot = slot;
            return true;
        }
    }
    r->counts.refused_as_full++;
    return error_set(err, ERR_BUSY, "the host is full: it keeps at most %d sandboxes; kill some",
                     IDENTITY_SLOT_COUNT - 1);
}

void capacity_release_slot(sandbox *s)
{
    s->registry->slot_taken[TAKE_VALUE(s->uid_slot, 0)] = false;
}

bool capacity_check_limits(const host_abilities *host, const sandbox_limits *asked, error *err)
{
    if (asked->cpu_count > host->cpu_count)
        return error_set(err, ERR_INVALID, "cpuCount is %" PRIu32 ", and this host has %" PRIu32,
                         asked->cpu_count, host->cpu_count);
    if (asked->memory_mb > host->memory_bytes / MIB)
        return error_set(err, ERR_INVALID, "memoryMB is %" PRIu32 ", and this host has %" PRIu64,
                         asked->memory_mb, host->memory_bytes / MIB);
    /* Asking for every processor sets no limit. */
    bool limits_cpu = asked->cpu_count > 0 && asked->cpu_count < host->cpu_count;
    const char *unenforced = asked->memory_mb > 0 && !host->memory_cgroup ? "memoryMB"
                             : limits_cpu && !host->cpu_cgroup            ? "cpuCount"
                                                                          : NULL;
    return !unenforced ||
           error_set(err, ERR_UNSUPPORTED,
                     "%s cannot be enforced: the bridge has no cgroup of its own. Leave it out, or "
                     "see `cellbridge doctor`",
                     unenforced);
}

void capacity_complete_limits(const scope *owner, const template *t, sandbox_limits *limits)
{
    const registry_config *config = owner->registry->config;
    sandbox_limits recipe = template_default_limits(t);
    const sandbox_limits *usual = &config->default_limits;
    uint32_t host_mb = (uint32_t)(config->host.memory_bytes / MIB);
    sandbox_limits defaults = {
        .cpu_count = recipe.cpu_count ?: usual->cpu_count ?: DEFAULT_CPU_COUNT,
        .memory_mb = recipe.memory_mb ?: usual->memory_mb ?: MIN(DEFAULT_MEMORY_MB, host_mb / 2),
        .max_processes = recipe.max_processes ?: usual->max_processes ?: DEFAULT_MAX_PROCESSES,
        .disk_mb = recipe.disk_mb ?: usual->disk_mb ?: DEFAULT_DISK_MB,
    };
    quota_fit_defaults(owner, &defaults);
    *limits = (sandbox_limits){
        .cpu_count = MIN(limits->cpu_count ?: defaults.cpu_count, config->host.cpu_count),
        .memory_mb = MIN(limits->memory_mb ?: defaults.memory_mb, host_mb),
        .max_processes = limits->max_processes ?: defaults.max_processes,
        .disk_mb = limits->disk_mb ?: defaults.disk_mb,
    };
}
