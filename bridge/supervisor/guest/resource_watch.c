#include "supervisor/guest/resource_watch.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/disk_usage.h"
#include "base/log.h"
#include "base/shrinkage.h"
#include "protocol/disk_bar.h"

#include <sys/param.h>

enum {
    TICK_MS = 250,
    SHORTEST_TICK_MS = 10,
    IDLE_TICK_MS = 30 * 1000, /* a thousand idle sandboxes then take under a hundredth of a core */
    NOTABLE_FALL_BYTES = 64 * 1024 * 1024,
    SHORTEST_IDLE_TICK_MS = 1000,
    IDLE_AFTER_MS = 2000,
    FAST_WRITER_BYTES_PER_MS = 1024 * 1024,
    /* A large process takes this long, at most, to die of a kill. */
    BLAME_MS = 2000,
    MIN_MEASURE_INTERVAL_MS = 2000,
    MEASURE_REST_FACTOR = 100, /* routine measuring takes a hundredth of a core */
    /* A sandbox that is over its limit may still run the cell that frees space. */
    TOLERATED_GROWTH_BYTES = 16 * 1024 * 1024,
    /* Once it is this far over, or half of the host's reserve is gone, the next kill bars it. */
    TOLERATED_EXCESS_BYTES = 256 * 1024 * 1024,
    /* Room for several copies of the largest message. */
    MAX_OWN_BYTES = 1536 * 1024 * 1024,
};

/* The worker has it to itself while is_running. */
typedef struct {
    uv_work_t work;
    bool is_running;
    int pipe; /* on which the result arrives */
    bool is_whole;
    disk_measurement found;
    int64_t took_ms;
} measurement;

typedef struct {
    disk_bytes_fn *answer;
    void *data;
} disk_asker;

typedef enum { STANDING_GOOD, STANDING_LAST_CHANCE, STANDING_BARRED } disk_standing;

struct resource_watch {
    guest *guest;
    countdown tick;
    int64_t idle_from_ms;
    bool is_idle;
    uint64_t cpu_ns;
    size_t running_cells;
    int64_t next_police_ms;
    int64_t verdict_until_ms;

    measurement measurement;
    bool disk_may_have_changed;
    int64_t next_measure_ms;
    bool has_measured;
    buffer askers; /* disk_asker: they wait for the first measurement */
    uint64_t disk_bytes;
    uint64_t peak_checkpoint_bytes;
    uint64_t kill_above_bytes; /* 0 if the next measurement is only to start from */
    uint64_t headroom_bytes;   /* less what the host's disk has lost since the last measurement */
    uint64_t host_free_bytes;
    uint64_t host_room_bytes; /* above its reserve */
    uint64_t host_peak_free_bytes;
    uint64_t host_peak_free_memory_bytes;
    bool host_is_short;
    bool host_is_nearly_out;
    disk_standing standing;
    watch_verdict verdict;
};

static int64_t now_ms(const resource_watch *w)
{
    return countdown_clock_now_ms(guest_clock(w->guest));
}

/* Once the host is down to its reserve, no sandbox may grow by more than is tolerated. */
static uint64_t disk_limit_bytes(const resource_watch *w)
{
    uint64_t limit = guest_limits(w->guest)->disk_mb * MIB;
    return w->host_is_short ? 0 : limit > 0 ? limit : UINT64_MAX;
}

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static void measure(uv_work_t *work)
{
    measurement *m = &((resource_watch *)work->data)->measurement;
    int64_t began_ms = clock_monotonic_ms();
    AUTO_FD int pipe = TAKE_FD(m->pipe);
    m->is_whole = TEMP_FAILURE_RETRY(read(pipe, &m->found, sizeof m->found)) == sizeof m->found;
    m->took_ms = clock_monotonic_ms() - began_ms;
}

static void kill_all(resource_watch *w, watch_verdict verdict, const char *limit)
{
    log_warning("limit_exceeded", "limit", limit);
    w->verdict = verdict;
    w->verdict_until_ms = now_ms(w) + BLAME_MS;
    shim_link_tell(guest_shim(w->guest), SHIM_KILL_PROCESSES);
}

static void set_standing(resource_watch *w, disk_standing standing)
{
    bool is_barred = standing == STANDING_BARRED;
    if ((TAKE_VALUE(w->standing, standing) == STANDING_BARRED) == is_barred)
        return;
    error err;
    if (disk_bar_set(guest_dir_fd(w->guest), is_barred, &err))
        log_warning("disk_bar", "state", is_barred ? "set" : "lifted");
    else
        log_error("disk_bar_failed", "cause", err.message);
}

static void stop_writers(resource_watch *w)
{
    /* What still writes has dodged a kill, or is an upload. Neither outlives init. */
    if (w->standing == STANDING_BARRED)
        shim_link_tell(guest_shim(w->guest), SHIM_KILL_INIT);
    else if (w->standing == STANDING_LAST_CHANCE)
        set_standing(w, STANDING_BARRED);
    kill_all(w, w->host_is_short ? VERDICT_HOST_DISK : VERDICT_DISK_LIMIT, "disk");
    /* What the dead wrote after this measurement must not be held against the next kernel. */
    w->kill_above_bytes = w->headroom_bytes = 0;
    w->disk_may_have_changed = true;
}

