#include "monitor/host_reserve.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "isolation/linux/counters.h"
#include "monitor/disk_image.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

enum {
    TABLE_LEN = 4096,
    BLOAT_BYTES = 8 * 1024 * 1024,
    ENTRY_LASTS_S = 5, /* for its shim may be killed */
    /* The next look comes before writers this fast could have used up the room. */
    FAST_BYTES_PER_MS = 4 * 1024 * 1024,
    SHORTEST_WRITING_MS = 10,
    SHORTEST_RESTING_MS = 50,
    NO_ROOM_MS = 250,
    LONGEST_DIRTY_MS = 1000,
    LONGEST_MS = 30 * 1000,
};

/* By device number, so that an image which several shims have mounted counts once. */
struct dirty_table {
    struct {
        _Atomic uint32_t mb;
        _Atomic uint32_t until_s;
    } entries[TABLE_LEN];
};

typedef struct {
    int file;
    int mount;
    int settings; /* its folder in /sys/fs/ext4 */
    /* Two counters there. Opening them would be most of what an idle sandbox costs. */
    int delayed_blocks;
    int errors;
    size_t entry;
    struct statvfs space;
    uint64_t old_errors;
    uint64_t overhead_bytes; /* what the image took beyond its files, when last trimmed */
} image;

static image *next_image(const host_reserve *r, image *last)
{
    image *first = (image *)r->images.data;
    size_t index = last ? (size_t)(last - first) + 1 : 0;
    return index < r->images.len / sizeof *first ? first + index : NULL;
}

