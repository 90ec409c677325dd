#include "isolation/linux/procfs.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/process.h"
#include "isolation/linux/counters.h"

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

uint64_t procfs_cpu_ns(int proc_dir)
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

uint64_t procfs_memory_bytes(int proc_dir)
{
    return sum(proc_dir, proportional_bytes);
}

uint64_t procfs_process_bytes(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
    return counters_read(AT_FDCWD, path, "RssAnon:") * KIB;
}

bool procfs_enforce_memory(int proc_dir, uint64_t limit_bytes)
{
    /* The exact figure walks page tables, so a cheap upper bound comes first. */
    if (sum(proc_dir, resident_bytes) <= limit_bytes)
        return false;
    tally memory = count(proc_dir, proportional_bytes);
    AUTO_FD int victim = memory.largest_dir;
    return memory.sum > limit_bytes && process_signal(victim, SIGKILL);
}

bool procfs_kill_all(int proc_dir)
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

uint64_t procfs_unlinked_bytes(int proc_dir, uint64_t *init_bytes)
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

/* Left pending in a process that was stopped before a freeze, so that a thaw can leave it so.
 * SIGCONT discards it. */
enum { ALREADY_STOPPED_MARK = SIGTTIN };

static bool is_in_state(int process_dir, const char *states)
{
    AUTO_BUFFER buffer text = {0};
    const char *state = stat_fields(process_dir, &text);
    return state && strchr(states, *state);
}

static uint64_t mark_if_stopped(int process_dir)
{
    return is_in_state(process_dir, "T") && process_signal(process_dir, ALREADY_STOPPED_MARK);
}

static bool is_marked(int process_dir)
{
    static const char label[] = "\nShdPnd:";
    AUTO_BUFFER buffer text = {0};
    const char *line = file_read(process_dir, "status", 64 * KIB, &text, NULL)
                           ? strstr(buffer_string(&text), label)
                           : NULL;
    return line && (strtoull(line + strlen(label), NULL, 16) >> (ALREADY_STOPPED_MARK - 1) & 1);
}

/* A shell that sees its job stop takes the terminal back. So processes stop one by one from the
 * oldest, and go on from the youngest. */
static bool stop_all(int proc_dir)
{
    int64_t deadline_ms = clock_monotonic_ms() + STOP_LIMIT_MS;
    for (bool has_stopped_any = true; TAKE_VALUE(has_stopped_any, false);) {
        if (clock_monotonic_ms() > deadline_ms)
            return false;
        AUTO_DIR DIR *listing = open_listing(proc_dir, ".");
        for (const char *pid; (pid = next_numbered(listing));) {
            AUTO_FD int dir = file_open_dir(proc_dir, pid, NULL);
            /* One in D cannot run before it takes the signal, and may be waiting on a stopped
             * child. One in Z may be a main thread whose other threads still run. */
            bool was_running = dir >= 0 && is_in_state(dir, "RSI");
            has_stopped_any = has_stopped_any || was_running;
            if (dir < 0 || !process_signal(dir, SIGSTOP))
                continue;
            while (is_in_state(dir, "RSI") && process_signal(dir, SIGSTOP)) {
                if (clock_monotonic_ms() > deadline_ms)
                    return false;
                usleep(50);
            }
        }
    }
    return true;
}

static void continue_all(int proc_dir)
{
    AUTO_BUFFER buffer pids = {0};
    AUTO_DIR DIR *listing = open_listing(proc_dir, ".");
    for (const char *pid; (pid = next_numbered(listing));)
        buffer_append(&pids, &(long){strtol(pid, NULL, 10)}, sizeof(long));
    for (size_t i = pids.len / sizeof(long); i-- > 0;) {
        AUTO_FREE char *pid = xasprintf("%ld", ((const long *)pids.data)[i]);
        AUTO_FD int dir = file_open_dir(proc_dir, pid, NULL);
        if (dir >= 0 && (is_init(pid) || !is_marked(dir)))
            process_signal(dir, SIGCONT);
    }
}

bool procfs_freeze(int proc_dir, bool frozen, error *err)
{
    AUTO_FD int init = file_open_dir(proc_dir, "1", NULL);
    if (frozen && !is_in_state(init, "T"))
        sum(proc_dir, mark_if_stopped);
    if (frozen && stop_all(proc_dir))
        return true;
    continue_all(proc_dir);
    return !frozen || error_set(err, ERR_TIMEOUT, "the sandbox's processes would not stop");
}
