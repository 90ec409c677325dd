#include "core/cell_processes.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dir.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

/* Fields of /proc/PID/stat, counted as in proc(5). */
enum { FIELD_STATE = 3, FIELD_PARENT = 4, FIELD_GROUP = 5, FIELD_START_TICK = 22 };

enum { MAX_GENERATIONS = 1000 };

typedef struct {
    pid_t pid;
    pid_t parent;
    int64_t start_tick;
} member;

void cell_processes_init(cell_processes *c)
{
    *c = (cell_processes){.loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
}

void cell_processes_release(cell_processes *c)
{
    fd_close(&c->loadavg_fd);
}

void cell_processes_begin(cell_processes *c)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    int64_t now_ms = (now.tv_sec * 1000) + (now.tv_nsec / NS_PER_MS);
    c->begun_tick = now_ms * sysconf(_SC_CLK_TCK) / 1000;

    char text[128] = "";
    const char *last = pread(c->loadavg_fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : "";
    c->last_earlier = last ? (pid_t)strtol(last, NULL, 10) : 0;
}

/* False if the process has gone, or is not in our group. */
static bool read_member(pid_t pid, member *m)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[1024] = "";
    /* The name before the state may hold anything, brackets included. */
    char *rest = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    if (!rest)
        return false;
    rest += strlen(") S");
    int64_t fields[FIELD_START_TICK + 1];
    for (int i = FIELD_STATE + 1; i <= FIELD_START_TICK; i++)
        fields[i] = strtoll(rest, &rest, 10);
    *m = (member){pid, (pid_t)fields[FIELD_PARENT], fields[FIELD_START_TICK]};
    return fields[FIELD_GROUP] == getpid();
}

static bool is_earlier(const cell_processes *c, const member *m)
{
    return m->start_tick < c->begun_tick ||
           (m->start_tick == c->begun_tick && m->pid <= c->last_earlier);
}

static bool belongs_to_cell(const cell_processes *c, pid_t pid)
{
    member m;
    if (!read_member(pid, &m))
        return false;
    for (int generation = 0; generation < MAX_GENERATIONS && !is_earlier(c, &m); generation++) {
        if (m.parent == getpid() || !read_member(m.parent, &m))
            return true;
    }
    return false;
}

void cell_processes_signal(const cell_processes *c, int signal_number)
{
    AUTO_DIR DIR *all = getpgrp() == getpid() ? opendir("/proc") : NULL;
    if (!all)
        return;
    /* Parents are listed first, so a child that one starts meanwhile is still to come. */
    for (const char *name; (name = dir_next(all));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        if (pid > 0 && pid != getpid() && belongs_to_cell(c, pid))
            kill(pid, signal_number);
    }
}
