#include "drivers/child.h"

#include "base/process.h"
#include "drivers/protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { EXIT_GRACE_MS = 500, EXIT_NOT_STARTED = 127 };

static bool open_channel(int *ours, int *theirs, error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "make a socket pair");
    *ours = ends[0];
    *theirs = ends[1];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0 || error_errno(err, errno, "set up a socket");
}

__attribute__((noreturn)) static void become_interpreter(char *const *argv, const int *fds)
{
    process_reset_signals();
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (process_place_fds(fds, DRIVER_FD_COUNT))
        execvp(argv[0], argv);
    dprintf(STDERR_FILENO, "cannot run %s: %m\n", argv[0]);
    _exit(EXIT_NOT_STARTED);
}

bool child_start(child *c, char *const *argv, error *err)
{
    AUTO_FD int cells = -1;
    AUTO_FD int events = -1;
    AUTO_FD int interrupts = -1;
    AUTO_FD int lines = -1;
    if (!open_channel(&c->cells_fd, &cells, err) || !open_channel(&c->events_fd, &events, err) ||
        !open_channel(&c->interrupts_fd, &interrupts, err) ||
        !open_channel(&c->lines_fd, &lines, err))
        return false;
    c->pid = fork();
    if (c->pid == 0)
        become_interpreter(
            argv, (int[]){-1, STDOUT_FILENO, STDERR_FILENO, cells, events, interrupts, lines});
    c->pidfd = c->pid < 0 ? -1 : process_open(c->pid);
    return c->pidfd >= 0 || error_errno(err, errno, "start %s", argv[0]);
}

void child_interrupt(const child *c, unsigned long cell_number)
{
    char notice[32];
    int len = snprintf(notice, sizeof notice, "%lu", cell_number);
    send(c->interrupts_fd, notice, (size_t)len + 1, MSG_NOSIGNAL);
    process_signal(c->pidfd, SIGURG);
    /* A group that we do not lead holds whoever started us. */
    kill(getpgrp() == getpid() ? 0 : c->pid, SIGINT);
}

int child_stop(child *c)
{
    fd_close(&c->cells_fd);
    fd_close(&c->events_fd);
    fd_close(&c->interrupts_fd);
    fd_close(&c->lines_fd);
    if (!process_await(c->pidfd, EXIT_GRACE_MS))
        process_signal(c->pidfd, SIGKILL);
    fd_close(&c->pidfd);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(c->pid, &status, 0));
    return status;
}
