#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

bool process_signal(int pidfd, int signal_number)
{
    return syscall(SYS_pidfd_send_signal, pidfd, signal_number, NULL, 0) == 0;
}

bool process_await(int pidfd, int timeout_ms)
{
    struct pollfd ended = {.fd = pidfd, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) > 0;
}

bool process_place_fds(const int *fds, size_t count)
{
    if (count > PROCESS_MAX_FDS)
        return false;
    /* Every source first moves clear of the targets, since one may be the other. */
    int moved[PROCESS_MAX_FDS];
    for (size_t i = 0; i < count; i++) {
        int source = fds[i] >= 0 ? fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
        moved[i] = fcntl(source, F_DUPFD_CLOEXEC, (int)count);
        if (moved[i] < 0)
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (dup2(moved[i], (int)i) < 0)
            return false;
    }
    return close_range((unsigned)count, ~0U, 0) == 0;
}

void process_reset_signals(void)
{
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void process_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void process_exec(int program, const char *name, const int *fds, size_t count, char *const *env)
{
    int all[PROCESS_MAX_FDS];
    memcpy(all, fds, count * sizeof *fds);
    all[count] = program;
    process_reset_signals();
    if (process_place_fds(all, count + 1) && fcntl((int)count, F_SETFD, FD_CLOEXEC) == 0)
        fexecve((int)count, (char *[]){(char *)name, NULL}, env);
}
