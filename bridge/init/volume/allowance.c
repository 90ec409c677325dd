#include "init/volume/allowance.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/disk_usage.h"
#include "base/lock.h"

#include <fcntl.h>
#include <inttypes.h>

enum { FRESH_MS = 1000 };

struct allowance {
    uint64_t limit_bytes;
    int top;
    pthread_mutex_t mutex;
    uint64_t stored_bytes; /* as last measured, and all that this process may have added since */
    uint64_t pending_bytes;
    int64_t stale_at_ms;
};

allowance *allowance_new(uint32_t limit_mb)
{
    allowance *a = xalloc(sizeof *a);
    *a = (allowance){(uint64_t)limit_mb * MIB, open("/", O_RDONLY | O_CLOEXEC),
                     .mutex = PTHREAD_MUTEX_INITIALIZER};
    return a;
}

static void measure(allowance *a)
{
    a->stored_bytes = disk_usage_of(AT_FDCWD, "/");
    a->stale_at_ms = clock_monotonic_ms() + FRESH_MS;
}

static bool fits(const allowance *a, uint64_t bytes)
{
    return a->stored_bytes + a->pending_bytes + bytes <= a->limit_bytes;
}

/* Nothing is refused on an estimate. */
static bool check_room(allowance *a, uint64_t bytes, error *err)
{
    if (!disk_check_room(a->top, bytes, err))
        return false;
    if (!fits(a, bytes))
        measure(a);
    return fits(a, bytes) ||
           error_set(err, ERR_NO_SPACE, "No space left on the volume, which holds %" PRIu64 " MiB",
                     a->limit_bytes / MIB);
}

bool allowance_add_file(allowance *a, error *err)
{
    if (a->limit_bytes == 0)
        return true;
    HOLD(&a->mutex);
    if (clock_monotonic_ms() >= a->stale_at_ms)
        measure(a);
    if (!check_room(a, DISK_BYTES_PER_INODE, err))
        return false;
    a->stored_bytes += DISK_BYTES_PER_INODE;
    return true;
}

bool allowance_take(allowance *a, uint64_t bytes, error *err)
{
    HOLD(&a->mutex);
    if (a->limit_bytes > 0 && !check_room(a, bytes, err))
        return false;
    a->pending_bytes += bytes;
    return true;
}

void allowance_settle(allowance *a, uint64_t bytes)
{
    HOLD(&a->mutex);
    a->pending_bytes -= bytes;
    a->stored_bytes += bytes;
}
