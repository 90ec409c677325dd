#include "desktop/command.h"

#include "base/file.h"
#include "base/process.h"
#include "protocol/sandbox_variables.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { STANDARD_FDS = 3 };

static pid_t run(const char *const *argv, const int fds[STANDARD_FDS])
{
    pid_t pid = fork();
    if (pid == 0) {
        setsid();
        process_reset_signals();
        if (argv[0] && process_place_fds(fds, STANDARD_FDS))
            execvp(argv[0], (char *const *)argv);
        _exit(127);
    }
    int status;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 ? pid : -1;
}

pid_t command_run(const char *const *argv, error_code code, error *err)
{
    /* What the command leaves running may go on writing. A pipe would then block it, or end it. */
    AUTO_FD int errors = memfd_create("stderr", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    pid_t group = run(argv, (int[]){-1, -1, errors});
    fcntl(errors, F_ADD_SEALS, F_SEAL_GROW);
    if (group > 0)
        return group;
    char said[ERROR_MESSAGE_SIZE];
    ssize_t len = pread(errors, said, sizeof said, 0);
    if (len > 0)
        error_format(err, code, "%.*s", (int)len - (said[len - 1] == '\n'), said);
    else
        error_format(err, ERR_INTERNAL, "%s failed, or could not be run", argv[0]);
    return -1;
}

bool command_run_desktop(const char *verb, error *err)
{
    const char *argv[] = {getenv(SANDBOX_VARIABLE_DESKTOP), verb, NULL};
    return command_run(argv, ERR_CONFLICT, err) > 0;
}

void command_serve(const char *verb, int socket)
{
    run((const char *[]){getenv(SANDBOX_VARIABLE_DESKTOP), verb, NULL},
        (int[]){socket, socket, -1});
}
