#include "sandbox/as_owner.h"

#include "base/file.h"
#include "base/process.h"
#include "sandbox/isolation/identity.h"
#include "sandbox/isolation/userns.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { REPORT_FD = 3 };

static bool enter_own_namespace(error *err)
{
    AUTO_FD int userns = userns_new_outer(err);
    return userns >= 0 && userns_enter(userns, err);
}

/* It keeps none of the server's descriptors and dies with it, so a new server can start at once. */
__attribute__((noreturn)) static void run_child(bool (*work)(const void *data, error *err),
                                                const void *data, int report_fd)
{
    process_reset_signals();
    if (!process_place_fds((int[]){-1, -1, -1, report_fd}, REPORT_FD + 1))
        _exit(1);
    error outcome = {0};
    if (enter_own_namespace(&outcome) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        work(data, &outcome))
        outcome.code = ERR_NONE;
    _exit(!file_write_all(REPORT_FD, (span){(char *)&outcome, sizeof outcome}, NULL));
}

bool as_owner(bool (*work)(const void *data, error *err), const void *data, error *err)
{
    if (identity_has_slots())
        return work(data, err);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO_FD int reader = ends[0];
    AUTO_FD int writer = ends[1];
    pid_t child = fork();
    if (child < 0)
        return error_errno(err, errno, "start a process");
    if (child == 0)
        run_child(work, data, writer);
    fd_close(&writer);
    error outcome;
    ssize_t got = TEMP_FAILURE_RETRY(read(reader, &outcome, sizeof outcome));
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (got != sizeof outcome)
        return error_set(err, ERR_INTERNAL, "the process that works on the files died");
    return outcome.code == ERR_NONE || error_set(err, outcome.code, "%s", outcome.message);
}