static void review_standing(resource_watch *w, uint64_t charged_bytes)
{
    uint64_t limit = guest_limits(w->guest)->disk_mb * MIB;
    bool is_far_over = limit > 0 && charged_bytes > limit + TOLERATED_EXCESS_BYTES;
    if (!is_far_over && !w->host_is_nearly_out)
        set_standing(w, STANDING_GOOD);
    else if (w->standing == STANDING_GOOD)
        set_standing(w, STANDING_LAST_CHANCE);
}

static void enforce_disk_limit(resource_watch *w, uint64_t charged_bytes)
{
    uint64_t limit = disk_limit_bytes(w);
    bool was_known = w->kill_above_bytes > 0;
    if (was_known && charged_bytes > w->kill_above_bytes) {
        stop_writers(w);
        return;
    }
    review_standing(w, charged_bytes);
    uint64_t tolerated = charged_bytes + TOLERATED_GROWTH_BYTES;
    if (charged_bytes < limit)
        w->kill_above_bytes = limit;
    else if (charged_bytes > w->kill_above_bytes || tolerated < w->kill_above_bytes)
        w->kill_above_bytes = tolerated;
    w->headroom_bytes = w->kill_above_bytes - charged_bytes;
}

/* Saving must never get a kernel killed, so one checkpoint and its replacement are free, and so is
 * the one that restored arrays still map. So is an upload that is under way, which init refuses by
 * itself if it is too large. */
static uint64_t uncharged_bytes(const resource_watch *w)
{
    const sandbox_limits *limits = guest_limits(w->guest);
    const measurement *m = &w->measurement;
    uint64_t mapped_bytes =
        MIN(less(m->found.unlinked_bytes, m->found.upload_bytes), w->peak_checkpoint_bytes);
    return MIN(m->found.checkpoint_bytes + mapped_bytes, 3 * (limits->memory_mb * MIB)) +
           MIN(m->found.upload_bytes, limits->disk_mb * MIB + TOLERATED_GROWTH_BYTES);
}

static void on_measured(uv_work_t *work, int status)
{
    (void)status;
    resource_watch *w = work->data;
    measurement *m = &w->measurement;
    m->is_running = false;
    w->disk_bytes = m->found.total_bytes;
    w->peak_checkpoint_bytes = MAX(w->peak_checkpoint_bytes, m->found.checkpoint_bytes);
    w->next_measure_ms = now_ms(w) + MIN_MEASURE_INTERVAL_MS + m->took_ms * MEASURE_REST_FACTOR;
    w->disk_may_have_changed = w->disk_may_have_changed || !m->is_whole;
    if (m->is_whole && guest_shim(w->guest)->polices_disk)
        enforce_disk_limit(w, less(m->found.total_bytes, uncharged_bytes(w)));
    w->has_measured = true;
    const disk_asker *askers = (const disk_asker *)w->askers.data;
    for (size_t i = 0; i < w->askers.len / sizeof *askers; i++)
        askers[i].answer(askers[i].data, w->disk_bytes);
    buffer_release(&w->askers);
}

static void begin_measuring(resource_watch *w)
{
    if (TAKE_VALUE(w->measurement.is_running, true))
        return;
    w->disk_may_have_changed = false;
    w->measurement.pipe = shim_link_descriptor(guest_shim(w->guest), SHIM_MEASURE_DISK);
    uv_queue_work(guest_loop(w->guest), &w->measurement.work, measure, on_measured);
}

/* Whatever the sandbox writes, the host's disk loses, and that is cheap to ask. */
static void note_host_disk(resource_watch *w)
{
    disk_space disk;
    if (!disk_space_of(guest_dir_fd(w->guest), &disk, NULL))
        return;
    uint64_t free_bytes = disk.free_bytes;
    w->headroom_bytes = less(w->headroom_bytes, less(w->host_free_bytes, free_bytes));
    if ((!w->is_idle || w->standing == STANDING_BARRED) && free_bytes != w->host_free_bytes)
        w->disk_may_have_changed = true;
    w->host_room_bytes = less(free_bytes, disk.reserve_bytes);
    w->host_free_bytes = free_bytes;
    w->host_is_nearly_out = free_bytes < disk.reserve_bytes / 2;
    bool is_short = free_bytes < disk.reserve_bytes;
    if (TAKE_VALUE(w->host_is_short, is_short) != is_short)
        w->headroom_bytes = 0;
}

static void watch_disk(resource_watch *w)
{
    bool is_urgent = w->headroom_bytes == 0 || (w->standing == STANDING_BARRED && !w->is_idle);
    if (w->disk_may_have_changed && (is_urgent || now_ms(w) >= w->next_measure_ms))
        begin_measuring(w);
}

