/* sudo for a sandbox. No program there may gain privileges, so this one asks init to run the
 * command on its standard descriptors, passes signals on and exits as the command did. */
#include "base/alloc.h"
#include "ipc/abstract_socket.h"
#include "ipc/frame.h"
#include "protocol/init.h"

#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

enum { MAX_REPLY_LEN = 4 * KIB };

static const char usage[] = "usage: sudo [-EHknSv] [-i | -s] [-u USER] [--preserve-env[=NAMES]] "
                            "[NAME=VALUE...] [COMMAND...]";

typedef enum { SHELL_NONE, SHELL_PLAIN, SHELL_LOGIN } shell_kind;

typedef struct {
    const char *user;
    shell_kind shell;
    bool needs_no_command;
    json_t *env;
} options;

static void set_variable(json_t *env, const char *assignment)
{
    size_t name_len = strcspn(assignment, "=");
    AUTO_FREE char *name = xstrndup(assignment, name_len);
    json_object_set_new(env, name, json_from_text(span_after(span_of(assignment), name_len + 1)));
}

static void keep_variables(json_t *env, const char *comma_separated)
{
    AUTO_FREE char *names = xstrdup(comma_separated);
    for (char *rest = names, *name; (name = strsep(&rest, ","));) {
        const char *value = getenv(name);
        if (value)
            json_object_set_new(env, name, json_from_text(span_of(value)));
    }
}

static void keep_all_variables(json_t *env)
{
    for (char **variable = environ; *variable; variable++)
        set_variable(env, *variable);
    json_object_del(env, "HOME");
    json_object_del(env, "USER");
    json_object_del(env, "LOGNAME");
}

/* No password is ever asked for and HOME is always set, so several options have nothing to do. */
static void apply_option(options *o, int letter)
{
    if (letter == 'u')
        o->user = optarg;
    else if (letter == 'E' && optarg)
        keep_variables(o->env, optarg);
    else if (letter == 'E')
        keep_all_variables(o->env);
    else if (letter == 'i' || letter == 's')
        o->shell = letter == 'i' ? SHELL_LOGIN : SHELL_PLAIN;
    else if (letter == 'v' || letter == 'k')
        o->needs_no_command = true;
    else if (letter == '?')
        errx(1, "%s", usage);
}

static options parse_options(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"user", required_argument, NULL, 'u'},
        {"preserve-env", optional_argument, NULL, 'E'},
        {"login", no_argument, NULL, 'i'},
        {"shell", no_argument, NULL, 's'},
        {"set-home", no_argument, NULL, 'H'},
        {"non-interactive", no_argument, NULL, 'n'},
        {"stdin", no_argument, NULL, 'S'},
        {"validate", no_argument, NULL, 'v'},
        {0},
    };
    options o = {.user = "root", .env = json_object()};
    keep_variables(o.env, "TERM,LANG,LC_ALL");
    json_object_set_new(o.env, "SUDO_USER", json_string(getenv("USER")));
    json_object_set_new(o.env, "SUDO_UID", json_sprintf("%u", getuid()));
    json_object_set_new(o.env, "SUDO_GID", json_sprintf("%u", getgid()));
    for (int letter; (letter = getopt_long(argc, argv, "+u:EisHnSvk", long_options, NULL)) != -1;)
        apply_option(&o, letter);
    for (; optind < argc && argv[optind][strcspn(argv[optind], "=/")] == '='; optind++)
        set_variable(o.env, argv[optind]);
    return o;
}

static json_t *command_line(const options *o, char **words)
{
    json_t *argv = o->shell == SHELL_NONE    ? json_array()
                   : o->shell == SHELL_LOGIN ? json_pack("[s,s]", "/bin/bash", "-l")
                                             : json_pack("[s]", "/bin/bash");
    if (o->shell != SHELL_NONE && *words) {
        AUTO_JSON json_t *run_arguments = json_pack("[s,s,s]", "-c", "\"$@\"", "sudo");
        json_array_extend(argv, run_arguments);
    }
    for (; *words; words++) {
        if (json_array_append_new(argv, json_string(*words)) < 0)
            errx(1, "an argument is not valid UTF-8");
    }
    if (json_array_size(argv) == 0 && !o->needs_no_command)
        errx(1, "%s", usage);
    if (json_array_size(argv) == 0)
        json_array_append_new(argv, json_string("true"));
    return argv;
}

static int call_init(const options *o, char **words)
{
    AUTO_FREE char *cwd = o->shell == SHELL_LOGIN ? NULL : getcwd(NULL, 0);
    AUTO_JSON json_t *request =
        json_pack("{s:s,s:s,s:o,s:O,s:s*}", "op", "sudo", "user", o->user, "argv",
                  command_line(o, words), "env", o->env, "cwd", cwd);
    if (!request)
        errx(1, "the user's name or the working folder is not valid UTF-8");
    int connection = abstract_socket_connect(INIT_SUDO_SOCKET, 0);
    if (connection < 0)
        err(1, "reach the sandbox's init");
    error failure;
    if (!frame_send_json(connection, FRAME_JSON, request, &(fd_list){{0, 1, 2}, 3}, &failure))
        errx(1, "%s", failure.message);
    return connection;
}

static int catch_signals(void)
{
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_LEN(forwarded); i++)
        sigaddset(&set, forwarded[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static int await_exit_code(int connection, int signals)
{
    for (;;) {
        struct pollfd watched[] = {{connection, POLLIN, 0}, {signals, POLLIN, 0}};
        poll(watched, ARRAY_LEN(watched), -1);
        struct signalfd_siginfo caught;
        if (watched[1].revents && read(signals, &caught, sizeof caught) > 0) {
            AUTO_JSON json_t *order = json_pack("{s:i}", "signal", (int)caught.ssi_signo);
            frame_send_json(connection, FRAME_JSON, order, NULL, NULL);
        }
        if (!watched[0].revents)
            continue;
        error failure;
        AUTO_JSON json_t *reply = frame_receive_json(connection, MAX_REPLY_LEN, NULL, &failure);
        if (!reply)
            errx(1, "%s", failure.message);
        if (!json_object_get(reply, "pid"))
            return (int)json_get_integer(reply, "exit_code",
                                         128 + json_get_integer(reply, "signal", 0));
    }
}

int main(int argc, char **argv)
{
    /* A closed standard descriptor would otherwise be taken by the socket, and then passed on. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return 1;
    }
    options o = parse_options(argc, argv);
    int signals = catch_signals();
    return await_exit_code(call_init(&o, argv + optind), signals);
}
