#include "cli/self.h"

#include "base/paths.h"
#include "base/process.h"

#include <assert.h>
#include <sys/wait.h>

enum { MAX_WORDS = 15, EXIT_NOT_STARTED = 127 };

pid_t self_start(const char *const *words, int output_fd, error *err)
{
    AUTO_FREE char *program = paths_executable();
    const char *argv[MAX_WORDS + 2] = {program};
    for (size_t i = 0; words[i]; i++) {
        assert(i < MAX_WORDS);
        argv[i + 1] = words[i];
    }
    pid_t child = fork();
    if (child == 0) {
        process_reset_signals();
        if (process_place_fds((int[]){-1, output_fd, output_fd}, 3))
            execv(program, (char *const *)argv);
        _exit(EXIT_NOT_STARTED);
    }
    if (child < 0)
        error_format_errno(err, errno, "start `cellbridge %s`", words[0]);
    return child;
}

bool self_run(const char *const *words, int output_fd, error *err)
{
    pid_t child = self_start(words, output_fd, err);
    if (child < 0)
        return false;
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status == 0 || error_set(err, ERR_INTERNAL, "`cellbridge %s` failed", words[0]);
}
