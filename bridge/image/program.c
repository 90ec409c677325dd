#include "image/program.h"

#include "base/file.h"
#include "base/string_list.h"

#include <spawn.h>
#include <sys/wait.h>

pid_t program_start(const char *const *argv, const json_t *env, const char *dir, int output_fd,
                    error *err)
{
    AUTO_STRING_LIST char **variables = env ? string_list_from_env(env) : NULL;
    AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, dir);
    for (int fd = STDOUT_FILENO; output_fd >= 0 && fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&actions, output_fd, fd);
    pid_t pid;
    int failure =
        posix_spawn(&pid, argv[0], &actions, NULL, (char *const *)argv, variables ?: environ);
    if (failure == 0)
        return pid;
    error_errno(err, failure, "run %s", argv[0]);
    return -1;
}

bool program_run(const char *const *argv, const json_t *env, buffer *output, error *err)
{
    int ends[2] = {-1, -1};
    if (output && pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO_FD int read_end = ends[0];
    AUTO_FD int write_end = ends[1];
    pid_t pid = program_start(argv, env, "/", write_end, err);
    if (pid < 0)
        return false;
    fd_close(&write_end);
    bool is_whole = !output || file_read_all(read_end, 4 * MIB, output, err);
    fd_close(&read_end);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return is_whole && (status == 0 || error_set(err, ERR_INVALID, "%s failed", argv[0]));
}
