/* `cellbridge kernel`: what an installed kernelspec runs. No message passes through it: it is the
 * process that Jupyter watches and signals. See provisioner.h. */
#include "base/file.h"
#include "cli/jupyter/kernel_sandbox.h"
#include "cli/jupyter/provisioner.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

enum { PROVISIONER, SIGNALS, PARENT, WATCHED_COUNT };

static int watch_signals(void)
{
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGTERM);
    sigaddset(&watched, SIGHUP);
    sigprocmask(SIG_BLOCK, &watched, NULL);
    return signalfd(-1, &watched, SFD_CLOEXEC);
}

/* Jupyter sets this for a kernel that should not outlive it. */
static int watch_parent(void)
{
    const char *pid = getenv("JPY_PARENT_PID");
    return pid ? process_open((pid_t)strtol(pid, NULL, 10)) : -1;
}

static bool await_end(int provisioner, int signals, error *err)
{
    AUTO_FD int parent = watch_parent();
    struct pollfd watched[WATCHED_COUNT] = {[PROVISIONER] = {provisioner, .events = POLLIN},
                                            [SIGNALS] = {signals, .events = POLLIN},
                                            [PARENT] = {parent, .events = POLLIN}};
    while (TEMP_FAILURE_RETRY(poll(watched, WATCHED_COUNT, -1)) > 0 &&
           !watched[PROVISIONER].revents) {
        struct signalfd_siginfo caught;
        bool interrupts = watched[SIGNALS].revents && read(signals, &caught, sizeof caught) > 0 &&
                          caught.ssi_signo == SIGINT;
        frame_send_json(provisioner, interrupts ? FRAME_JSON : FRAME_END, NULL, NULL, NULL);
        if (!interrupts)
            break;
    }
    AUTO_JSON json_t *farewell =
        frame_receive_json(provisioner, PROVISIONER_MAX_FRAME_BYTES, NULL, err);
    return farewell != NULL;
}

static int run_launcher(const cli_args *args, error *err)
{
    if (!new_sandbox_check_options(args, err))
        return CLI_USAGE;
    AUTO_FD int signals = watch_signals();
    const char *path = cli_operand(args, 0);
    AUTO_BUFFER buffer file = {0};
    connection_info info;
    if (!file_read(AT_FDCWD, path, PROVISIONER_MAX_FRAME_BYTES, &file, err))
        return CLI_FAILED;
    if (!connection_parse(buffer_span(&file), &info, err)) {
        error_wrap(err, "%s", path);
        return CLI_FAILED;
    }
    AUTO_FD int provisioner = provisioner_connect(args, path, &info, err);
    bool ended_well = provisioner >= 0 &&
                      frame_send(provisioner, FRAME_JSON, buffer_span(&file), NULL, err) &&
                      await_end(provisioner, signals, err);
    return ended_well ? CLI_OK : CLI_FAILED;
}

static const cli_option options[] = {
    {"language", "NAME", .help = "the kernel's language [python]"},
    KERNEL_SANDBOX_OPTIONS,
    {0},
};

static const cli_example examples[] = {
    {"As a kernelspec runs it", "cellbridge kernel connection.json"},
    {0},
};

CLI_COMMAND(
    kernel_command, .name = "kernel", .operands = "CONNECTION_FILE [IGNORED...]",
    .summary = "Be a Jupyter kernel that runs in a sandbox",
    .description = "This is the command in the kernelspecs that `kernelspec install` writes.",
    .group = CLI_GROUP_CONNECT, .options = options, .examples = examples, .calls_bridge = true,
    .hidden = true, .run = run_launcher);
