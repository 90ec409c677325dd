/* A measurement walks every file. But whatever the sandbox writes, the host's disk loses, and that
 * is cheap to ask. So it is measured seldom, and at once when the host has lost its headroom. */
#include "supervisor/guest/disk_watch.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/disk_usage.h"

#include <sys/param.h>

enum {
    FAST_WRITER_BYTES_PER_MS = 1024 * 1024,
    MIN_REST_MS = 2000,
    REST_FACTOR = 100, /* routine measuring takes a hundredth of a core */
    /* A sandbox that is over its limit may still run the cell that frees space. */
    TOLERATED_GROWTH_BYTES = 16 * 1024 * 1024,
};

typedef struct {
    disk_bytes_fn *answer;
    void *data;
} asker;

struct disk_watch {
    guest *guest;
    disk_excess_fn *on_excess;
    void *owner;

    /* The worker has these to itself while is_measuring. */
    uv_work_t work;
    int pipe;
    bool is_whole;
    disk_measurement found;

    bool is_measuring;
    bool has_measured;
    bool may_have_changed;
    int64_t began_ms;
    int64_t rests_until_ms;
    buffer askers;
    uint64_t total_bytes;
    uint64_t peak_checkpoint_bytes;
    uint64_t allowed_bytes;        /* 0 if the next measurement is only to start from */
    uint64_t allowed_volume_bytes; /* likewise */
    uint64_t headroom_bytes;       /* less what the host has lost since the last measurement */
    uint64_t host_free_bytes;
    bool host_is_short;
};

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* Once the host is down to its reserve, no sandbox may grow by more than is tolerated. */
static uint64_t limit_bytes(const disk_watch *w)
{
    return w->host_is_short ? 0 : guest_limits(w->guest)->disk_mb * MIB ?: INT64_MAX;
}

/* Saving must never get a kernel killed, so one checkpoint and its replacement are free, and so is
 * the one that restored arrays still map. So is an upload that is under way, which init refuses by
 * itself if it is too large. */
static uint64_t charged_bytes(const disk_watch *w)
{
    const sandbox_limits *limits = guest_limits(w->guest);
    const disk_measurement *m = &w->found;
    uint64_t mapped = MIN(less(m->unlinked_bytes, m->upload_bytes), w->peak_checkpoint_bytes);
    uint64_t saved =
        MIN(m->checkpoint_bytes + mapped, CHECKPOINTS_PER_MEMORY * (limits->memory_mb * MIB));
    uint64_t uploading = MIN(m->upload_bytes, limits->disk_mb * MIB + TOLERATED_GROWTH_BYTES);
    return less(m->total_bytes, saved + uploading);
}

/* False if `used` has grown past what was allowed. */
static bool renew(disk_watch *w, uint64_t *allowed, uint64_t used, uint64_t limit)
{
    if (*allowed > 0 && used > *allowed)
        return false;
    *allowed = used < limit ? limit : MIN(used + TOLERATED_GROWTH_BYTES, *allowed ?: UINT64_MAX);
    w->headroom_bytes = MIN(w->headroom_bytes, *allowed - used);
    return true;
}

/* Only the room in the fullest volume is known, so that is judged against a nominal limit. */
static void judge(disk_watch *w, uint64_t charged)
{
    const uint64_t nominal = INT64_MAX;
    w->headroom_bytes = UINT64_MAX;
    bool own_fits = renew(w, &w->allowed_bytes, charged, limit_bytes(w));
    if (own_fits &&
        renew(w, &w->allowed_volume_bytes, nominal - (uint64_t)w->found.volume_room_bytes,
              w->host_is_short ? 0 : nominal))
        return;
    /* What the dead wrote after this measurement must not be held against the next kernel. */
    w->allowed_bytes = w->allowed_volume_bytes = w->headroom_bytes = 0;
    w->may_have_changed = true;
    w->on_excess(w->owner, w->host_is_short ? EXCESS_OF_HOST
                           : own_fits       ? EXCESS_OF_VOLUME
                                            : EXCESS_OF_SANDBOX);
}

