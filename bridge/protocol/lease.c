#include "protocol/lease.h"

#include "base/clock.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

struct lease {
    _Atomic int64_t end_ms;
};

static lease *map(int fd, int protection, error *err)
{
    lease *l = fd < 0 ? MAP_FAILED : mmap(NULL, sizeof *l, protection, MAP_SHARED, fd, 0);
    if (l != MAP_FAILED)
        return l;
    error_errno(err, errno, "open the node's lease");
    return NULL;
}

lease *lease_make(int state_dir, error *err)
{
    AUTO_FD int fd = openat(state_dir, LEASE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && (errno = posix_fallocate(fd, 0, sizeof(lease))) != 0)
        fd_close(&fd);
    return map(fd, PROT_READ | PROT_WRITE, err);
}

bool lease_watch(int state_dir, const lease **out, error *err)
{
    AUTO_FD int fd = openat(state_dir, LEASE_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    *out = NULL;
    return (fd < 0 && errno == ENOENT) || (*out = map(fd, PROT_READ, err));
}

int64_t lease_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

void lease_set_end(lease *l, int64_t end_ms)
{
    atomic_store(&l->end_ms, end_ms);
}

int64_t lease_left_ms(const lease *l)
{
    int64_t end_ms = atomic_load(&l->end_ms);
    return end_ms - MIN(end_ms, lease_now_ms());
}
