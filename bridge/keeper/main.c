/* cellbridge-supervisor TEMPLATE_DIR RUNTIME_DIR [--no-zygote], with the server's launch socket as
 * standard input. It makes a realm, leaves the keeper running in it, and exits. */
#include "base/log.h"
#include "keeper/keeper.h"
#include "sandbox/isolation/realm.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum { LAUNCH_FD = 3 };

int main(int argc, char **argv)
{
    bool with_zygote = argc != 4 || strcmp(argv[3], REALM_NO_ZYGOTE) != 0;
    if (argc != (with_zygote ? 3 : 4) || isatty(STDIN_FILENO)) {
        fputs("This program is started by `cellbridge serve`.\n", stderr);
        return 2;
    }
    /* Nothing of the server's terminal, pipes or folder may be kept: the realm outlives it. */
    if (!process_place_fds((int[]){-1, STDERR_FILENO, STDERR_FILENO, STDIN_FILENO},
                           LAUNCH_FD + 1) ||
        setsid() < 0 || chdir("/") < 0 || sodium_init() < 0)
        return 1;
    process_reset_signals();
    signal(SIGPIPE, SIG_IGN);
    process_raise_file_limit();
    umask(077);

    realm_seat seat = {.runtime_dir = argv[2]};
    error err = {0};
    bool prepared = seat_prepare(&seat, argv[1], &err);
    pid_t pid = fork();
    if (pid != 0)
        _exit(pid < 0);
    prctl(PR_SET_NAME, "cb-keeper");
    if (prepared && seat_settle(&seat, &err)) {
        keeper_run(&seat, with_zygote, LAUNCH_FD);
    } else {
        log_error("realm_failed", "cause", err.message);
        keeper_refuse(LAUNCH_FD, &err);
    }
    /* The kernel ends the zygote with its pid namespace. */
    _exit(0);
}