/* libzmq bounds a frame but not a message, and lets go of one that never ends only when its sender
 * is gone. */
static void watch_own_memory(resource_watch *w)
{
    if (alloc_bytes_in_use() > MIN(MAX_OWN_BYTES, guest_limits(w->guest)->memory_mb * MIB / 4 * 3))
        kill_all(w, VERDICT_FLOOD, "supervisor_memory");
}

/* The nearer a limit is, the sooner the next look. */
static int64_t tick_delay_ms(const resource_watch *w)
{
    int64_t host_lasts_ms = (int64_t)(w->host_room_bytes / FAST_WRITER_BYTES_PER_MS);
    if (w->is_idle)
        return MAX(SHORTEST_IDLE_TICK_MS, MIN(host_lasts_ms, IDLE_TICK_MS));
    /* A first measurement so soon would compete with the waking sandbox's first cell. */
    if (!w->has_measured && w->kill_above_bytes == 0)
        return TICK_MS;
    int64_t lasts_ms = MIN(host_lasts_ms, (int64_t)(w->headroom_bytes / FAST_WRITER_BYTES_PER_MS));
    return MAX(SHORTEST_TICK_MS, MIN(lasts_ms, TICK_MS));
}

static void police_memory(resource_watch *w)
{
    const shim_link *shim = guest_shim(w->guest);
    if (!shim->polices_memory || now_ms(w) < w->next_police_ms)
        return;
    w->next_police_ms = now_ms(w) + TICK_MS;
    shim_link_tell(shim, SHIM_POLICE_MEMORY);
}

/* Until the host has lost something, an idle sandbox cannot have taken it. */
static bool host_has_lost_much(resource_watch *w)
{
    if (shrinkage_note(&w->host_peak_free_bytes, w->host_free_bytes, NOTABLE_FALL_BYTES))
        return true;
    return guest_shim(w->guest)->polices_memory &&
           shrinkage_note(&w->host_peak_free_memory_bytes, uv_get_free_memory(),
                          NOTABLE_FALL_BYTES);
}

static void look(resource_watch *w)
{
    uint64_t cpu_ns = shim_link_number(guest_shim(w->guest), SHIM_CPU_NS);
    bool has_run = TAKE_VALUE(w->cpu_ns, cpu_ns) != cpu_ns;
    if (has_run || w->running_cells > 0)
        w->idle_from_ms = now_ms(w) + IDLE_AFTER_MS;
    w->is_idle = now_ms(w) >= w->idle_from_ms;
    w->disk_may_have_changed = w->disk_may_have_changed || has_run;
    if (!w->is_idle)
        police_memory(w);
    watch_own_memory(w);
    watch_disk(w);
}

static void on_tick(void *owner);

static void schedule_tick(resource_watch *w)
{
    countdown_start(&w->tick, guest_clock(w->guest), tick_delay_ms(w), on_tick, w);
}

static void on_tick(void *owner)
{
    resource_watch *w = owner;
    note_host_disk(w);
    if (host_has_lost_much(w) || !w->is_idle || w->host_is_short || w->standing == STANDING_BARRED)
        look(w);
    schedule_tick(w);
}

resource_watch *resource_watch_new(guest *g, bool has_files)
{
    resource_watch *w = xalloc(sizeof *w);
    *w = (resource_watch){.guest = g, .measurement = {.work.data = w}};
    if (!disk_bar_check(guest_dir_fd(g), NULL))
        w->standing = STANDING_BARRED;
    else if (!has_files)
        w->kill_above_bytes = w->headroom_bytes = disk_limit_bytes(w);
    w->next_measure_ms = now_ms(w) + MIN_MEASURE_INTERVAL_MS;
    note_host_disk(w);
    resource_watch_wake(w);
    return w;
}

void resource_watch_wake(resource_watch *w)
{
    w->idle_from_ms = now_ms(w) + IDLE_AFTER_MS;
    if (TAKE_VALUE(w->is_idle, false) || !countdown_is_running(&w->tick))
        schedule_tick(w);
}

void resource_watch_check(resource_watch *w)
{
    if (!w->is_idle)
        return;
    note_host_disk(w);
    look(w);
    schedule_tick(w);
}

void resource_watch_begin_cell(resource_watch *w)
{
    w->running_cells++;
    resource_watch_wake(w);
}

void resource_watch_end_cell(resource_watch *w)
{
    w->running_cells--;
}

size_t resource_watch_running_cells(const resource_watch *w)
{
    return w->running_cells;
}

watch_verdict resource_watch_verdict(const resource_watch *w)
{
    return now_ms(w) < w->verdict_until_ms ? w->verdict : VERDICT_NONE;
}

void resource_watch_disk_bytes(resource_watch *w, disk_bytes_fn *answer, void *data)
{
    if (w->has_measured) {
        answer(data, w->disk_bytes);
        return;
    }
    buffer_append(&w->askers, &(disk_asker){answer, data}, sizeof(disk_asker));
    begin_measuring(w);
}
