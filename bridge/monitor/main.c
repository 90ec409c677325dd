/* cellbridge-monitor: the one program that keeps the bridge's privilege, as OpenSSH's monitor does.
 * It ends with the server. The keepers that it forks, and their shims, go on. */
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/loop_device.h"
#include "monitor/calls.h"
#include "monitor/disk_image.h"
#include "protocol/monitor.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>

enum { CALLS_FD = 3 };

static bool prepare_state_dir(const char *state_dir, error *err)
{
    AUTO_FD int state = file_open_dir(AT_FDCWD, state_dir, err);
    if (state < 0 || !file_make_dirs(state, SHIMS_FOLDER, 0700, err))
        return false;
    /* They are made again as needed, so that sizes which nobody asks for any longer go. */
    file_remove_tree(state, BLANK_IMAGES_FOLDER, NULL);
    return true;
}

static void serve(const monitor_config *config)
{
    for (char byte;;) {
        AUTO_FD_LIST fd_list fds = {0};
        if (unix_socket_receive(CALLS_FD, &byte, 1, &fds) <= 0)
            return;
        if (fds.count == 1)
            calls_answer(config, fds.fds[0]);
    }
}

int main(int argc, char **argv)
{
    bool with_zygotes = argc < 4 || strcmp(argv[3], MONITOR_NO_ZYGOTE) != 0;
    if (argc < 3 || isatty(STDIN_FILENO)) {
        fputs("This program is started by `cellbridge serve`.\n", stderr);
        return 2;
    }
    umask(077);
    AUTO_FREE char *usual_name = paths_state_dir();
    AUTO_FREE char *usual_state_dir = realpath(usual_name, NULL);
    error err = {0};
    if (!prepare_state_dir(argv[1], &err)) {
        log_error("monitor_failed", "cause", err.message);
        return 1;
    }
    /* Nothing of the server's terminal, pipes or folder may be kept: keepers outlive it. */
    if (!process_place_fds((int[]){-1, STDOUT_FILENO, STDOUT_FILENO, STDIN_FILENO}, CALLS_FD + 1) ||
        setsid() < 0 || chdir("/") < 0 || sodium_init() < 0 ||
        setenv("CELLBRIDGE_TEMPLATE_DIR", argv[2], 1) < 0)
        return 1;
    process_reset_signals();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    process_raise_file_limit();
    monitor_config config = {argv[1],
                             argv[2],
                             with_zygotes,
                             .is_root = geteuid() == 0,
                             .allowed_mounts = argv + (with_zygotes ? 3 : 4),
                             .usual_state_dir = usual_state_dir,
                             .has_disk_images = loop_device_is_available(),
                             .dirty_table = dirty_table_new()};
    if (!config.dirty_table)
        return 1;
    serve(&config);
    return 0;
}
