#include "builder/report.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { STATUS_COLUMNS = 74, TAIL_LEN = 4096 };

static const char ERASE_LINE[] = "\r\033[K";

/* Lines of pip's that tell of no progress. Its --quiet would hide the progress as well. */
static const char *const NOISE[] = {
    "Ignoring *: markers * don't match your environment",
    "Requirement already satisfied: *",
    "Looking in indexes: *",
    "Looking in links: *",
    "  Downloading *.whl*", /* follows a "Collecting" line that names the same package */
};

void report_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

static bool is_noise(const char *line)
{
    for (size_t i = 0; i < ARRAY_LEN(NOISE); i++)
        if (fnmatch(NOISE[i], line, 0) == 0)
            return true;
    return false;
}

static void relay_lines(FILE *input, int log_fd)
{
    bool on_terminal = isatty(STDERR_FILENO);
    char line[TAIL_LEN];
    while (input && fgets(line, sizeof line, input)) {
        line[strcspn(line, "\n")] = '\0';
        if (is_noise(line))
            continue;
        for (char *c = line; *c; c++)
            if (iscntrl((unsigned char)*c))
                *c = ' ';
        dprintf(on_terminal ? log_fd : STDERR_FILENO, "    %s\n", line);
        if (on_terminal)
            dprintf(STDERR_FILENO, "%s    %.*s", ERASE_LINE, STATUS_COLUMNS, line);
    }
    if (on_terminal)
        dprintf(STDERR_FILENO, "%s", ERASE_LINE);
}

bool report_relay_start(report_relay *relay, error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO_FD int read_end = ends[0];
    AUTO_FD int write_end = ends[1];
    /* The step runs under other ids, and may open the pipe again as /dev/stderr. */
    fchmod(write_end, 0666);
    AUTO_FD int log_fd = memfd_create("build-output", MFD_CLOEXEC);
    /* A process, not a thread: the container forks, and needs us to have only one. */
    pid_t pid = log_fd < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(err, errno, "start showing progress");
    if (pid == 0) {
        fd_close(&write_end);
        relay_lines(fdopen(read_end, "r"), log_fd);
        _exit(0);
    }
    *relay = (report_relay){.input_fd = TAKE_FD(write_end), .log_fd = TAKE_FD(log_fd), .pid = pid};
    return true;
}

static void show_tail(int log_fd)
{
    off_t len = lseek(log_fd, 0, SEEK_END);
    char tail[TAIL_LEN + 1] = {0};
    if (pread(log_fd, tail, TAIL_LEN, len > TAIL_LEN ? len - TAIL_LEN : 0) <= 0)
        return;
    fputs(len > TAIL_LEN ? strchrnul(tail, '\n') : tail, stderr);
}

void report_relay_finish(report_relay *relay, bool succeeded)
{
    fd_close(&relay->input_fd);
    TEMP_FAILURE_RETRY(waitpid(relay->pid, NULL, 0));
    if (!succeeded)
        show_tail(relay->log_fd);
    fd_close(&relay->log_fd);
}