dirty_table *dirty_table_new(void)
{
    void *table =
        mmap(NULL, sizeof(dirty_table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return table == MAP_FAILED ? NULL : table;
}

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static int open_settings(int mount, error *err)
{
    struct stat status = {0};
    fstat(mount, &status);
    AUTO_FREE char *link =
        xasprintf("/sys/dev/block/%u:%u", major(status.st_dev), minor(status.st_dev));
    char target[PATH_MAX] = "/";
    if (readlink(link, target, sizeof target - 1) < 0) {
        error_errno(err, errno, "read %s", link);
        return -1;
    }
    AUTO_FREE char *path = xasprintf("/sys/fs/ext4%s", strrchr(target, '/'));
    return file_open_dir(AT_FDCWD, path, err);
}

static bool withhold(int settings, uint64_t blocks, error *err)
{
    AUTO_FREE char *text = xasprintf("%" PRIu64, blocks);
    return file_write(settings, "reserved_clusters", span_of(text), 0, err);
}

void host_reserve_lift(int mount)
{
    AUTO_FD int settings = open_settings(mount, NULL);
    withhold(settings, 0, NULL);
}

static uint64_t used_bytes(const image *i)
{
    return (i->space.f_blocks - i->space.f_bfree) * DISK_IMAGE_BLOCK_BYTES;
}

static uint64_t stored_bytes(const image *i)
{
    struct stat file = {0};
    fstat(i->file, &file);
    return (uint64_t)file.st_blocks * S_BLKSIZE;
}

/* ext4 skips its discards while it is short of space, and forgets them in a crash. */
static void trim_if_bloated(image *i)
{
    if (stored_bytes(i) < used_bytes(i) + i->overhead_bytes + BLOAT_BYTES)
        return;
    AUTO_FD int root = file_open_dir(i->mount, ".", NULL);
    /* Blocks are free only once the journal says so. */
    fsync(root);
    ioctl(root, FITRIM, &(struct fstrim_range){.len = UINT64_MAX});
    i->overhead_bytes = less(stored_bytes(i), used_bytes(i));
}

/* The first figure misses blocks on their way out. The second misses as many as have been freed and
 * are not yet holes. */
static uint32_t dirty_mb(const image *i)
{
    uint64_t delayed = counters_read_open(i->delayed_blocks, "");
    uint64_t unbacked = less(used_bytes(i), stored_bytes(i));
    return (uint32_t)(MAX(delayed * DISK_IMAGE_BLOCK_BYTES, unbacked) / MIB);
}

static uint64_t room_bytes(const dirty_table *dirty, int file, uint32_t now_s)
{
    uint64_t promised_mb = 0;
    for (size_t i = 0; i < TABLE_LEN; i++)
        promised_mb += dirty->entries[i].until_s > now_s ? dirty->entries[i].mb : 0;
    disk_space host;
    return disk_space_of(file, &host, NULL)
               ? less(host.free_bytes, host.reserve_bytes + promised_mb * MIB)
               : 0;
}

/* Linux is asked, since the other shims of a volume set it too. A full image does not tell. */
static bool withholds(const image *i, uint64_t blocks)
{
    return i->space.f_bavail > 0 && i->space.f_bavail + blocks == i->space.f_bfree;
}

static bool look(host_reserve *r, error *err)
{
    int64_t now_ms = clock_monotonic_ms();
    uint32_t now_s = (uint32_t)(now_ms / 1000);
    bool is_writing = false, is_dirty = false, is_kept = true;
    for (image *i = NULL; (i = next_image(r, i));) {
        uint64_t was_free = i->space.f_bfree;
        fstatvfs(i->mount, &i->space);
        uint32_t mb = dirty_mb(i);
        if (i->space.f_bfree != was_free)
            is_writing = true;
        else if (mb == 0)
            trim_if_bloated(i);
        is_dirty |= mb > 0;
        r->dirty->entries[i->entry].mb = mb;
        r->dirty->entries[i->entry].until_s = now_s + ENTRY_LASTS_S;
    }
    uint64_t room = room_bytes(r->dirty, next_image(r, NULL)->file, now_s);
    for (image *i = NULL; (i = next_image(r, i));) {
        uint64_t blocks = MAX(less(i->space.f_bfree, room / DISK_IMAGE_BLOCK_BYTES),
                              disk_image_spare_blocks(i->space.f_blocks));
        r->needs_remount |= room > 0 && counters_read_open(i->errors, "") > i->old_errors;
        if (!withholds(i, blocks))
            is_kept &= withhold(i->settings, blocks, err);
    }
    uint64_t shortest_ms = is_writing ? SHORTEST_WRITING_MS
                           : room     ? SHORTEST_RESTING_MS
                                      : NO_ROOM_MS;
    uint64_t lasts_ms = MIN(room / FAST_BYTES_PER_MS, is_dirty ? LONGEST_DIRTY_MS : LONGEST_MS);
    r->next_look_ms = now_ms + (int64_t)MAX(shortest_ms, lasts_ms);
    return is_kept;
}

bool host_reserve_add(host_reserve *r, int dir, const char *name, int mount, error *err)
{
    image added = {.file = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC),
                   .mount = fcntl(mount, F_DUPFD_CLOEXEC, 0)};
    struct stat status;
    if (added.file < 0 || fstat(added.mount, &status) < 0)
        return error_errno(err, errno, "open the disk image %s", name);
    added.entry = minor(status.st_dev) % TABLE_LEN;
    if ((added.settings = open_settings(mount, err)) < 0)
        return false;
    added.delayed_blocks =
        openat(added.settings, "delayed_allocation_blocks", O_RDONLY | O_CLOEXEC);
    added.errors = openat(added.settings, "errors_count", O_RDONLY | O_CLOEXEC);
    if (added.delayed_blocks < 0 || added.errors < 0)
        return error_errno(err, errno, "open the counters of the disk image %s", name);
    added.old_errors = counters_read_open(added.errors, "");
    buffer_append(&r->images, &added, sizeof added);
    return look(r, err);
}

int host_reserve_keep(host_reserve *r)
{
    if (r->images.len == 0)
        return -1;
    if (clock_monotonic_ms() >= r->next_look_ms)
        look(r, NULL);
    return (int)MAX(r->next_look_ms - clock_monotonic_ms(), 0);
}

void host_reserve_release(host_reserve *r)
{
    for (image *i = NULL; (i = next_image(r, i));)
        r->dirty->entries[i->entry].mb = 0;
}