static void await_measurement(uv_work_t *work)
{
    disk_watch *w = work->data;
    AUTO_FD int pipe = TAKE_FD(w->pipe);
    w->is_whole = TEMP_FAILURE_RETRY(read(pipe, &w->found, sizeof w->found)) == sizeof w->found;
}

static void on_measured(uv_work_t *work, int status)
{
    (void)status;
    disk_watch *w = work->data;
    int64_t now_ms = clock_monotonic_ms();
    w->rests_until_ms = now_ms + MIN_REST_MS + (now_ms - w->began_ms) * REST_FACTOR;
    w->is_measuring = false;
    w->has_measured = true;
    w->may_have_changed |= !w->is_whole;
    w->total_bytes = w->found.total_bytes;
    w->peak_checkpoint_bytes = MAX(w->peak_checkpoint_bytes, w->found.checkpoint_bytes);
    if (w->is_whole && guest_shim(w->guest)->polices_disk)
        judge(w, charged_bytes(w));
    const asker *askers = (const asker *)w->askers.data;
    for (size_t i = 0; i < w->askers.len / sizeof *askers; i++)
        askers[i].answer(askers[i].data, w->total_bytes);
    buffer_release(&w->askers);
}

static void measure(disk_watch *w)
{
    if (TAKE_VALUE(w->is_measuring, true))
        return;
    w->may_have_changed = false;
    w->began_ms = clock_monotonic_ms();
    w->pipe = shim_link_descriptor(guest_shim(w->guest), SHIM_MEASURE_DISK);
    uv_queue_work(guest_loop(w->guest), &w->work, await_measurement, on_measured);
}

/* Gives the host's room. An inode counts as it does in a measurement. */
static uint64_t note_host(disk_watch *w)
{
    disk_space host;
    if (!disk_space_of(guest_dir_fd(w->guest), &host, NULL))
        return 0;
    uint64_t free_bytes = host.free_bytes + host.free_inodes * DISK_BYTES_PER_INODE;
    w->headroom_bytes = less(w->headroom_bytes, less(w->host_free_bytes, free_bytes));
    w->host_free_bytes = free_bytes;
    uint64_t room = MIN(less(host.free_bytes, host.reserve_bytes),
                        less(host.free_inodes, host.reserve_inodes) * DISK_BYTES_PER_INODE);
    if (TAKE_VALUE(w->host_is_short, room == 0) != (room == 0))
        w->headroom_bytes = 0;
    return room;
}

int64_t disk_watch_look(disk_watch *w, bool has_run)
{
    if (!guest_shim(w->guest)->polices_disk)
        return INT64_MAX;
    uint64_t room = note_host(w);
    w->may_have_changed |= has_run;
    if (w->may_have_changed &&
        (w->headroom_bytes == 0 || clock_monotonic_ms() >= w->rests_until_ms))
        measure(w);
    return (int64_t)(MIN(room, w->headroom_bytes) / FAST_WRITER_BYTES_PER_MS);
}

disk_watch *disk_watch_new(guest *g, bool has_files, disk_excess_fn *on_excess, void *owner)
{
    disk_watch *w = xalloc(sizeof *w);
    *w = (disk_watch){g, on_excess, owner, .work.data = w,
                      .rests_until_ms = clock_monotonic_ms() + MIN_REST_MS};
    if (!has_files)
        w->allowed_bytes = w->headroom_bytes = limit_bytes(w);
    if (guest_shim(g)->writes_volumes)
        w->headroom_bytes = 0;
    note_host(w);
    return w;
}

void disk_watch_ask(disk_watch *w, disk_bytes_fn *answer, void *data)
{
    /* An image knows its size without a walk. */
    if (w->has_measured && guest_shim(w->guest)->polices_disk) {
        answer(data, w->total_bytes);
        return;
    }
    buffer_append(&w->askers, &(asker){answer, data}, sizeof(asker));
    measure(w);
}
