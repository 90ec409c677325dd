#include "builder/host_program.h"

#include "base/file.h"

#include <spawn.h>
#include <sys/wait.h>

static const size_t MAX_OUTPUT_LEN = 4 * MIB;

bool host_program_output(const char *const *argv, buffer *out, error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO_FD int read_end = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t pid;
    int failure = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure)
        return error_errno(err, failure, "run %s", argv[0]);

    bool whole = file_read_all(read_end, MAX_OUTPUT_LEN, out, err);
    fd_close(&read_end);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return whole && (status == 0 || error_set(err, ERR_INVALID, "%s failed", argv[0]));
}
