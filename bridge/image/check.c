/* Runs a Python cell and a Bash cell in an image, as a Jupyter client would. Run it as `user`. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/layout.h"
#include "image/program.h"
#include "jupyter/channel.h"
#include "protocol/sandbox_variables.h"
#include "templates/image_layout.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

#define FOLDER "/tmp/.cellbridge-check"
#define CONNECTION_FILE FOLDER "/kernel.json"

enum { TIMEOUT_S = 300, TURN_MS = 20 };

static const struct {
    const char *language;
    const char *argv[7];
    const char *request;
} CELLS[] = {
    {"Python",
     {IMAGE_LAUNCHERS "/python", "-P", "-m", "cellbridge_kernel", "-f", CONNECTION_FILE},
     "{\"code\": \"6 * 7\"}"},
    {"Bash",
     {IMAGE_LAUNCHERS "/driver", PATHS_RUNTIME_MOUNT "/drivers/bash/bash.json", "-f",
      CONNECTION_FILE},
     "{\"code\": \"true\"}"},
};

static bool check_reply(const message *reply, error *err)
{
    span text = message_get_parts(reply)->content;
    AUTO_JSON json_t *content = json_parse_object(text, NULL);
    return strcmp(json_get_string(content, "status") ?: "", "ok") == 0 ||
           error_set(err, ERR_INVALID, "%.*s", SPAN_ARGS(text));
}

static bool await_reply(channel *shell, pid_t kernel, error *err)
{
    for (time_t deadline = time(NULL) + TIMEOUT_S; time(NULL) < deadline;) {
        AUTO_MESSAGE message *reply = channel_receive(shell);
        if (reply)
            return check_reply(reply, err);
        siginfo_t end = {0};
        if (waitid(P_PID, (id_t)kernel, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid)
            return error_set(err, ERR_INVALID, "its kernel ended with %s %d",
                             end.si_code == CLD_EXITED ? "status" : "signal", end.si_status);
        poll(&(struct pollfd){channel_fd(shell), POLLIN, 0}, 1, TURN_MS);
    }
    return error_set(err, ERR_TIMEOUT, "its kernel gave no answer in %d s", TIMEOUT_S);
}

static bool ask(const connection_info *info, const char *request, pid_t kernel, error *err)
{
    transport *t = transport_new(err);
    session *s = session_new(info->key);
    channel_options options = {.identity = "check"};
    channel *shell = t ? channel_connect(t, s, info, CHANNEL_SHELL, &options, err) : NULL;
    message_parts parts = {.content = span_of(request)};
    bool has_run = shell && channel_send_new(shell, "execute_request", &parts, NULL, err) &&
                   await_reply(shell, kernel, err);
    channel_free(shell);
    session_free(s);
    transport_free(t);
    return has_run;
}

static bool try_cell(const char *const *argv, const char *request, error *err)
{
    connection_info info;
    connection_init(&info, TRANSPORT_IPC, FOLDER "/kernel");
    AUTO_BUFFER buffer text = {0};
    connection_format(&info, &text);
    if (!file_make_dirs(AT_FDCWD, FOLDER, 0700, err) ||
        !file_write(AT_FDCWD, CONNECTION_FILE, buffer_span(&text), 0600, err))
        return false;
    pid_t kernel =
        program_start(argv, NULL, getenv(SANDBOX_VARIABLE_WORKDIR) ?: LAYOUT_HOME, -1, err);
    if (kernel < 0)
        return false;
    bool has_run = ask(&info, request, kernel, err);
    kill(kernel, SIGKILL);
    waitpid(kernel, NULL, 0);
    return has_run && file_remove_tree(AT_FDCWD, FOLDER, err);
}

int main(void)
{
    for (size_t i = 0; i < ARRAY_LEN(CELLS); i++) {
        error err;
        if (!try_cell(CELLS[i].argv, CELLS[i].request, &err)) {
            fprintf(stderr, "A %s cell did not run: %s\n", CELLS[i].language, err.message);
            return 1;
        }
    }
    return 0;
}
