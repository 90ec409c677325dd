#include "builder/host_program.h"

#include "base/disk_usage.h"
#include "base/file.h"
#include "base/process.h"
#include "builder/report.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Not the usual 127, which buildah passes on from a RUN line. */
enum { EXIT_NOT_FOUND = 213 };

enum { PROGRESS_INTERVAL_MS = 2000 };

static const size_t MAX_OUTPUT_LEN = 4 * MIB;

static _Noreturn void become(const char *const *argv, const char *dir, int output_fd, int error_fd)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);
    if (dup2(output_fd, STDOUT_FILENO) < 0 || dup2(error_fd, STDERR_FILENO) < 0 ||
        (dir && chdir(dir) < 0))
        _exit(1);
    execvp(argv[0], (char *const *)argv);
    _exit(EXIT_NOT_FOUND);
}

static int64_t size_mb(const char *const *folders)
{
    uint64_t bytes = 0;
    for (; folders && *folders; folders++)
        bytes += disk_usage_of(AT_FDCWD, *folders);
    return (int64_t)(bytes / MIB);
}

static void show_growth(pid_t pid, const char *const *folders, int64_t first_mb, int progress_fd)
{
    AUTO_FD int process = process_open(pid);
    for (int64_t shown_mb = 0; process >= 0 && !process_await(process, PROGRESS_INTERVAL_MS);) {
        int64_t grown_mb = size_mb(folders) - first_mb;
        if (grown_mb > shown_mb)
            dprintf(progress_fd, "%lld MB so far\n", (long long)(shown_mb = grown_mb));
    }
}

static bool run(const char *const *argv, const char *dir, buffer *out, const char *const *folders,
                int progress_fd, error *err)
{
    int64_t first_mb = size_mb(folders);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO_FD int read_end = ends[0];
    AUTO_FD int write_end = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, errno, "run %s", argv[0]);
    if (pid == 0)
        become(argv, dir, out ? write_end : progress_fd, progress_fd);
    fd_close(&write_end);
    if (folders)
        show_growth(pid, folders, first_mb, progress_fd);
    bool whole = !out || file_read_all(read_end, MAX_OUTPUT_LEN, out, err);
    fd_close(&read_end);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return error_set(err, ERR_NOT_FOUND, "this needs %s, which is not installed", argv[0]);
    return whole && (status == 0 ||
                     error_set(err, ERR_INVALID, "%s failed, as its output above says", argv[0]));
}

static bool run_relayed(const char *const *argv, const char *dir, buffer *out,
                        const char *const *folders, error *err)
{
    report_relay relay;
    if (!report_relay_start(&relay, err))
        return false;
    bool succeeded = run(argv, dir, out, folders, relay.input_fd, err);
    report_relay_finish(&relay, succeeded);
    return succeeded;
}

bool host_program_output(const char *const *argv, const char *dir, buffer *out, error *err)
{
    return run_relayed(argv, dir, out, NULL, err);
}

bool host_program_download(const char *const *argv, const char *dir, const char *const *folders,
                           error *err)
{
    return run_relayed(argv, dir, NULL, folders, err);
}
