#include "sandbox/capacity.h"

#include "base/file.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    DEFAULT_CPU_COUNT = 4,
    DEFAULT_MEMORY_MB = 4096,
    DEFAULT_MAX_PROCESSES = 2048,
    DEFAULT_DISK_MB = 10 * 1024,
    /* Limits overcommit: an idle sandbox needs about this much. */
    MEMORY_PER_PLACE_MB = 8,
    MIN_AVAILABLE_MB = 128,
};

uint32_t capacity_places(const registry_config *config)
{
    if (config->max_sandboxes > 0)
        return config->max_sandboxes;
    return (uint32_t)(config->host.memory_bytes / MIB / MEMORY_PER_PLACE_MB);
}

static bool memory_is_short(void)
{
    static const char label[] = "MemAvailable:";
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, "/proc/meminfo", 64 * KIB, &text, NULL))
        return false;
    const char *line = strstr(buffer_string(&text), label);
    return line && strtoull(line + strlen(label), NULL, 10) < MIN_AVAILABLE_MB * KIB;
}

bool capacity_admit(sandbox *s, error *err)
{
    registry_counts *counts = &s->registry->counts;
    if (s->holds_place)
        return true;
    if (counts->places_taken >= counts->places) {
        error_format(err, ERR_BUSY,
                     "the host is full: %" PRIu32 " sandboxes are running or paused, which is the "
                     "limit (serve --max-sandboxes); kill or hibernate some",
                     counts->places_taken);
    } else if (memory_is_short()) {
        error_format(err, ERR_BUSY,
                     "the host is full: under %d MiB of memory is available; kill or hibernate "
                     "some sandboxes",
                     MIN_AVAILABLE_MB);
    } else {
        capacity_occupy(s);
        return true;
    }
    counts->refused_as_full++;
    return false;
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
    if (!identity_has_slots())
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

static uint32_t first_set(uint32_t asked, uint32_t by_template, uint32_t by_operator, uint32_t ours)
{
    return asked ?: by_template ?: by_operator ?: ours;
}

void capacity_complete_limits(const registry_config *config, const template *t,
                              sandbox_limits *limits)
{
    sandbox_limits recipe = template_default_limits(t);
    const sandbox_limits *usual = &config->default_limits;
    uint32_t host_mb = (uint32_t)(config->host.memory_bytes / MIB);
    uint32_t cpu_count =
        first_set(limits->cpu_count, recipe.cpu_count, usual->cpu_count, DEFAULT_CPU_COUNT);
    uint32_t memory_mb = first_set(limits->memory_mb, recipe.memory_mb, usual->memory_mb,
                                   MIN(DEFAULT_MEMORY_MB, host_mb / 2));
    *limits = (sandbox_limits){
        .cpu_count = MIN(cpu_count, config->host.cpu_count),
        .memory_mb = MIN(memory_mb, host_mb),
        .max_processes = first_set(limits->max_processes, recipe.max_processes,
                                   usual->max_processes, DEFAULT_MAX_PROCESSES),
        .disk_mb = first_set(limits->disk_mb, recipe.disk_mb, usual->disk_mb, DEFAULT_DISK_MB),
    };
}
