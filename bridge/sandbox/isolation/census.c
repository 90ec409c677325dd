#include "sandbox/isolation/census.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/process.h"
#include "sandbox/isolation/counters.h"

#include <ctype.h>
#include <linux/magic.h>
#include <search.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { STOP_LIMIT_MS = 10 * 1000 };

typedef struct {
    uint64_t sum;
    uint64_t largest;
    int largest_dir;
} tally;

/* A process's folder in /proc serves as its pidfd. */
typedef uint64_t (*measure)(int process_dir);

static DIR *open_listing(int dir_fd, const char *path)
{
    return dir_adopt(file_open_dir(dir_fd, path, NULL));
}

/* The name of the next entry that is a number, or NULL. */
static const char *next_numbered(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (isdigit(*entry->d_name))
            return entry->d_name;
    }
    return NULL;
}

static bool is_init(const char *pid)
{
    return strcmp(pid, "1") == 0;
}

static tally count(int proc_dir, measure measure_one)
{
    tally result = {.largest_dir = -1};
    AUTO_DIR DIR *listing = open_listing(proc_dir, ".");
    for (const char *pid; (pid = next_numbered(listing));) {
        AUTO_FD int dir = file_open_dir(proc_dir, pid, NULL);
        uint64_t amount = dir >= 0 ? measure_one(dir) : 0;
        result.sum += amount;
        if (amount > result.largest && !is_init(pid)) {
            fd_close(&result.largest_dir);
            result.largest_dir = TAKE_FD(dir);
            result.largest = amount;
        }
    }
    return result;
}

static uint64_t sum(int proc_dir, measure measure_one)
{
    tally result = count(proc_dir, measure_one);
    fd_close(&result.largest_dir);
    return result.sum;
}

/* The fields of `stat` from the state on. The name before them may hold anything. */
static char *stat_fields(int process_dir, buffer *text)
{
    if (!file_read(process_dir, "stat", 4 * KIB, text, NULL))
        return NULL;
    char *name_end = strrchr(buffer_string(text), ')');
    return name_end && name_end[1] ? name_end + 2 : NULL;
}

static uint64_t cpu_ticks(int process_dir)
{
    enum { OWN_USER_TIME = 11, CHILDREN_SYSTEM_TIME = 14 };
    AUTO_BUFFER buffer text = {0};
    char *rest = stat_fields(process_dir, &text);
    uint64_t ticks = 0;
    for (int index = 0; rest && index <= CHILDREN_SYSTEM_TIME; index++) {
        const char *field = strsep(&rest, " ");
        ticks += index >= OWN_USER_TIME ? strtoull(field, NULL, 10) : 0;
    }
    return ticks;
}

uint64_t census_cpu_ns(int proc_dir)
{
    return sum(proc_dir, cpu_ticks) * (UINT64_C(1000) * NS_PER_MS / (uint64_t)sysconf(_SC_CLK_TCK));
}

static uint64_t resident_bytes(int process_dir)
{
    return counters_read(process_dir, "status", "VmRSS:") * KIB;
}

static uint64_t proportional_bytes(int process_dir)
{
    return (counters_read(process_dir, "smaps_rollup", "Pss_Anon:") +
            counters_read(process_dir, "smaps_rollup", "Pss_Shmem:")) *
           KIB;
}

uint64_t census_memory_bytes(int proc_dir)
{
    return sum(proc_dir, proportional_bytes);
}

bool census_enforce_memory(int proc_dir, uint64_t limit_bytes)
{
    /* The exact figure walks page tables, so a cheap upper bound comes first. */
    if (sum(proc_dir, resident_bytes) <= limit_bytes)
        return false;
    tally memory = count(proc_dir, proportional_bytes);
    AUTO_FD int victim = memory.largest_dir;
    return memory.sum > limit_bytes && process_signal(victim, SIGKILL);
}

bool census_kill_all(int proc_dir)
{
    bool has_killed = false;
    AUTO_DIR DIR *listing = open_listing(proc_dir, ".");
    for (const char *pid; (pid = next_numbered(listing));) {
        AUTO_FD int dir = is_init(pid) ? -1 : file_open_dir(proc_dir, pid, NULL);
        has_killed = (dir >= 0 && process_signal(dir, SIGKILL)) || has_killed;
    }
    return has_killed;
}

static int compare_inodes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(ino_t));
}

/* `counted` is a tsearch tree of inode numbers, as many descriptors may lead to one file. */
static uint64_t unlinked_bytes(int fd_dir, const char *name, void **counted)
{
    AUTO_FD int file = openat(fd_dir, name, O_PATH | O_CLOEXEC);
    struct stat status;
    struct statfs home;
    if (file < 0 || fstat(file, &status) < 0 || status.st_nlink > 0 || fstatfs(file, &home) < 0 ||
        home.f_type != OVERLAYFS_SUPER_MAGIC || tfind(&status.st_ino, counted, compare_inodes))
        return 0;
    ino_t *inode = xalloc(sizeof *inode);
    *inode = status.st_ino;
    tsearch(inode, counted, compare_inodes);
    return (uint64_t)status.st_blocks * S_BLKSIZE;
}

uint64_t census_unlinked_bytes(int proc_dir, uint64_t *init_bytes)
{
    uint64_t bytes = *init_bytes = 0;
    void *counted = NULL;
    AUTO_DIR DIR *processes = open_listing(proc_dir, ".");
    for (const char *pid; (pid = next_numbered(processes));) {
        AUTO_FREE char *path = xasprintf("%s/fd", pid);
        AUTO_DIR DIR *files = open_listing(proc_dir, path);
        for (const char *name; (name = next_numbered(files));)
            bytes += unlinked_bytes(dirfd(files), name, &counted);
        if (is_init(pid))
            *init_bytes = bytes;
    }
    tdestroy(counted, free);
    return bytes;
}

static uint64_t stop_if_running(int process_dir)
{
    AUTO_BUFFER buffer text = {0};
    const char *state = stat_fields(process_dir, &text);
    /* A process in D cannot run before it takes the signal, and may be waiting on a stopped child.
     * One in Z may be a main thread whose other threads still run. */
    return state && process_signal(process_dir, SIGSTOP) && !strchr("TtZXD", *state);
}

static uint64_t let_go(int process_dir)
{
    return process_signal(process_dir, SIGCONT);
}

bool census_freeze(int proc_dir, bool frozen, error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + STOP_LIMIT_MS;
    while (frozen && clock_monotonic_ms() < deadline_ms) {
        if (sum(proc_dir, stop_if_running) == 0)
            return true;
        usleep(100);
    }
    sum(proc_dir, let_go);
    return !frozen || error_set(err, ERR_TIMEOUT, "the sandbox's processes would not stop");
}
