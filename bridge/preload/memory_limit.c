/* A template's /etc/ld.so.preload loads this into every program. Linux's sysinfo call tells of the
 * host's memory in any namespace, and Java, sort and xz size themselves by it. These stand in for
 * the C library's ways to ask. The limit is read each time, since a zygote's forks each have their
 * own. */
#include "base/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* glibc's other name for its own sysconf. */
long libc_sysconf(int name) __asm__("__sysconf");

/* 0 where there is none, as in a build. */
static unsigned long read_limit_bytes(void)
{
    int errno_before = errno;
    char digits[24] = {0};
    unsigned long bytes = 0;
    int fd = open(PATHS_MEMORY_LIMIT, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, digits, sizeof digits - 1) > 0) {
        for (const char *digit = digits; *digit >= '0' && *digit <= '9'; digit++)
            bytes = bytes * 10 + (unsigned long)(*digit - '0');
    }
    if (fd >= 0)
        close(fd);
    errno = errno_before;
    return bytes;
}

EXPORTED int sysinfo(struct sysinfo *info)
{
    int result = (int)syscall(SYS_sysinfo, info);
    unsigned long bytes = read_limit_bytes();
    if (result == 0 && bytes > 0) {
        info->totalram = info->freeram = bytes / info->mem_unit;
        info->sharedram = info->bufferram = info->totalswap = info->freeswap = 0;
    }
    return result;
}

EXPORTED long sysconf(int name)
{
    bool is_memory = name == _SC_PHYS_PAGES || name == _SC_AVPHYS_PAGES;
    unsigned long bytes = is_memory ? read_limit_bytes() : 0;
    return bytes > 0 ? (long)bytes / libc_sysconf(_SC_PAGESIZE) : libc_sysconf(name);
}

EXPORTED long get_phys_pages(void)
{
    return sysconf(_SC_PHYS_PAGES);
}

EXPORTED long get_avphys_pages(void)
{
    return sysconf(_SC_AVPHYS_PAGES);
}

/* AddressSanitizer would refuse to run behind another library, which might have replaced malloc. */
EXPORTED const char *asan_default_options(void) __asm__("__asan_default_options");
const char *asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
