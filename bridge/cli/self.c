#include "cli/self.h"

#include "base/alloc.h"
#include "base/paths.h"
#include "base/process.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

enum { EXIT_NOT_STARTED = 127 };

void self_become(self_program program, const char *const *words, error *err)
{
    size_t count = 0;
    while (words[count])
        count++;
    AUTO_FREE const char **argv = xalloc((count + 2) * sizeof *argv);
    argv[0] = program_invocation_name;
    memcpy(argv + 1, words, count * sizeof *argv);
    AUTO_FREE char *path =
        program == SELF_SERVER ? paths_lib("cellbridge-server") : paths_executable();
    execv(path, (char *const *)argv);
    error_format_errno(err, errno, "run %s", path);
}

pid_t self_start(self_program program, const char *const *words, int output_fd, error *err)
{
    pid_t child = fork();
    if (child == 0) {
        error why;
        process_reset_signals();
        if (process_place_fds((int[]){-1, output_fd, output_fd}, 3)) {
            self_become(program, words, &why);
            dprintf(STDERR_FILENO, "%s\n", why.message);
        }
        _exit(EXIT_NOT_STARTED);
    }
    if (child < 0)
        error_format_errno(err, errno, "start `cellbridge %s`", words[0]);
    return child;
}

bool self_run(self_program program, const char *const *words, int output_fd, error *err)
{
    pid_t child = self_start(program, words, output_fd, err);
    if (child < 0)
        return false;
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status == 0 || error_set(err, ERR_INTERNAL, "`cellbridge %s` failed", words[0]);
}
